/* Traffic in which every word is checked. Places go by the ranks of the first team, so that a lost
 * rank's places are nobody else's. */
#include "../harness/try.h"
#include "soak.h"

#include <weft/kernel.h>

#define LANE_WORDS 256
#define MARK_WORDS 512
/* Too large for a message, so that the NIC moves it. */
#define LARGE_WORDS 12000
#define POISON 0xdeadU

typedef struct lane {
    uint64_t stamp, is_last, words[LANE_WORDS];
} lane;

/* The other windows have the marks alone. */
typedef struct layout {
    uint64_t marks[MARK_WORDS], count;
    lane in[MOST_RANKS], out[MOST_RANKS];
    uint64_t large_out[LARGE_WORDS], large_in[LARGE_WORDS], fetched[LARGE_WORDS];
} layout;

const size_t window_bytes[WINDOW_KINDS] = {sizeof(layout), sizeof(uint64_t[MARK_WORDS]),
                                           sizeof(uint64_t[MARK_WORDS])};

static layout *own(const player *p, int kind)
{
    return weft_window_pointer(p->windows[kind], p->rank);
}

static uint64_t *pad_of(const player *p, int kind)
{
    weft_window_peer self = {0};
    INSIST(!weft_window_query_peer(p->windows[kind], p->rank, &self), "%s", weft_last_error());
    return self.pad;
}

static weft_view view_of(const player *p, int kind)
{
    weft_view view;
    INSIST(!weft_window_view(p->windows[kind], WEFT_SIDE_CPU, &view), "%s", weft_last_error());
    return view;
}

static weft_ref place(const player *p, const void *in_own_copy)
{
    return weft_at(view_of(p, KEPT), (uintptr_t)in_own_copy - (uintptr_t)own(p, KEPT));
}

static void fill(uint64_t *words, uint64_t count, uint64_t key)
{
    for (uint64_t i = 0; i < count; i++)
        words[i] = key + i;
}

static void check(const player *p, const char *what, const uint64_t *words, uint64_t count,
                  uint64_t key)
{
    for (uint64_t i = 0; i < count; i++)
        INSIST(words[i] == key + i, "rank %d, team %d, step %d: word %d of %s is %#llx, not %#llx",
               p->me, p->generation, (int)p->step, (int)i, what, (unsigned long long)words[i],
               (unsigned long long)(key + i));
}

static uint64_t mark_of(int owner, int kind)
{
    return mix(the_plan.seed << 8 | (uint64_t)(owner * WINDOW_KINDS + kind));
}

static uint64_t key_of(const player *p, int from, int to)
{
    return mix(mark_of(from, KEPT) + (p->step << 16 | (uint64_t)(p->generation << 8 | to)));
}

void mark_window(const player *p, int kind)
{
    fill(weft_window_pointer(p->windows[kind], p->rank), MARK_WORDS, mark_of(p->me, kind));
    fill(pad_of(p, kind), MARK_WORDS, ~mark_of(p->me, kind));
}

void fence_off_the_lost(const player *p)
{
    for (int lost = 0; lost < the_plan.size; lost++)
        if (!has(p->members, lost))
            fill((uint64_t *)&own(p, KEPT)->in[lost], sizeof(lane) / 8, POISON);
}

void check_windows(const player *p)
{
    for (int kind = 0; kind < WINDOW_KINDS; kind++) {
        if (!p->windows[kind])
            continue;
        check(p, "its window", weft_window_pointer(p->windows[kind], p->rank), MARK_WORDS,
              mark_of(p->me, kind));
        check(p, "its pad", pad_of(p, kind), MARK_WORDS, ~mark_of(p->me, kind));
    }
}

static void check_the_lost(const player *p)
{
    for (int lost = 0; lost < the_plan.size; lost++)
        if (!has(p->members, lost))
            check(p, text("the lane of rank %d, which is lost,", lost),
                  (uint64_t *)&own(p, KEPT)->in[lost], sizeof(lane) / 8, POISON);
}

void reset_count(const player *p)
{
    own(p, KEPT)->count = 0;
}

