/* Every operation, issued by the host: on CPU handles, on GPU handles at once, or in a stream. */
#ifndef CONFORMANCE_HOST_CALLS_H
#define CONFORMANCE_HOST_CALLS_H

#include <weft/weft.h>

#define HOST_SCRATCH_WORDS 20480

typedef struct issuer {
    weft_team *team;
    weft_when when;
    uint64_t *scratch;            /* that both the host and the rank's default side reach */
    void (*finish)(void *stream); /* waits for the stream, if there is one */
} issuer;

#ifdef __cplusplus
extern "C" {
#endif
/* Collective, for two ranks or more. */
void try_host_calls(issuer by);
#ifdef __cplusplus
}
#endif

#endif
