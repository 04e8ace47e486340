/* The command line of `weft run`. */
#ifndef WF_CLI_OPTIONS_H
#define WF_CLI_OPTIONS_H

#include "base/muster.h"

typedef struct run_options {
    int size;  /* on this host */
    int hosts; /* 0 if not given */
    int host;  /* or WF_ANY_NUMBER */
    wf_site address;
    bool tag;
    bool mps;
    bool keep_going;
    uint64_t grace;   /* nanoseconds */
    const char *gpus; /* null if not given; empty for none */
    char **program;   /* and its arguments */
} run_options;

/* Exits on a mistake, and after printing help. */
run_options run_options_read(char **arguments);

#endif
