/* What the user sets: WEFT_* variables, and the options that stand for them. */
#ifndef WF_BASE_SETTINGS_H
#define WF_BASE_SETTINGS_H

#include "base/system.h"

#define WF_DEFAULT_TIMEOUT (60 * WF_SECOND)

/* An empty variable counts as unset. */
const char *wf_variable(const char *name);
/* Checks every variable, sets the log level, and gives the default timeout in nanoseconds. */
weft_status wf_read_environment(uint64_t *timeout);
/* How long a rank may be silent, by the option, WEFT_SILENCE or the timeout. WEFT_SILENCE=off makes
 * that and the timeout decades. */
weft_status wf_read_silence(double option, uint64_t *timeout, uint64_t *silence);
/* WEFT_CHECK plus one, or 0 without the checker. */
weft_status wf_read_seed(uint64_t *seed);
/* What WEFT_ROUTE names, or WEFT_ROUTE_NONE. */
weft_route wf_forced_route(void);
/* The team's option, or if that is "", WEFT_NETWORK. */
const char *wf_network_choice(const char *option);

/* How the user wants the mlx5 route. */
typedef struct wf_nic_wish {
    bool is_set;
    enum {
        WF_BY_SIZE,
        WF_RC,
        WF_DC
    } transport;
    bool cpu_rings, host_queues;
    char device[64]; /* or "" */
    int port, gid;   /* 0 and -1 for any */
} wf_nic_wish;

/* The team's option, or if that is null or "", WEFT_NIC. */
weft_status wf_read_nic(const char *option, wf_nic_wish *wish);

/* What WEFT_DISABLE can name. */
typedef enum wf_feature {
    WF_MULTICAST,
    WF_FABRIC,
    WF_GDRCOPY,
    WF_FEATURES
} wf_feature;

/* WEFT_UNSUPPORTED, with the reason, if the user has turned it off. */
weft_status wf_check_enabled(wf_feature feature);
weft_status wf_check_need(const char *name, weft_need need);
/* Converts a time that the user gave under this name. Zero leaves `*nanoseconds` as it is. */
weft_status wf_read_seconds(const char *name, double seconds, uint64_t *nanoseconds);

#endif
