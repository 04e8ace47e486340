/* When the network opens, and what happens when it cannot. */
#include "../host/support.h"
#include "bed.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool hidden;

void *__real_dlopen(const char *name, int flags);
void *__wrap_dlopen(const char *name, int flags);

void *__wrap_dlopen(const char *name, int flags)
{
    bool hides = hidden && name && strstr(name, "libfabric");
    return __real_dlopen(hides ? "/nonexistent/libfabric.so.1" : name, flags);
}

static bool has_libfabric(void)
{
    char line[512];
    bool found = false;
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps);
    while (fgets(line, sizeof line, maps))
        found |= strstr(line, "/libfabric.so") != NULL;
    fclose(maps);
    return found;
}

static void stay_direct(seat *s)
{
    pass_on(s, make_box(s, room_for(1000), WEFT_MEMORY_HOST, false), 1000);
    CHECK(!has_libfabric());
    CHECK_OK(weft_team_meet(s->team));
    pass_on(s, make_box(s, room_for(1000), WEFT_MEMORY_HOST, true), 1000);
    CHECK(has_libfabric());
}

void a_direct_job_never_loads_libfabric(void)
{
    run((layout){.processes = 2, .threads = 2, .direct = true}, stay_direct);
}

/* All ranks get one sentence, which names the culprit and the cause; and the team goes on. */
static void check_refusal(weft_team *team, int culprit, const char *cause)
{
    weft_window *window;
    weft_channels *channels;
    for (int turn = 0; turn < 2; turn++) {
        char mine[512] = "", all[3][sizeof mine];
        CHECK_FAILS(
            turn
                ? weft_channels_create(team, &(weft_channels_options){.network_only = 1}, &channels)
                : weft_window_alloc(team, 8, &(weft_window_options){.network_only = 1}, &window),
            WEFT_UNSUPPORTED, cause);
        snprintf(mine, sizeof mine, "%s", weft_last_error());
        CHECK(names_rank(mine, culprit));
        CHECK_OK(weft_team_all_gather(team, mine, all, sizeof mine));
        CHECK(strcmp(mine, all[0]) == 0);
    }
    check_team(team, weft_team_rank(team), 3);
}

static void lack_libfabric(const test_rank *me)
{
    hidden = me->rank == 1;
    weft_team *team = join(me);
    check_refusal(team, 1, "libfabric");
    weft_team_leave(team);
}

void a_missing_libfabric_is_an_error_on_all_ranks(void)
{
    test_need_network();
    run_ranks(3, 1, lack_libfabric);
}

static void name_bad_networks(const test_rank *me)
{
    const char *const names[][2] = {{"nonesuch", "nonesuch"}, {"tcp:nowhere0", "nowhere0"}};
    for (size_t i = 0; i < COUNT(names); i++) {
        weft_team_options options = on_cpu(PATIENT);
        weft_team *team;
        /* The option wins over the variable. */
        if (me->rank == 2)
            setenv("WEFT_NETWORK", names[0][0], 1);
        options.network = me->rank == 2 && i ? names[i][0] : NULL;
        CHECK_OK(weft_team_join_id(&me->id, me->rank, me->size, &options, &team));
        check_refusal(team, 2, names[i][1]);
        weft_team_leave(team);
    }
}

void a_bad_network_is_an_error_on_all_ranks(void)
{
    test_need_network();
    run_ranks(3, 1, name_bad_networks);
}
