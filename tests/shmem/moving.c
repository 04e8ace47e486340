/* Puts and gets. */
#include "pe.h"
#include "types.h"

/* Beyond a lane's ring, and no multiple of anything. */
#define LARGEST ((size_t)(1 << 20) + 300001)
#define GUARD 0xee

static const size_t sizes[] = {1, 2, 3, 8, 9, 16, 4097, 40000, LARGEST};
static unsigned char global_far[LARGEST + 2], global_near[LARGEST];
static long initialised[3] = {5, 6, 7};
static const int constants[] = {2, 3, 5, 7};
static uint64_t flag;

static void put_once(shmem_ctx_t ctx, unsigned char *far, unsigned char *near, size_t bytes,
                     int way)
{
    memset(far, GUARD, bytes + 2);
    fill(near, bytes, me);
    flag = 0;
    shmem_barrier_all();
    if (way == 0)
        shmem_ctx_putmem(ctx, far + 1, near, bytes, next);
    else if (way == 1)
        shmem_ctx_putmem_nbi(ctx, far + 1, near, bytes, next);
    else if (way == 2)
        shmem_ctx_putmem_signal(ctx, far + 1, near, bytes, &flag, 7, SHMEM_SIGNAL_SET, next);
    else
        shmem_ctx_putmem_signal_nbi(ctx, far + 1, near, bytes, &flag, 7, SHMEM_SIGNAL_ADD, next);
    if (way % 2 == 0)
        memset(near, 0, bytes);
    if (way >= 2) {
        EXPECT(shmem_signal_wait_until(&flag, SHMEM_CMP_GT, 0) == 7);
        EXPECT(is_filled(far + 1, bytes, previous) && shmem_signal_fetch(&flag) == 7);
    }
    shmem_ctx_quiet(ctx);
    shmem_sync_all();
    EXPECT(is_filled(far + 1, bytes, previous) && far[0] == GUARD && far[bytes + 1] == GUARD);
}

static void get_once(shmem_ctx_t ctx, unsigned char *far, unsigned char *near, size_t bytes,
                     bool blocks)
{
    fill(far + 1, bytes, me);
    memset(near, 0, bytes);
    shmem_barrier_all();
    (blocks ? shmem_ctx_getmem : shmem_ctx_getmem_nbi)(ctx, near, far + 1, bytes, next);
    if (!blocks)
        shmem_ctx_quiet(ctx);
    EXPECT(is_filled(near, bytes, next));
    shmem_barrier_all();
}

