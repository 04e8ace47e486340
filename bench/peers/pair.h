/* What the network's peers share. Each prints lines of a name and a figure, from rank 0. */
#ifndef PEERS_PAIR_H
#define PEERS_PAIR_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static int me, partner_socket;

static inline void need(bool ok, const char *what)
{
    if (!ok) {
        fprintf(stderr, "rank %d: %s\n", me, what);
        exit(1);
    }
}

static inline double microseconds_now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e6 + (double)time.tv_nsec / 1e3;
}

static inline int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static inline double median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, compare_doubles);
    return values[count / 2];
}

static inline uint64_t pattern(uint64_t seed, uint64_t index)
{
    return ((seed << 32) + index + 1) * 0x9e3779b97f4a7c15U;
}

/* Makes this process ranks 0 and 1. */
static inline void pair_start(void)
{
    int ends[2];
    need(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0, "socketpair failed");
    pid_t child = fork();
    need(child >= 0, "fork failed");
    me = child == 0;
    partner_socket = ends[me];
    close(ends[!me]);
}

static inline void pair_swap(const void *mine, void *theirs, size_t bytes)
{
    need(send(partner_socket, mine, bytes, MSG_NOSIGNAL) == (ssize_t)bytes &&
             recv(partner_socket, theirs, bytes, 0) == (ssize_t)bytes,
         "the other rank has gone");
}

static inline void pair_meet(void)
{
    char token = 0;
    pair_swap(&token, &token, 1);
}

/* The exit status, which on rank 0 covers both. */
static inline int pair_end(void)
{
    int status = 0;
    return me == 0 && (wait(&status) < 0 || status != 0);
}

#endif
