/* Locks, as queues in which each PE waits on its own memory (Mellor-Crummey and Scott's).
 *
 * Of a lock's two halves, the first is the last PE in the queue, on the lock's home. The second is
 * each PE's own node. PEs are stored plus one, and a free lock is 0 everywhere.
 */
#include "inside.h"

#include <sched.h>

#define NEXT 0xffffffU
#define GRANTED (1U << 24)
#define ENTERED (1U << 25) /* the PE holds the lock, or is in its queue */

/* The lock that this thread took last, if it has not cleared it. */
static _Thread_local const long *latest;

typedef struct lock_halves {
    sh_call call;
    sh_place tail, node;
    int home;
} lock_halves;

static lock_halves halves_of(sh_call call, long *lock)
{
    sh_check_running(call);
    const sh_place tail = sh_words(call, "lock", lock, 1, sizeof *lock);
    return (lock_halves){call, tail, sh_further(tail, sizeof(uint32_t)),
                         (int)(tail.offset / sizeof *lock % (size_t)sh.pes)};
}

static uint32_t update(const lock_halves *it, sh_place half, int pe, int op, uint32_t expected,
                       uint32_t value)
{
    uint64_t old = 0;
    sh_update(it->call, (sh_way){SH_OWN_LANE, pe}, half, sizeof value, op, expected, value, &old);
    return (uint32_t)old;
}

static void tell(const lock_halves *it, uint32_t other, uint32_t bits)
{
    if (other > (uint32_t)sh.pes)
        sh_die(it->call,
               "the lock has %u where a PE should be; it must be 0 at first, and only locks' calls "
               "may change it",
               other);
    sh_update(it->call, (sh_way){SH_OWN_LANE, (int)other - 1}, it->node, sizeof bits, WEFT_OR, 0,
              bits, NULL);
}

/* False if this PE is in already. */
static bool enter(const lock_halves *it)
{
    const uint32_t node = update(it, it->node, sh.me, SH_COMPARE_SWAP, 0, ENTERED);
    if (node && (!(node & ENTERED) || node > (ENTERED | GRANTED | NEXT)))
        sh_die(it->call,
               "the lock has %#x in its upper half; it must be 0 at first, and only locks' calls "
               "may change it",
               node);
    return !node;
}

SH_DEFINE(void, shmem_set_lock, (long *lock), {
    const lock_halves it = halves_of(call, lock);
    while (!enter(&it)) {
        if (!sh.threaded || lock == latest)
            sh_die(call, "this PE holds the lock at %p already", (void *)lock);
        sched_yield();
    }
    const uint32_t me = (uint32_t)sh.me + 1,
                   before = update(&it, it.tail, it.home, WEFT_SWAP, 0, me);
    if (before) {
        tell(&it, before, me);
        sh_await_bits(call, it.node, GRANTED);
    }
    latest = lock;
})

SH_DEFINE(int, shmem_test_lock, (long *lock), {
    const lock_halves it = halves_of(call, lock);
    if (enter(&it)) {
        if (!update(&it, it.tail, it.home, SH_COMPARE_SWAP, 0, (uint32_t)sh.me + 1))
            return 0;
        update(&it, it.node, sh.me, WEFT_SWAP, 0, 0);
    }
    /* The holder may need this core. */
    sched_yield();
    return 1;
})

SH_DEFINE(void, shmem_clear_lock, (long *lock), {
    const lock_halves it = halves_of(call, lock);
    const uint32_t me = (uint32_t)sh.me + 1;
    uint32_t node = update(&it, it.node, sh.me, WEFT_OR, 0, 0);
    if (!(node & ENTERED))
        sh_die(call, "this PE does not hold the lock at %p", (void *)lock);
    latest = NULL;
    sh_quiet(call, SH_DEFAULT_LANE);
    if (!(node & NEXT) && update(&it, it.tail, it.home, SH_COMPARE_SWAP, me, 0) != me)
        node = sh_await_bits(call, it.node, NEXT);
    update(&it, it.node, sh.me, WEFT_SWAP, 0, 0);
    if (node & NEXT)
        tell(&it, node & NEXT, GRANTED);
})
