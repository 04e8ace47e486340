/* Waits and tests. */
#include "inside.h"

typedef enum quorum {
    ALL,
    ANY,
    SOME
} quorum;

typedef struct watch {
    const char *ivars;
    size_t count;
    const int *status;
    int cmp;
    const char *values;
    size_t *indices;
    quorum quorum;
    uint8_t width, value_step;
    bool is_signed;
    size_t next;   /* for all, the first that has not held; for any, where the search starts */
    size_t result; /* an index, or a count */
    uint64_t seen;
} watch;

static inline uint64_t load(const watch *it, const char *at)
{
    if (it->width == 8)
        return __atomic_load_n((const uint64_t *)at, __ATOMIC_ACQUIRE);
    const uint64_t bits = it->width == 4 ? __atomic_load_n((const uint32_t *)at, __ATOMIC_ACQUIRE)
                                         : __atomic_load_n((const uint16_t *)at, __ATOMIC_ACQUIRE);
    const uint64_t sign = (uint64_t)it->is_signed << (8 * it->width - 1);
    return (bits ^ sign) - sign;
}

static inline bool is_watched(const watch *it, size_t index)
{
    return !it->status || !it->status[index];
}

static inline bool is_met(watch *it, size_t index)
{
    /* For each SHMEM_CMP_: a bit for less, one for equal, and one for greater. */
    static const uint8_t accepts[] = {[SHMEM_CMP_EQ] = 2, [SHMEM_CMP_NE] = 5, [SHMEM_CMP_GE] = 6,
                                      [SHMEM_CMP_GT] = 4, [SHMEM_CMP_LE] = 3, [SHMEM_CMP_LT] = 1};
    const uint64_t flip = (uint64_t)it->is_signed << 63;
    const uint64_t seen = (it->seen = load(it, it->ivars + index * it->width)) ^ flip;
    const uint64_t wanted = load(it, it->values + index * it->value_step) ^ flip;
    return accepts[it->cmp] >> ((seen >= wanted) + (seen > wanted)) & 1;
}

static int holds(void *context, uint64_t *seen)
{
    watch *it = context;
    it->result = 0;
    while (it->quorum == ALL && it->next < it->count &&
           (!is_watched(it, it->next) || is_met(it, it->next)))
        it->next++;
    for (size_t step = 0; it->quorum != ALL && step < it->count; step++) {
        const size_t index = it->next + step - (it->next + step < it->count ? 0 : it->count);
        if (!is_watched(it, index) || !is_met(it, index))
            continue;
        if (it->quorum == ANY) {
            it->result = index;
            return true;
        }
        it->indices[it->result++] = index;
    }
    *seen = it->seen;
    return it->quorum == ALL ? it->next == it->count : it->result > 0;
}

static bool is_empty(const watch *it)
{
    for (size_t i = 0; i < it->count; i++)
        if (is_watched(it, i))
            return false;
    return true;
}

/* So that no variable is passed over for good, whatever the order of the calls. */
static size_t anywhere_below(size_t count)
{
    static _Thread_local uint64_t state;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(state >> 33) % count;
}

static bool wait_for(sh_call call, sh_place place, size_t bytes, weft_condition *condition,
                     bool tries)
{
    uint64_t seen;
    if (sh.quick_pes && condition->holds(condition->context, &seen))
        return true;
    condition->site = sh_site(call);
    weft_status status = weft_host_wait_until(SH_DEFAULT_LANE->channel, WEFT_ANY, sh_ref(place),
                                              bytes, condition, tries ? WEFT_TRY : sh.patience);
    if (status != WEFT_AGAIN)
        sh_must(call, status);
    return status == WEFT_OK;
}

/* Returns what a test does. */
static size_t await(sh_call call, watch *it, bool tries)
{
    const size_t none = it->quorum == ANY ? SIZE_MAX : 0;
    sh_check_running(call);
    if (it->cmp < SHMEM_CMP_EQ || it->cmp > SHMEM_CMP_LT)
        sh_die(call, "`cmp` is %d, which is no SHMEM_CMP_ constant", it->cmp);
    if (is_empty(it))
        return it->quorum == ALL ? 1 : none;
    const sh_place place =
        sh_words(call, it->count > 1 ? "ivars" : "ivar", it->ivars, it->count, it->width);
    sh_need(call, "cmp_values", it->values);
    if (it->quorum == SOME)
        sh_need(call, "indices", it->indices);
    it->next = it->quorum == ANY ? anywhere_below(it->count) : 0;
    weft_condition condition = {.holds = holds,
                                .context = it,
                                .compare = (weft_compare)(WEFT_EQ + it->cmp - SHMEM_CMP_EQ),
                                .wanted = load(it, it->values)};
    if (!wait_for(call, place, it->count * it->width, &condition, tries))
        return none;
    return it->quorum == ALL ? 1 : it->result;
}