static void every_size_and_memory(void)
{
    shmem_ctx_t own;
    EXPECT(shmem_ctx_create(SHMEM_CTX_PRIVATE, &own) == 0);
    unsigned char *heap = shmem_malloc(2 * LARGEST + 2), *private = malloc(LARGEST);
    unsigned char *const nears[] = {private, global_near, heap + LARGEST + 2};
    for (size_t i = 0; i < COUNT(sizes); i++)
        for (size_t from = 0; from < COUNT(nears); from++) {
            unsigned char *far = (i + from) % 2 ? heap : global_far;
            shmem_ctx_t ctx = (i / 2 + from) % 2 ? own : SHMEM_CTX_DEFAULT;
            for (int way = 0; way < 4; way++)
                put_once(ctx, far, nears[from], sizes[i], way);
            get_once(ctx, far, nears[from], sizes[i], true);
            get_once(ctx, far, nears[from], sizes[i], false);
        }
    shmem_ctx_destroy(own);
    shmem_free(heap);
    free(private);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type. */
#define MOVE_TYPE(T, N)                                                                   \
    {                                                                                     \
        static T far[9];                                                                  \
        T near[3] = {(T)(me + 1), 2, 3}, back[5] = {0};                                   \
        shmem_p(far, near[0], next);                                                      \
        shmem_put(SHMEM_CTX_DEFAULT, far + 1, near, 2, next);                             \
        shmem##N##_iput(far + 3, near, 3, 2, 2, next);                                    \
        shmem_barrier_all();                                                              \
        EXPECT(far[0] == (T)(previous + 1) && far[2] == 2 && far[4] == 0 && far[6] == 3); \
        EXPECT(shmem_g(far + 1, next) == near[0]);                                        \
        shmem_iget(back, far, 2, 3, 3, next);                                             \
        EXPECT(back[0] == near[0] && back[1] == 0 && back[2] == near[0] && back[4] == 3); \
        shmem_get_nbi(back, far + 2, 1, next);                                            \
        shmem_quiet();                                                                    \
        EXPECT(back[0] == 2 && back[1] == 0);                                             \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

static void every_type(void)
{
    RMA_TYPES(MOVE_TYPE)
}

static void sized_and_backwards(void)
{
    static uint64_t far[8];
    uint64_t near[4] = {1, 2, 3, 4}, back[4] = {0};
    shmem_iput128(far, near, 3, 1, 2, next);
    shmem_iput64(far + 4, near, -1, 3, 2, next);
    shmem_barrier_all();
    EXPECT(memcmp(far, (uint64_t[]){1, 2, 0, 4, 1, 0, 3, 4}, sizeof far) == 0);
    shmem_iget64(back, far + 7, 1, -3, 3, next);
    shmem_get16(back + 3, far + 1, 1, next);
    EXPECT(memcmp(back, (uint64_t[]){4, 1, 2, 2}, sizeof back) == 0);
}

static void nothing_needs_no_address(void)
{
    static uint64_t signal;
    shmem_putmem(NULL, NULL, 0, next);
    shmem_getmem_nbi(NULL, NULL, 0, next);
    shmem_long_iput(NULL, NULL, 2, 2, 0, next);
    shmem_ctx_quiet(SHMEM_CTX_INVALID);
    shmem_ctx_fence(SHMEM_CTX_INVALID);
    shmem_putmem_signal(NULL, NULL, 0, &signal, 3, SHMEM_SIGNAL_ADD, next);
    EXPECT(shmem_signal_wait_until(&signal, SHMEM_CMP_NE, 0) == 3);
}

static void variables_keep_their_values(void)
{
    int copy[4];
    EXPECT(initialised[2] == 7 && shmem_long_g(initialised + 1, next) == 6);
    shmem_int_get(copy, constants, 4, next);
    EXPECT(copy[3] == 7 && shmem_int_atomic_fetch(constants + 2, next) == 5);
}

static void a_fence_orders(void)
{
    static long data[600];
    static int round_sent;
    static long round_seen;
    long mine[COUNT(data)];
    for (int round = 1; round <= 20; round++) {
        for (size_t i = 0; i < COUNT(data); i++)
            mine[i] = round;
        shmem_long_put(data, mine, COUNT(data), next);
        shmem_fence();
        shmem_int_p(&round_sent, round, next);
        shmem_int_wait_until(&round_sent, SHMEM_CMP_EQ, round);
        EXPECT(memcmp(data, mine, sizeof data) == 0);
        shmem_fence();
        shmem_long_atomic_inc(&round_seen, previous);
        shmem_long_wait_until(&round_seen, SHMEM_CMP_EQ, round);
    }
}

/* A large put and a small one take different ways by proxy. The later must win. */
static void a_fence_orders_every_pair(void)
{
    static long data[20000], ones[COUNT(data)], done;
    for (long round = 1; round <= 24; round++) {
        for (size_t i = 0; i < COUNT(data); i++)
            ones[i] = round;
        shmem_long_p(data, -1, next);
        shmem_fence();
        shmem_long_put_nbi(data, ones, COUNT(data), next);
        shmem_fence();
        if (round % 3 == 0)
            shmem_long_p(data + 19999, 2 * round, next);
        else if (round % 3 == 1)
            shmem_long_atomic_add(data + 19999, round, next);
        else
            shmem_long_put(data + 19998, (const long[]){round, 2 * round}, 2, next);
        shmem_fence();
        shmem_long_atomic_set(&done, round, next);
        shmem_long_wait_until(&done, SHMEM_CMP_EQ, round);
        EXPECT(data[0] == round && data[19998] == round && data[19999] == 2 * round);
        shmem_barrier_all();
    }
}

static void pointers(void)
{
    static long variable;
    long local = 0, *block = shmem_calloc(1, sizeof *block);
    const bool is_direct = shmem_team_translate_pe(SHMEM_TEAM_WORLD, next, SHMEM_TEAM_SHARED) >= 0;
    EXPECT(shmem_ptr(block, me) == block && shmem_ptr(&variable, me) == &variable);
    EXPECT(!shmem_ptr(&local, me) && !shmem_ptr(block, pes) && !shmem_ptr(block, -1));
    EXPECT(!!shmem_ptr(block, next) == is_direct && !!shmem_ptr(&variable, next) == is_direct);
    EXPECT(shmem_team_ptr(SHMEM_TEAM_WORLD, block, next) == shmem_ptr(block, next));
    /* The tests' hosts have two PEs each. */
    const int neighbours = getenv("WEFT_ROUTE") ? 1 : getenv("ISOLATED") ? 2 : pes;
    EXPECT(shmem_team_n_pes(SHMEM_TEAM_SHARED) == neighbours && shmem_sync(SHMEM_TEAM_SHARED) == 0);
    EXPECT(shmem_addr_accessible(&variable, next) && !shmem_addr_accessible(&local, next));
    EXPECT(shmem_pe_accessible(next) && !shmem_pe_accessible(pes));
    if (is_direct)
        *(long *)shmem_ptr(&variable, next) = *(long *)shmem_ptr(block, next) = me + 1;
    shmem_barrier_all();
    EXPECT(!shmem_ptr(block, previous) || (variable == previous + 1 && *block == previous + 1));
    shmem_free(block);
}

/* The target makes no call until it has been told that all is over. */
static void the_target_is_elsewhere(void)
{
    static long word, done;
    if (me == 0) {
        for (int pe = 1; pe < pes; pe++) {
            shmem_long_p(&word, 40, pe);
            shmem_quiet();
            EXPECT(shmem_long_atomic_fetch_add(&word, 2, pe) == 40 &&
                   shmem_long_g(&word, pe) == 42);
            shmem_long_p(&done, 1, pe);
        }
        return;
    }
    while (!__atomic_load_n(&done, __ATOMIC_ACQUIRE))
        if (me % 2)
            doze(1);
}

const program moving[] = {PROGRAM(every_size_and_memory),       PROGRAM(every_type),
                          PROGRAM(sized_and_backwards),         PROGRAM(nothing_needs_no_address),
                          PROGRAM(variables_keep_their_values), PROGRAM(a_fence_orders),
                          PROGRAM(a_fence_orders_every_pair),   PROGRAM(pointers),
                          PROGRAM(the_target_is_elsewhere),     {0}};
