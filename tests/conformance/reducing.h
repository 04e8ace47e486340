/* Cases for multicast reductions, against the arithmetic of numbers.h. Software must match it bit
 * for bit. A switch may round in its own way, so it gets floats whose sums are exact. */
#include "multicast.h"
#include "numbers.h"

#define MOST_TERMS (MOST_RANKS + 1)
#define PERIOD 29U
#define LAYOUTS 6U
#define PLOT 256U
#define UNTOUCHED 0xa5

/* One call's elements, and where they lie. */
typedef struct trial {
    uint32_t type, op, size;
    uint32_t seed;
    uint64_t count;
    uint64_t place, skew; /* in the window; of the data */
    bool exact;
    int only; /* the rank that reduces, or -1 for all */
} trial;

WEFT_FN uint64_t scramble(uint64_t x)
{
    x = (x + 1) * 0x9e3779b97f4a7c15U;
    x = (x ^ x >> 31) * 0xd6e8feb86659fd93U;
    return x ^ x >> 32;
}

WEFT_FN uint64_t get_element(const uint8_t *elements, uint32_t size, uint64_t index)
{
    uint64_t code = 0;
    for (uint32_t byte = 0; byte < size; byte++)
        code |= (uint64_t)elements[index * size + byte] << 8 * byte;
    return code;
}

WEFT_FN void set_element(uint8_t *elements, uint32_t size, uint64_t index, uint64_t code)
{
    for (uint32_t byte = 0; byte < size; byte++)
        elements[index * size + byte] = (uint8_t)(code >> 8 * byte);
}

/* What `rank` of `ranks` has at an index. */
WF_COLD uint64_t sample(const trial *t, int rank, int ranks, uint64_t index)
{
    index %= PERIOD;
    const uint64_t kind = scramble((uint64_t)t->seed * PERIOD + index), sign = sign_of(t->type);
    const uint64_t bits = scramble(kind + (uint64_t)rank), any = bits & (2 * sign - 1);
    if (!exponent_bits(t->type))
        return any;
    /* Three terms of at most 2, since even e5m2 has the integers up to 8. */
    if (t->exact)
        return encode(t->type,
                      (kind + (uint64_t)rank) % (uint64_t)ranks < 3 ? (double)(bits % 5) - 2 : 0);
    const uint64_t low = ((uint64_t)4 << fraction_bits(t->type)) - 1, top = top_of(t->type);
    const uint64_t edges[] = {0, 0, 1, top - 1, top, top + 1, sign - 1};
    switch (kind % 4) {
    case 0:
        return (any & sign) | edges[(bits >> 8) % 7];
    case 1:
        return any & (sign | low); /* subnormal, or nearly */
    case 2:
        return (any & (sign | low)) | (kind >> 1 & (sign - 1) & ~low); /* of like size */
    default:
        return any;
    }
}

/* Trial `number` of those for every type, reduction and layout; then long ones. Each has a place of
 * its own. False if it is left out, as where its type has no such reduction. */
#define SHORT_TRIALS (TYPES * REDUCTIONS * LAYOUTS)
#define TRIALS (SHORT_TRIALS + 3)
#define LONG_BYTES 20008U
WF_COLD bool plan_trial(const stage *s, uint32_t number, bool reduces, trial *t)
{
    /* Bytes, and the skews of the place and of the data, in elements. */
    const uint8_t layouts[LAYOUTS][3] = {{16, 0, 0}, {16, 1, 0}, {8, 0, 1},
                                         {1, 3, 3},  {71, 1, 1}, {40, 0, 1}};
    const uint8_t long_types[] = {WEFT_BF16, WEFT_F32, WEFT_I64};
    const bool is_long = number >= SHORT_TRIALS;
    const uint8_t *layout = layouts[is_long ? 4 : number % LAYOUTS];
    t->type = is_long ? long_types[number - SHORT_TRIALS] : number / LAYOUTS / REDUCTIONS;
    t->op = is_long ? (uint32_t)WEFT_SUM : number / LAYOUTS % REDUCTIONS;
    t->size = size_of(t->type);
    t->seed = number * GROUPS + s->group;
    uint32_t bytes = !is_long ? layout[0] : reduces && s->posts ? 200 : s->far ? 1100 : LONG_BYTES;
    t->count = ((bytes < s->largest ? bytes : s->largest) + t->size - 1) / t->size;
    t->place =
        (is_long ? SHORT_TRIALS + (number - SHORT_TRIALS) * (LONG_BYTES / PLOT + 2) : number) *
            PLOT +
        GUARD + layout[1] * t->size;
    t->skew = (uint64_t)layout[2] * t->size;
    /* Sums of floats that arrive in any order must be exact, or have two terms. */
    bool sums = exponent_bits(t->type) && t->op == WEFT_SUM;
    t->exact = weft_multicast_pointer(s->window) ? sums || !reduces : reduces && sums && number % 2;
    t->only = reduces && sums && !t->exact ? (int)(number / 2) % s->size : -1;
    /* Over the network, each type and reduction gets one or two of the layouts. */
    bool sampled = !s->far || is_long || number % 5 == 0;
    return sampled && (t->op <= WEFT_MAX || !exponent_bits(t->type));
}