typedef struct bits_watch {
    const uint32_t *word;
    uint32_t bits, seen;
} bits_watch;

static int has_bits(void *context, uint64_t *seen)
{
    bits_watch *it = context;
    *seen = it->seen = __atomic_load_n(it->word, __ATOMIC_ACQUIRE);
    return (it->seen & it->bits) != 0;
}

uint32_t sh_await_bits(sh_call call, sh_place word, uint32_t bits)
{
    bits_watch it = {(const uint32_t *)sh_pointer(word, sh.me), bits, 0};
    wait_for(
        call, word, sizeof bits,
        &(weft_condition){.holds = has_bits, .context = &it, .compare = WEFT_NE, .wanted = bits},
        false);
    return it.seen;
}

static uint64_t await_signal(sh_call call, const uint64_t *signal, int cmp, uint64_t value,
                             bool tries)
{
    watch it = {(const char *)signal, 1, NULL, cmp, (const char *)&value, .width = sizeof value};
    await(call, &it, tries);
    return it.seen;
}

SH_DEFINE(uint64_t, shmem_signal_wait_until, (uint64_t * sig_addr, int cmp, uint64_t cmp_value),
          return await_signal(call, sig_addr, cmp, cmp_value, false))

/* Programs poll with it, so a test that cannot succeed makes progress where that is needed. */
SH_DEFINE(uint64_t, shmem_signal_fetch, (const uint64_t *sig_addr),
          return await_signal(call, sig_addr, sh.all_quick ? SHMEM_CMP_GE : SHMEM_CMP_LT, 0, true))

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types. */
#define AWAIT(T, how, tries, ivars, nelems, indices, status, cmp, values, step) \
    await(call, &(watch){(const char *)ivars, nelems, status, cmp, (const char *)values, indices, \
                         how, sizeof(T), step, (T)-1 < 1, 0, 0, 0}, tries)
#define ONE(T, tries, cmp) AWAIT(T, ALL, tries, ivar, 1, NULL, NULL, cmp, &cmp_value, 0)
#define SETS(T, name, all, give, tries, vector, parameter, values, step) \
    SH_DEFINE(all, name##_all##vector, \
              (T *ivars, size_t nelems, const int *status, int cmp, parameter), \
              give AWAIT(T, ALL, tries, ivars, nelems, NULL, status, cmp, values, step)) \
    SH_DEFINE(size_t, name##_any##vector, \
              (T *ivars, size_t nelems, const int *status, int cmp, parameter), \
              return AWAIT(T, ANY, tries, ivars, nelems, NULL, status, cmp, values, step)) \
    SH_DEFINE(size_t, name##_some##vector, \
              (T *ivars, size_t nelems, size_t *indices, const int *status, int cmp, parameter), \
              return AWAIT(T, SOME, tries, ivars, nelems, indices, status, cmp, values, step))
#define FAMILY(T, name, all, give, tries) \
    SH_DEFINE(all, name, (T *ivar, int cmp, T cmp_value), give ONE(T, tries, cmp)) \
    SETS(T, name, all, give, tries, , T cmp_value, &cmp_value, 0) \
    SETS(T, name, all, give, tries, _vector, T *cmp_values, cmp_values, sizeof(T))
#define TYPED(T, N, unused) \
    FAMILY(T, shmem##N##_wait_until, void, , false) \
    FAMILY(T, shmem##N##_test, int, return (int), true)
#define OLD(T, N, unused) \
    SH_DEFINE(void, shmem##N##_wait, (T *ivar, T cmp_value), ONE(T, false, SHMEM_CMP_NE))
/* NOLINTEND(bugprone-macro-parentheses) */

WF_SH_WAIT(TYPED, )
WF_SH_OLD_INTEGER(OLD, )
OLD(long, , )
SH_DEFINE(void, shmem_wait_until, (long *ivar, int cmp, long cmp_value), ONE(long, false, cmp))
/* clang-format on */
