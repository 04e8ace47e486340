/* all-to-all ROUNDS HOSTS [FILE]
 *
 * One rank of a job on that many hosts. In each round every rank puts to, gets from, signals and
 * counts on every other, and checks every byte. Rank 0 makes FILE after the first round. With 0
 * rounds it only finds out whether there is a network.
 */
#include "harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weft/kernel.h>

/* A rank sends about this much in a round, however many peers it has. */
#define VOLUME ((uint64_t)1 << 20)
/* Above the size at which a put no longer travels in a message. */
#define LARGE ((uint64_t)300 << 10)
#define SMALL 200
#define TICKETS 4

enum {
    ARRIVED,
    LARGE_ARRIVED
};

static uint64_t rounds;
static int hosts;
static const char *running;

/* A window of words for atomics and values; and one of a lane from each rank, one to each, and
 * three large ones. */
typedef struct player {
    weft_team *team;
    int rank, size;
    weft_channel ch;
    weft_view words, lanes;
    uint64_t *word;
    unsigned char *bytes;
    uint64_t lane, round;
} player;

/* A kernel's operation leaves its message with the team. */
#define DO(call) ((call) == WEFT_OK ? (void)0 : CHECK_OK(weft_team_status(p->team, NULL)))

static uint64_t inbox(const player *p, int peer)
{
    return (uint64_t)peer * p->lane;
}

static uint64_t outbox(const player *p, int peer)
{
    return inbox(p, p->size + peer);
}

static uint64_t large_box(const player *p, uint64_t which)
{
    return inbox(p, 2 * p->size) + which * LARGE;
}

static uint64_t seed_of(const player *p, int from, int to)
{
    return ((p->round * 20011 + (uint64_t)from) * 20011 + (uint64_t)to) * 0x9e3779b97f4a7c15U | 1;
}

/* Half of the pairs send little, and half up to a whole lane. */
static uint64_t length_of(const player *p, int from, int to)
{
    return 1 + (seed_of(p, from, to) >> 40) %
                   (((uint64_t)(from + to) + p->round) % 2 ? SMALL : p->lane);
}

static unsigned char byte_of(uint64_t seed, uint64_t place)
{
    return (unsigned char)(1 + (seed * (place + 1) >> 57));
}

static void fill(const player *p, uint64_t at, uint64_t length, uint64_t seed)
{
    for (uint64_t i = 0; i < length; i++)
        p->bytes[at + i] = byte_of(seed, i);
}

/* The rest of the room is zero; and all of it is afterwards. */
static void check(const player *p, uint64_t at, uint64_t length, uint64_t room, uint64_t seed)
{
    for (uint64_t i = 0; i < room; i++)
        if (p->bytes[at + i] != (i < length ? byte_of(seed, i) : 0))
            test_fail(__FILE__, __LINE__, "rank %d, round %d: byte %d of %d at %d is wrong",
                      p->rank, (int)p->round, (int)i, (int)length, (int)at);
    memset(p->bytes + at, 0, room);
}

/* Each round, the large transfers go another distance. */
static int partner(const player *p, int direction)
{
    int distance = 1 + (int)((p->round + (uint64_t)p->size / 2) % (uint64_t)(p->size - 1));
    return (p->rank + p->size + direction * distance) % p->size;
}

static void put_to_all(const player *p)
{
    const weft_group g = weft_thread();
    for (int step = 0; step < p->size; step++) {
        int peer = (p->rank + step) % p->size;
        uint64_t seed = seed_of(p, p->rank, peer), length = length_of(p, p->rank, peer);
        fill(p, outbox(p, peer), length, seed);
        DO(weft_put_value(g, p->ch, peer, weft_at(p->words, 8 * (2 + (uint64_t)p->rank)), seed, 8,
                          weft_no_signal()));
        DO(weft_put(g, p->ch, peer, weft_at(p->lanes, inbox(p, p->rank)),
                    weft_at(p->lanes, outbox(p, peer)), length, weft_signal_add(ARRIVED, 1)));
    }
    fill(p, large_box(p, 0), LARGE, ~seed_of(p, p->rank, 0));
    DO(weft_put(g, p->ch, partner(p, 1), weft_at(p->lanes, large_box(p, 1)),
                weft_at(p->lanes, large_box(p, 0)), LARGE, weft_no_signal()));
    DO(weft_notify(g, p->ch, partner(p, 1), weft_signal_add(LARGE_ARRIVED, 1)));

    DO(weft_wait_more(g, p->ch, WEFT_ANY, ARRIVED, (uint64_t)p->size));
    for (int peer = 0; peer < p->size; peer++) {
        CHECK_EQ(p->word[2 + peer], seed_of(p, peer, p->rank));
        check(p, inbox(p, peer), length_of(p, peer, p->rank), p->lane, seed_of(p, peer, p->rank));
    }
    DO(weft_wait_more(g, p->ch, partner(p, -1), LARGE_ARRIVED, 1));
    check(p, large_box(p, 1), LARGE, LARGE, ~seed_of(p, partner(p, -1), 0));
}

