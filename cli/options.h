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

/* False if there is nothing to run: help or an error was printed, and `*status` is set. */
bool options_parse(int argc, char **argv, run_options *options, int *status);

#endif
