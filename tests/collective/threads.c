/* Runs a crew's groups as threads. */
#include "perform.h"

#include <pthread.h>

typedef struct hand {
    pthread_t thread;
    const request *call;
    weft_status status;
} hand;

static void *work(void *argument)
{
    hand *h = argument;
    h->status = h->call->kind < KINDS ? perform_collective(weft_block(), h->call)
                                      : perform_routing(weft_block(), h->call);
    return NULL;
}

void launch_on_cpu(void *stream, const crew *calls, uint32_t *statuses)
{
    hand hands[MOST_GROUPS] = {{.call = calls->requests}};
    (void)stream;
    for (uint32_t i = 1; i < calls->count; i++) {
        hands[i].call = &calls->requests[i];
        CHECK(pthread_create(&hands[i].thread, NULL, work, &hands[i]) == 0);
    }
    work(hands);
    for (uint32_t i = 0; i < calls->count; i++) {
        if (i > 0)
            pthread_join(hands[i].thread, NULL);
        *statuses |= 1U << hands[i].status;
    }
}