/* Writes the samples of a rank between guards. */
WF_COLD void lay_out(const stage *s, const trial *t, uint8_t *elements, int rank, int ranks)
{
    weft_group_sync(s->g);
    EACH_I(GUARD)
        elements[-1 - (int64_t)i] = elements[t->count * t->size + i] = UNTOUCHED;
    EACH_I(t->count)
        set_element(elements, t->size, i, sample(t, rank, ranks, i));
}

/* The elements are those of the terms combined, and the guards are whole. */
WF_COLD void check_terms(const stage *s, const trial *t, const uint8_t *elements, int terms)
{
    EACH_I(GUARD)
        EXPECT(elements[-1 - (int64_t)i] == UNTOUCHED &&
               elements[t->count * t->size + i] == UNTOUCHED);
    EACH_I(t->count) {
        uint64_t codes[MOST_TERMS] = {0};
        int count = 0;
        for (int term = 0; i < PERIOD && term < terms; term++)
            if (t->only < 0 || term == t->only || term == s->size)
                codes[count++] = sample(t, term, terms, i);
        uint64_t wanted = count ? combine(t->type, t->op, codes, count, WEFT_F32)
                                : get_element(elements, t->size, i % PERIOD);
        /* A failure shows the trial. */
        EXPECT_EQ(get_element(elements, t->size, i) == wanted ? TRIALS : t->seed / GROUPS, TRIALS);
    }
}

WEFT_FN uint8_t *data_for(const stage *s, const trial *t)
{
    return (t->count * t->size < 64 ? s->near : bytes_on(s, s->me, HALF)) + GUARD + t->skew;
}

WEFT_FN void load_reduces_of_every_type_and_reduction(const stage *s)
{
    trial t;
    for (uint32_t number = 0; number < TRIALS; number++)
        if (plan_trial(s, number, false, &t))
            lay_out(s, &t, bytes_on(s, s->me, t.place), s->me, s->size);
    meet(s);
    for (uint32_t number = 0; number < TRIALS; number++)
        if (plan_trial(s, number, false, &t)) {
            lay_out(s, &t, data_for(s, &t), s->size + 1, s->size);
            OK(load_all(s, data_for(s, &t), at(s, t.place), t.count, t.type, t.op));
            check_terms(s, &t, data_for(s, &t), s->size);
        }
    meet(s);
}

/* All ranks at once, on top of one more term that every copy starts with. */
WEFT_FN void reduces_of_every_type_and_reduction(const stage *s)
{
    trial t;

    for (uint32_t number = 0; number < TRIALS; number++)
        if (plan_trial(s, number, true, &t))
            lay_out(s, &t, bytes_on(s, s->me, t.place), s->size, s->size + 1);
    meet(s);
    for (uint32_t number = 0; number < TRIALS; number++) {
        if (!plan_trial(s, number, true, &t))
            continue;
        /* The last is every rank's, and its signal is strong. */
        bool last = number == TRIALS - 1;

        if (t.only >= 0 && t.only != s->me)
            continue;
        lay_out(s, &t, data_for(s, &t), s->me, s->size + 1);
        OK(reduce_all(s, at(s, t.place), data_for(s, &t), t.count, t.type, t.op,
                      last ? weft_signal_add(0, 1) : weft_no_signal()));
    }
    await_slot(s, 0, WEFT_EQ, (uint64_t)s->size);
    for (uint32_t number = 0; number < TRIALS; number++)
        if (plan_trial(s, number, true, &t))
            check_terms(s, &t, bytes_on(s, s->me, t.place), s->size + 1);
}

/* Of an 8-bit type, every pair comes up. Of a 16-bit type, this is close enough to need rounding.
 */
WEFT_FN uint64_t partner(uint32_t size, uint64_t index)
{
    return size == 1 ? index >> 8 : index ^ (scramble(index) & (index % 3 ? 0x83ff : 0x8fff));
}

WEFT_FN bool is_normal(uint32_t type, uint64_t code)
{
    code &= sign_of(type) - 1;
    return code >> fraction_bits(type) && code < top_of(type);
}

/* Rank 0 has every pattern, rank 1 their partners, and the others what changes nothing. Each group
 * takes two types, and each rank checks a part. Over the network, a sample of them will do. */