/* The same bytes again, from where their senders keep them. */
static void get_from_all(const player *p)
{
    const weft_group g = weft_thread();
    for (int step = 0; step < p->size; step++) {
        int peer = (p->rank + step) % p->size;
        DO(weft_get(g, p->ch, peer, weft_at(p->lanes, inbox(p, peer)),
                    weft_at(p->lanes, outbox(p, p->rank)), length_of(p, peer, p->rank)));
    }
    DO(weft_get(g, p->ch, partner(p, -1), weft_at(p->lanes, large_box(p, 2)),
                weft_at(p->lanes, large_box(p, 0)), LARGE));
    DO(weft_flush(g, p->ch));
    for (int peer = 0; peer < p->size; peer++)
        check(p, inbox(p, peer), length_of(p, peer, p->rank), p->lane, seed_of(p, peer, p->rank));
    check(p, large_box(p, 2), LARGE, LARGE, ~seed_of(p, partner(p, -1), 0));
}

/* All draw tickets from one word, by every route at once, and each ticket goes out once. */
static void count_on_one_word(const player *p)
{
    const weft_group g = weft_thread();
    int owner = (int)(p->round % (uint64_t)p->size);
    uint64_t count = TICKETS * (uint64_t)p->size, mine[TICKETS] = {0};
    for (int i = 0; i < TICKETS; i++)
        DO(weft_atomic64(g, p->ch, owner, weft_at(p->words, 0), WEFT_ADD, 1, &mine[i]));
    for (int peer = 0; peer < p->size; peer++)
        DO(weft_atomic64(g, p->ch, peer, weft_at(p->words, 8), WEFT_ADD, (uint64_t)p->rank + 1,
                         NULL));
    DO(weft_barrier(g, p->ch, 0));
    CHECK_EQ(p->word[1], (p->round + 1) * (uint64_t)(p->size * (p->size + 1) / 2));
    uint64_t *all = calloc(2 * count, sizeof *all), *drawn = all + count;
    CHECK(all);
    CHECK_OK(weft_team_all_gather(p->team, mine, all, sizeof mine));
    for (uint64_t i = 0; i < count; i++) {
        uint64_t ticket = all[i] - p->round / (uint64_t)p->size * count;
        CHECK(ticket < count && !drawn[ticket]++);
    }
    free(all);
}

static void check_routes(const player *p, const weft_window *window)
{
    weft_team_peer self = {0};
    int found = 0;
    CHECK_OK(weft_team_query_peer(p->team, p->rank, &self));
    for (int rank = 0; rank < p->size; rank++) {
        weft_team_peer peer = {0};
        weft_window_peer copy = {0};
        CHECK_OK(weft_team_query_peer(p->team, rank, &peer));
        CHECK_OK(weft_window_query_peer(window, rank, &copy));
        CHECK_EQ(copy.route, peer.host == self.host ? WEFT_ROUTE_DIRECT : WEFT_ROUTE_PROXY);
        found += peer.host == rank;
    }
    CHECK_EQ(found, hosts);
}

static void *open_window(const player *p, uint64_t bytes, weft_view *view)
{
    weft_window *window;
    CHECK_OK(weft_window_alloc(p->team, bytes, NULL, &window));
    CHECK_OK(weft_window_view(window, WEFT_SIDE_CPU, view));
    check_routes(p, window);
    return weft_window_pointer(window, p->rank);
}

static void play(void)
{
    player self = {0}, *p = &self;
    weft_channels *channels;
    CHECK_OK(weft_team_join(&(weft_team_options){.gpu = WEFT_GPU_NONE}, &p->team));
    p->rank = weft_team_rank(p->team);
    p->size = weft_team_size(p->team);
    p->lane = VOLUME / (uint64_t)p->size;
    CHECK(p->size > 1 && p->lane > SMALL);
    CHECK_OK(weft_channels_create(p->team, NULL, &channels));
    CHECK_OK(weft_channels_get(channels, 0, WEFT_SIDE_CPU, &p->ch));
    p->word = open_window(p, 8 * (2 + (uint64_t)p->size), &p->words);
    p->bytes = open_window(p, large_box(p, 3), &p->lanes);
    for (; p->round < rounds; p->round++) {
        put_to_all(p);
        get_from_all(p);
        count_on_one_word(p);
        if (running && p->rank == 0 && p->round == 0) {
            FILE *file = fopen(running, "we");
            CHECK(file && fputs("yes\n", file) >= 0 && fclose(file) == 0);
        }
    }
    weft_team_leave(p->team);
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    rounds = strtoull(argv[1], NULL, 10);
    hosts = (int)strtol(argv[2], NULL, 10);
    running = argv[3];
    test_case job = {"job", rounds ? play : test_need_network};
    return test_main(1, argv, &job, 1);
}
