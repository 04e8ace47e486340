#include "bed.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Set before the ranks start. */
static layout plan;
static void (*plan_body)(const seat *s);

void check_has(const char *file, int line, const char *message, const char *part)
{
    if (!strstr(message, part))
        test_fail(file, line, "\"%s\" lacks \"%s\"", message, part);
}

fake_census machine_census(const seat *s)
{
    line_up(s->me);
    fake_census now = fake_machine_census();
    line_up(s->me);
    return now;
}

static void run_rank(const test_rank *me)
{
    seat s = {me, NULL, me->rank, me->size, plan.one_gpu ? 0 : me->rank % (me->size / plan.hosts)};
    if (me->thread == 0) {
        fake_place place = me->process == plan.processes - 1 ? plan.last : (fake_place){0};
        place.host = me->host;
        fake_settle(place);
    }
    if (plan.hidden) {
        setenv("CUDA_VISIBLE_DEVICES", text("%d", s.gpu), 1);
        s.gpu = 0;
    }
    line_up(me);
    user_enter(s.gpu);
    if (!plan.joins_itself)
        s.team = test_join(me, WEFT_GPU_CURRENT, 0);
    plan_body(&s);
    weft_team_leave(s.team);
    user_leave(s.gpu);
    const char *alive = fake_alive(machine_census(&s));
    if (alive)
        test_fail(__FILE__, __LINE__, "still alive: %s", alive);
    CHECK_EQ(fake_blocked(), 0);
}

void run_on_fake(layout how, void (*body)(const seat *s))
{
    plan = how;
    plan.hosts += !plan.hosts;
    plan.processes += !plan.processes;
    plan_body = body;
    fake_start(&how.machine);
    test_spread(plan.hosts);
    run_ranks(plan.processes, how.threads ? how.threads : 1, run_rank);
}

void run_each_way(fake_machine machine, void (*body)(const seat *s))
{
    run_on_fake((layout){.threads = 4, .machine = machine}, body);
    run_on_fake((layout){.processes = 4, .machine = machine}, body);
    run_on_fake((layout){.processes = 2, .threads = 2, .machine = machine}, body);
    run_on_fake((layout){.hosts = 2, .processes = 4, .machine = machine}, body);
}

weft_window_options wanting(weft_need multicast, weft_need fabric)
{
    return (weft_window_options){.multicast = multicast, .fabric = fabric};
}

weft_window *window_with(const seat *s, size_t bytes, weft_need multicast, weft_need fabric)
{
    weft_window_options options = wanting(multicast, fabric);
    weft_window *window;
    CHECK_OK(weft_window_alloc(s->team, bytes, &options, &window));
    return window;
}

weft_window_info info_of(const weft_window *window)
{
    weft_window_info info = {0};
    CHECK_OK(weft_window_query(window, &info));
    return info;
}

weft_paths paths_of(const seat *s, const weft_window *window)
{
    weft_paths paths = {0};
    char mine[1024] = "", all[FAKE_MOST_GPUS][sizeof mine];
    CHECK_OK(weft_window_paths(window, &paths));
    CHECK_EQ(paths.has_switch, !*paths.no_switch);
    CHECK_EQ(paths.has_switch, info_of(window).multicast != NULL);
    CHECK_EQ(paths.sharing == WEFT_SHARING_FABRIC, !*paths.no_fabric);
    snprintf(mine, sizeof mine, "%d %s %s", paths.sharing, paths.no_switch, paths.no_fabric);
    CHECK_OK(weft_team_all_gather(s->team, mine, all, sizeof mine));
    CHECK(strcmp(mine, all[0]) == 0);
    return paths;
}

void drop(const seat *s, weft_window *window)
{
    uint64_t id = id_of(window);
    weft_window_free(window);
    CHECK_OK(weft_team_reclaim(s->team, id, 0));
    CHECK_OK(weft_team_meet(s->team));
}

uint64_t peek(const void *address)
{
    uint64_t value;
    CHECK_CU(cuMemcpyDtoH(&value, (uint64_t)address, 8));
    return value;
}

void poke(void *address, uint64_t value)
{
    CHECK_CU(cuMemcpyHtoD((uint64_t)address, &value, 8));
}

static void prove_word(const seat *s, weft_channel ch, weft_ref word, char *own)
{
    uint64_t mine = (uint64_t)s->rank + 1, size = (uint64_t)s->size;
    poke(own, 0);
    CHECK_OK(weft_host_barrier(weft_now(), ch, 0, 0));
    CHECK_OK(weft_host_put_value(weft_now(), ch, (s->rank + 1) % s->size, word, mine << 32, 8,
                                 weft_no_signal(), 0));
    CHECK_OK(weft_host_barrier(weft_now(), ch, 0, 0));
    uint64_t *scratch;
    CHECK_CU(cuMemHostAlloc((void **)&scratch, 8, 0));
    *scratch = mine;
    CHECK_OK(weft_host_multicast_reduce(weft_now(), ch, word, scratch, 1, WEFT_U64, WEFT_SUM,
                                        weft_signal_add(0, 1), 0));
    CHECK_OK(weft_host_wait(weft_now(), ch, WEFT_ANY, 0, WEFT_MORE, size, NULL, 0));
    uint64_t sum = size * (size + 1) / 2;
    CHECK_EQ(peek(own), (s->rank ? mine - 1 : size) << 32 | sum);
    CHECK_OK(weft_host_barrier(weft_now(), ch, 0, 0));
    CHECK_OK(
        weft_host_multicast_load_reduce(weft_now(), ch, scratch, word, 1, WEFT_U64, WEFT_SUM, 0));
    CHECK_EQ(*scratch, sum << 32 | sum * size);
    /* Freeing waits for the process's kernels, so none may be waiting for this rank. */
    CHECK_OK(weft_team_meet(s->team));
    CHECK_CU(cuMemFreeHost(scratch));
    poke(own, 0);
    CHECK_OK(weft_team_meet(s->team));
}

void prove(const seat *s, weft_channels *channels, const weft_window *window)
{
    weft_channel ch;
    weft_view view, pad;
    weft_paths lanes = {0};
    CHECK_OK(weft_channels_paths(channels, &lanes));
    CHECK_OK(weft_channels_get(channels, 0, WEFT_SIDE_GPU, &ch));
    CHECK_OK(weft_window_view(window, WEFT_SIDE_GPU, &view));
    CHECK_OK(weft_window_pad_view(window, WEFT_SIDE_GPU, &pad));
    weft_window_peer own = peer_of(window, s->rank);
    size_t least = own.bytes;
    for (int rank = 0; rank < s->size; rank++)
        least = peer_of(window, rank).bytes < least ? peer_of(window, rank).bytes : least;
    CHECK_OK(weft_team_meet(s->team));
    uint64_t accesses = fake_multimem_accesses();
    prove_word(s, ch, weft_at(view, 0), own.pointer);
    prove_word(s, ch, weft_at(view, least - 8), (char *)own.pointer + least - 8);
    prove_word(s, ch, weft_at(pad, 0), own.pad);
    CHECK_EQ(fake_multimem_accesses() > accesses, lanes.has_switch || info_of(window).multicast);
}

void prove_alone(const seat *s, const weft_window *window)
{
    weft_channels *channels;
    CHECK_OK(weft_channels_create(
        s->team, &(weft_channels_options){.multicast = WEFT_NEED_DECLINED}, &channels));
    prove(s, channels, window);
    weft_channels_free(channels);
}