WEFT_FN void narrow_floats_of_every_pattern(const stage *s)
{
    const uint64_t ranks = s->size > 1 ? (uint64_t)s->size : 1;
    const uint64_t count = s->far ? 0x200 : 0x10000, step = s->far ? 127 : 1;
    const uint64_t first = count * (uint64_t)s->me / ranks;
    const uint64_t share = count * (uint64_t)(s->me + 1) / ranks - first;
    const bool switched = weft_multicast_pointer(s->window);
    uint8_t *mine = bytes_on(s, s->me, 0), *got = bytes_on(s, s->me, HALF);
    for (uint32_t size = 1; size <= 2; size++) {
        uint32_t type = (size == 1 ? WEFT_F8_E4M3 : WEFT_F16) + s->group;
        EACH_I(share)
            set_element(mine, size, first + i, (first + i) * step);
        OK(store_all(s, at(s, first * size), mine + first * size, share * size, weft_no_signal(),
                     0));
        meet(s);
        EACH_I(s->me == 1 ? count : 0)
            set_element(mine, size, i,
                        partner(size, get_element(mine, size, i) | (i * step & 0xff00)));
        for (uint32_t op = WEFT_MAX + 1; op-- > 0;) {
            EACH_I(s->me > 1 && op == WEFT_SUM ? count * size / 8 : 0)
                ((uint64_t *)mine)[i] = size == 1 ? 0x8080808080808080U : 0x8000800080008000U;
            meet(s);
            OK(load_all(s, got, at(s, first * size), share, type, op));
            EACH_I(share) {
                uint64_t codes[2] = {(first + i) * step & (2 * sign_of(type) - 1),
                                     partner(size, (first + i) * step)};
                uint64_t wanted = combine(type, op, codes, 2, WEFT_F32);
                if (!switched || (is_normal(type, codes[0]) && is_normal(type, codes[1]) &&
                                  is_normal(type, wanted) && (size == 2 || op != WEFT_SUM)))
                    EXPECT_EQ(get_element(got, size, i), wanted);
            }
            meet(s);
        }
    }
}

/* Both groups of every rank add to the same elements, whose ends share words with each other. */
WEFT_FN void reduces_are_atomic_among_all_ranks(const stage *s)
{
    const uint8_t types[] = {WEFT_I32, WEFT_U64, WEFT_F32, WEFT_F64, WEFT_F16, WEFT_F16};
    const uint8_t places[] = {4, 16, 44, 56, 82, 88};
    const uint64_t rounds = s->posts || s->size > 16 ? 10 : 60,
                   total = rounds * GROUPS * (uint64_t)s->size;
    for (uint64_t call = 0; call < 6 * rounds; call++) {
        uint32_t type = types[call % 6];
        weft_group_sync(s->g);
        EACH_I(3)
            set_element(s->near, size_of(type), i, exponent_bits(type) ? encode(type, 1) : 1);
        OK(reduce_all(s, weft_at(s->window, places[call % 6]), s->near, 3, type, WEFT_SUM,
                      weft_no_signal()));
    }
    /* The signal goes by another channel. */
    OK(weft_quiet(s->g, s->ch));
    OK(notify_all(s, s->common, weft_signal_add(0, 1), 0));
    OK(weft_wait(s->g, s->common, WEFT_ANY, 0, WEFT_EQ, GROUPS * (uint64_t)s->size, WF_NULL));
    EACH_I(18) {
        uint32_t type = types[i / 3];
        EXPECT_EQ(get_element((uint8_t *)weft_pointer(s->window, s->me) + places[i / 3],
                              size_of(type), i % 3),
                  exponent_bits(type) ? encode(type, (double)total) : total);
    }
}

/* An all-reduce as a fused kernel does it: each thread by itself, in registers, with one fence on
 * either side of them all. */
WEFT_FN void threads_reduce_in_their_registers(const stage *s)
{
    const uint64_t each = s->far || s->size > 16 ? 30 : 300,
                   sum = (uint64_t)(s->size * (s->size - 1) / 2);
    float *mine = (float *)bytes_on(s, s->me, 0);
    EACH_I(4 * each * (uint64_t)s->size)
        mine[i] = (float)(i + (uint64_t)s->me);
    meet(s);
    weft_multicast_fence();
    EACH_I(each) {
        weft_ref place = at(s, 16 * (each * (uint64_t)s->me + i));
        float four[4] = {0};
        uint32_t one = 1;
        OK(weft_multicast_load_reduce(weft_thread(), s->ch, four, place, 4, WEFT_F32, WEFT_SUM,
                                      WEFT_UNFENCED));
        for (int k = 0; k < 4; k++)
            four[k] *= 2;
        OK(weft_multicast_store(weft_thread(), s->ch, place, four, sizeof four, weft_no_signal(),
                                WEFT_UNFENCED));
        if (i % 30 == 0)
            OK(weft_multicast_reduce(weft_thread(), s->ch, at(s, HALF), &one, 1, WEFT_U32, WEFT_SUM,
                                     weft_no_signal(), WEFT_UNFENCED));
    }
    weft_multicast_fence();
    meet(s);
    EACH_I(4 * each * (uint64_t)s->size)
        EXPECT(mine[i] == (float)(2 * (i * (uint64_t)s->size + sum)));
    EXPECT_EQ(*words_on(s, s->me, HALF), each / 30 * (uint64_t)s->size);
}
