/* Which windows go by the proxy route, and how they and their teams end. */
#include "bed.h"

#include <string.h>

#define BYTES ((size_t)100000)

/* Collective. The ranks in `direct`, a bit for each, have pointers, and the window says why the
 * others have none. Then it works. */
static void check_routes(const seat *s, box b, unsigned direct, bool all_direct)
{
    for (int rank = 0; rank < s->size; rank++) {
        weft_window_peer peer = {0};
        bool mapped = direct >> rank & 1;
        CHECK_OK(weft_window_query_peer(b.window, rank, &peer));
        CHECK_EQ(peer.route, mapped ? WEFT_ROUTE_DIRECT : WEFT_ROUTE_PROXY);
        CHECK(!peer.pointer == !mapped && !peer.pad == !mapped && peer.bytes == room_for(BYTES));
    }
    weft_paths paths = paths_of(b);
    CHECK_EQ(!*paths.no_direct, all_direct);
    CHECK_EQ(!*paths.network, all_direct);
    pass_on(s, b, BYTES);
}

static void ask_for_the_network(seat *s)
{
    for (int turn = 0; turn < kinds(s); turn++) {
        box far = make_box(s, room_for(BYTES), kind(s, turn), true);
        box near = make_box(s, room_for(BYTES), kind(s, turn), false);
        check_routes(s, far, 1U << s->rank, false);
        CHECK(strstr(paths_of(far).no_direct, "network"));
        check_routes(s, near, ~0U, true);
        drop_box(s, far);
        drop_box(s, near);
    }
    weft_window *window;
    weft_channels *channels;
    CHECK_FAILS(weft_window_alloc(s->team, 8, &(weft_window_options){.network_only = s->rank == 1},
                                  &window),
                WEFT_MISMATCH, "network_only");
    CHECK_FAILS(weft_channels_create(
                    s->team, &(weft_channels_options){.network_only = s->rank == 1}, &channels),
                WEFT_MISMATCH, "network_only");
}

void network_only_windows_map_nothing(void)
{
    run((layout){.processes = 2, .threads = 2, .direct = true}, ask_for_the_network);
}

static void register_private(seat *s)
{
    static const char zeros[2 * (BYTES + MARGIN)];
    weft_window *window;
    char *memory = machine_private(sizeof zeros + 24), *start = memory + 24;
    machine_copy(start, zeros, sizeof zeros);
    CHECK_OK(weft_window_register(s->team, start, sizeof zeros, NULL, &window));
    box b = box_of(s, window);
    CHECK(b.base == start);
    check_routes(s, b, 1U << s->rank, false);
    CHECK(strstr(paths_of(b).no_direct, s->has_gpu ? "managed" : "private"));
    uint64_t old;
    const weft_ref last = weft_at(b.view, sizeof zeros - 8);
    CHECK_OK(weft_host_barrier(weft_now(), s->ch, 0, 0));
    for (uint64_t turn = 0; turn < 2; turn++) {
        CHECK_OK(weft_host_atomic(weft_now(), s->ch, s->next, last, 8, WEFT_ADD, 3, &old, 0));
        CHECK_EQ(old, 3 * turn);
    }
    drop_box(s, b);
    CHECK_EQ(peek(start + last.offset), 6);
    machine_free_private(memory);
}

void private_memory_goes_by_proxy_and_says_why(void)
{
    run((layout){.processes = 2, .direct = true}, register_private);
}

static seat split(const seat *s, int color)
{
    weft_team *part;
    CHECK_OK(weft_team_split(s->team, color, -s->rank, &part));
    return seat_in(s, part);
}

static void split_two_ways(seat *s)
{
    seat seats[] = {*s, split(s, s->rank / 2), split(s, s->rank % 2)};
    const unsigned direct[] = {s->rank < 2 ? 3 : 12, 3, 1U << seats[2].rank};
    box boxes[COUNT(seats)];
    for (size_t i = 0; i < COUNT(seats); i++)
        boxes[i] = make_box(&seats[i], room_for(BYTES), kind(s, 0), false);
    for (size_t i = 0; i < COUNT(seats); i++)
        check_routes(&seats[i], boxes[i], direct[i], i == 1);
    /* The parts outlive the whole, and each other. */
    for (size_t gone = 0; gone < COUNT(seats); gone++) {
        for (size_t i = gone; i < COUNT(seats); i++)
            pass_on(&seats[i], boxes[i], BYTES);
        CHECK_OK(weft_team_meet(seats[gone].team));
        weft_team_leave(seats[gone].team);
    }
    s->team = NULL;
}

void split_teams_have_routes_of_their_own(void)
{
    run((layout){.processes = 4, .hosts = 2}, split_two_ways);
}

