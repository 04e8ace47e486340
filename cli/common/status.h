/* Exit statuses, as in the shell. */
#ifndef WF_CLI_STATUS_H
#define WF_CLI_STATUS_H

enum {
    STATUS_FAILED = 1,
    STATUS_USAGE = 2,
    STATUS_TOO_LONG = 124, /* as from `timeout` */
    STATUS_CANNOT_RUN = 126,
    STATUS_NOT_FOUND = 127,
    STATUS_SIGNAL = 128 /* plus its number */
};

#endif