void store_late(const player *p)
{
    for (int rank = 0; p->windows[KEPT] && rank < p->size; rank++) {
        layout *copy = weft_window_pointer(p->windows[KEPT], rank);
        if (copy)
            __atomic_store_n(&copy->in[p->me].stamp, p->step, __ATOMIC_RELAXED);
    }
}

static uint64_t length_of(uint64_t key)
{
    return 1 + (key >> 8) % (key & 1 ? 4 : LANE_WORDS);
}

static uint64_t large_words(const player *p)
{
    return p->step % 2 ? LARGE_WORDS : 1;
}

static weft_status send_to_all(const player *p)
{
    const weft_group g = weft_thread();
    layout *mine = own(p, KEPT);
    bool is_last = p->step >= the_plan.steps && the_ledger->calm;
    fill(mine->large_out, large_words(p), ~key_of(p, p->me, 0));
    TRY(weft_put(g, p->ch, (p->rank + 1) % p->size, place(p, mine->large_in),
                 place(p, mine->large_out), 8 * large_words(p), weft_no_signal()));
    for (int turn = 1; turn <= p->size; turn++) {
        int peer = (p->rank + turn) % p->size;
        lane *from = &mine->out[p->first_rank[peer]], *to = &mine->in[p->me];
        uint64_t key = key_of(p, p->me, p->first_rank[peer]);
        fill(from->words, length_of(key), key);
        TRY(weft_put_value(g, p->ch, peer, place(p, &to->is_last), is_last, 8, weft_no_signal()));
        TRY(weft_atomic64(g, p->ch, peer, place(p, &mine->count), WEFT_ADD, 1, NULL));
        TRY(weft_put(g, p->ch, peer, place(p, to->words), place(p, from->words), 8 * length_of(key),
                     weft_signal_add((uint32_t)p->me, 1)));
    }
    return WEFT_OK;
}

static weft_status receive_from_all(player *p)
{
    const layout *mine = own(p, KEPT);
    for (int peer = 0; peer < p->size; peer++) {
        int sender = p->first_rank[peer];
        uint64_t key = key_of(p, sender, p->me);
        TRY(weft_wait_more(weft_thread(), p->ch, peer, (uint32_t)sender, 1));
        check(p, text("the put of rank %d", sender), mine->in[sender].words, length_of(key), key);
    }
    int before = p->first_rank[(p->rank + p->size - 1) % p->size];
    check(p, "the large put", mine->large_in, large_words(p), ~key_of(p, before, 0));
    p->last_step = mine->in[p->first_rank[0]].is_last;
    return WEFT_OK;
}

static weft_status fetch_from_next(const player *p)
{
    const weft_group g = weft_thread();
    layout *mine = own(p, KEPT);
    int next = (p->rank + 1) % p->size;
    uint64_t count = 0;
    TRY(weft_get(g, p->ch, next, place(p, mine->fetched), place(p, mine->large_out),
                 8 * large_words(p)));
    TRY(weft_flush(g, p->ch));
    check(p, "the large get", mine->fetched, large_words(p), ~key_of(p, p->first_rank[next], 0));
    for (int kind = 0; kind < WINDOW_KINDS; kind++) {
        if (!p->windows[kind])
            continue;
        TRY(weft_get(g, p->ch, next, place(p, mine->fetched), weft_at(view_of(p, kind), 0),
                     sizeof mine->marks));
        TRY(weft_flush(g, p->ch));
        check(p, "the next rank's marks", mine->fetched, MARK_WORDS,
              mark_of(p->first_rank[next], kind));
    }
    TRY(weft_atomic64(g, p->ch, next, place(p, &mine->count), WEFT_ADD, 0, &count));
    check(p, "the next rank's count", &count, 1, (p->step + 1) * (uint64_t)p->size);
    return WEFT_OK;
}

weft_status take_step(player *p)
{
    store_late(p);
    TRY(send_to_all(p));
    TRY(receive_from_all(p));
    TRY(weft_barrier(weft_thread(), p->ch, 0));
    TRY(fetch_from_next(p));
    check_windows(p);
    check_the_lost(p);
    return weft_barrier(weft_thread(), p->ch, 0);
}