/* Rank 1 comes late, and finds rank 0's copy as that rank left it. */
static void use_late(const seat *s, box b)
{
    const weft_when now = weft_now();
    const weft_ref word = weft_at(b.view, room_for(BYTES));
    uint64_t value;
    await_step(1);
    test_sleep(0.1);
    CHECK_OK(weft_host_get(now, s->ch, 0, weft_at(b.view, BYTES + MARGIN), weft_at(b.view, 0),
                           BYTES, 0));
    CHECK_OK(weft_host_put_value(now, s->ch, 0, word, 41, 8, weft_signal_add(0, 1), 0));
    CHECK_OK(weft_host_quiet(now, s->ch, 0));
    check_landed(b.base + BYTES + MARGIN, BYTES, 7);
    CHECK_OK(weft_host_atomic(now, s->ch, 0, word, 8, WEFT_ADD, 1, &value, 0));
    CHECK_EQ(value, 41);
}

static void free_early(seat *s)
{
    box b = make_box(s, room_for(BYTES) + 8, kind(s, 0), false);
    weft_window_info info = {0};
    CHECK_OK(weft_window_query(b.window, &info));
    if (s->rank == 0)
        fill(b.base, BYTES, 7);
    else
        use_late(s, b);
    weft_window_free(b.window);
    weft_channels_free(s->channels);
    announce(1);
    CHECK_OK(weft_team_reclaim(s->team, info.id, 0));
}

void a_freed_window_still_serves_a_slower_peer(void)
{
    run((layout){.processes = 2}, free_early);
    run((layout){.processes = 2, .hosts = 2}, free_early);
}

/* Rank 0 does not even flush, as a program that was written for the direct route may not. */
static void leave_early(seat *s)
{
    box b = make_box(s, room_for(BYTES) + 8, kind(s, 0), false);
    if (s->rank == 0) {
        fill(b.base, BYTES, 7);
        CHECK_OK(weft_host_put(weft_now(), s->ch, 1, weft_at(b.view, BYTES + MARGIN),
                               weft_at(b.view, 0), BYTES, weft_signal_add(0, 1), 0));
        announce(1);
    } else {
        CHECK_OK(weft_host_wait(weft_now(), s->ch, 0, 0, WEFT_EQ, 1, NULL, 0));
        check_landed(b.base + BYTES + MARGIN, BYTES, 7);
        use_late(s, b);
    }
    weft_team_leave(s->team);
    s->team = NULL;
}

void a_leaving_rank_delivers_and_serves(void)
{
    run((layout){.processes = 2}, leave_early);
    run((layout){.processes = 2, .hosts = 2}, leave_early);
}

/* One rank frees at once what the other still writes to. A later window takes the old one's
 * number, and must see none of that. */
static void churn(seat *s)
{
    const weft_when now = weft_now();
    box lasting = make_box(s, room_for(BYTES), kind(s, 0), false);
    for (int round = 0; round < 20; round++) {
        box b = make_box(s, room_for(BYTES), kind(s, round / 2), false);
        const weft_ref landing = weft_at(b.view, BYTES + MARGIN);
        if (s->rank == round % 2) {
            CHECK_EQ(peek(b.base + landing.offset), 0);
            fill(b.base, BYTES, 1);
            CHECK_OK(weft_host_put(now, s->ch, s->next, landing, weft_at(b.view, 0), BYTES,
                                   weft_no_signal(), 0));
            CHECK_OK(weft_host_put_value(now, s->ch, s->next, landing, 1, 8, weft_no_signal(), 0));
            CHECK_OK(weft_host_flush(now, s->ch, 0));
        }
        weft_window_free(b.window);
        if (round % 5 == 4)
            pass_on(s, lasting, BYTES);
    }
}

void windows_come_and_go_under_traffic(void)
{
    run((layout){.processes = 2}, churn);
}

static void sleep_and_wake(seat *s)
{
    box b = make_box(s, room_for(BYTES) + 8, kind(s, 0), false);
    const weft_ref word = weft_at(b.view, room_for(BYTES));
    for (uint64_t round = 1; round <= 3; round++) {
        weft_contents contents = round % 2 || !s->has_gpu ? WEFT_KEEP : WEFT_DISCARD;
        uint64_t value;
        /* The kernel has finished, which is all that suspending asks; the put need not have. */
        CHECK_OK(weft_host_put_value(weft_now(), s->ch, s->next, word, round, 8,
                                     weft_signal_add(0, 1), 0));
        CHECK_OK(weft_team_suspend(s->team, contents));
        CHECK_OK(weft_team_resume(s->team));
        CHECK_OK(weft_host_wait(weft_now(), s->ch, s->prev, 0, WEFT_MORE, 1, &value, 0));
        CHECK_EQ(value, round);
        CHECK_OK(weft_host_barrier(weft_now(), s->ch, 0, 0));
        CHECK_OK(weft_host_get_value(weft_now(), s->ch, s->next, word, 8, &value, 0));
        CHECK_EQ(value, contents == WEFT_KEEP ? round : 0);
        pass_on(s, b, BYTES);
    }
    CHECK_OK(weft_team_suspend(s->team, WEFT_KEEP));
}

void suspended_windows_come_back(void)
{
    run((layout){.processes = 2}, sleep_and_wake);
    run((layout){.processes = 3, .hosts = 2}, sleep_and_wake);
}
