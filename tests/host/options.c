/* Making channels from options, and the rules for structs that begin with their size. */
#include "support.h"

#include <stddef.h>
#include <string.h>

static const struct limit {
    const char *name;
    size_t offset;
    uint32_t usual, most;
} limits[] = {{"channels", offsetof(weft_channels_options, channels), 1, 1U << 12},
              {"queue_depth", offsetof(weft_channels_options, queue_depth), 256, 1U << 20},
              {"signals", offsetof(weft_channels_options, signals), 16, 1U << 20},
              {"counters", offsetof(weft_channels_options, counters), 4, 1U << 15},
              {"barriers", offsetof(weft_channels_options, barriers), 16, 1U << 16}};

static weft_status try_channels(weft_team *team, const void *options)
{
    weft_channels *channels = (weft_channels *)team;
    weft_status status = weft_channels_create(team, options, &channels);
    CHECK((channels != NULL) == (status == WEFT_OK));
    weft_channels_free(channels);
    return status;
}

static weft_status try_with(weft_team *team, size_t offset, uint32_t value)
{
    weft_channels_options needs = {0};
    memcpy((char *)&needs + offset, &value, sizeof value);
    return try_channels(team, &needs);
}

EVERYWHERE(an_option_over_its_limit_is_named)
{
    weft_team *team = join(me);
    for (size_t i = 0; i < 2 * COUNT(limits); i++) {
        const struct limit *limit = &limits[i / 2];
        uint32_t value = i % 2 ? UINT32_MAX : limit->most + 1;
        CHECK_FAILS(try_with(team, limit->offset, me->rank == 2 ? value : 0), WEFT_UNSUPPORTED,
                    text("channels_create: rank 2: the option `%s` is %u; the most is %u",
                         limit->name, value, limit->most));
    }
    size_t memory = offsetof(weft_channels_options, memory);
    CHECK_FAILS(try_with(team, memory, WEFT_MEMORY_GPU), WEFT_UNSUPPORTED,
                "the option `memory`: GPU memory needs a GPU");
    CHECK_FAILS(try_with(team, memory, 9), WEFT_INVALID, "`memory`: memory kind 9");
    CHECK_OK(try_with(team, memory, WEFT_MEMORY_PINNED));
    CHECK_OK(try_with(team, memory, WEFT_MEMORY_HOST));
    weft_team_leave(team);
}

RANKS(each_limit_can_be_reached, 1, 1)
{
    weft_team *team = join(me);
    for (size_t i = 0; i < COUNT(limits); i++)
        CHECK_OK(try_with(team, limits[i].offset, limits[i].most));
    weft_team_leave(team);
}

EVERYWHERE(options_must_agree)
{
    weft_team *team = join(me);
    for (size_t i = 0; i < COUNT(limits); i++) {
        CHECK_FAILS(try_with(team, limits[i].offset, me->rank == 3 ? 2 : 0), WEFT_MISMATCH,
                    text("rank 3 asked for 2 %s, rank 0 for %u", limits[i].name, limits[i].usual));
        CHECK_OK(try_with(team, limits[i].offset, me->rank == 4 ? limits[i].usual : 0));
    }
    CHECK_FAILS(try_with(team, offsetof(weft_channels_options, strong_signals), me->rank == 1),
                WEFT_MISMATCH, "rank 1 asked for 1 as `strong_signals`");
    CHECK_FAILS(try_with(team, offsetof(weft_channels_options, window_signals), me->rank == 1),
                WEFT_MISMATCH, "rank 1 asked for 1 as `window_signals`");
    CHECK_FAILS(try_with(team, offsetof(weft_channels_options, window_signals), 4), WEFT_INVALID,
                "`window_signals` is 4");
    CHECK_OK(try_with(team, offsetof(weft_channels_options, statistics), me->rank == 1));
    weft_team_leave(team);
}

EVERYWHERE(newer_headers_give_both_versions)
{
    weft_team *team = join(me);
    weft_channels *channels;
    uint32_t odd = me->rank == 1;
    CHECK_EQ(weft_version(), WEFT_VERSION);
    for (uint32_t i = 0; i < 3; i++) {
        uint32_t major = i == 0, minor = i == 1, layout = i == 2;
        CHECK_FAILS(weft_channels_create_for(WEFT_VERSION + odd * (10000 * major + 100 * minor),
                                             WEFT_LAYOUT + odd * layout, team, NULL, &channels),
                    WEFT_BAD_VERSION,
                    text("rank 1: the program was built against Weft %u.%u.%d (layout %u), but the "
                         "library is %d.%d.%d (layout %d)",
                         WEFT_VERSION_MAJOR + major, WEFT_VERSION_MINOR + minor, WEFT_VERSION_PATCH,
                         WEFT_LAYOUT + layout, WEFT_VERSION_MAJOR, WEFT_VERSION_MINOR,
                         WEFT_VERSION_PATCH, WEFT_LAYOUT));
    }
    CHECK_OK(weft_channels_create_for(WEFT_VERSION + odd, WEFT_LAYOUT, team, NULL, &channels));
    CHECK_OK(weft_channels_create_for(WEFT_VERSION - odd, WEFT_LAYOUT, team, NULL, &channels));
    weft_team_leave(team);
}

/* Room for any struct, as a later header might have grown it. */
typedef union grown {
    uint32_t struct_size;
    unsigned char bytes[256];
    uint64_t alignment;
} grown;

static weft_status try_window(weft_team *team, const void *options)
{
    weft_window *window;
    return weft_window_alloc(team, 8, options, &window);
}

static weft_status try_join(weft_team *unused, const void *options)
{
    (void)unused;
    weft_team *team;
    weft_status status = weft_team_join(options, &team);
    weft_team_leave(team);
    return status;
}

static void check_sizes_in(weft_team *team, weft_status (*call)(weft_team *, const void *),
                           const char *name, uint32_t size)
{
    grown options = {.bytes = {0}};
    options.bytes[size + 7] = 1;
    CHECK_OK(call(team, &options));
    options.struct_size = size;
    CHECK_OK(call(team, &options));
    options.struct_size = size + 7;
    CHECK_OK(call(team, &options));
    options.struct_size = size + 8;
    CHECK_FAILS(call(team, &options), WEFT_BAD_VERSION,
                text("%s sets a field at byte %u", name, size + 7));
    const uint32_t bad[] = {1, size - 1, UINT32_MAX};
    for (size_t i = 0; i < COUNT(bad); i++) {
        options.struct_size = bad[i];
        CHECK_FAILS(call(team, &options), WEFT_INVALID, text("%s.struct_size is %u", name, bad[i]));
    }
}

RANKS(structs_that_come_in_may_grow, 2, 1)
{
    weft_team *team = join(me);
    check_sizes_in(team, try_channels, "weft_channels_options", sizeof(weft_channels_options));
    check_sizes_in(team, try_window, "weft_window_options", sizeof(weft_window_options));
    check_sizes_in(team, try_join, "weft_team_options", sizeof(weft_team_options));
    weft_team_leave(team);
}

/* As from another language, without the header's macros. */
static weft_status fill(weft_team *team, const weft_window *window, size_t which, void *out)
{
    switch (which) {
    case 0:
        return (weft_team_query_peer)(team, 0, out);
    case 1:
        return (weft_team_status)(team, out);
    case 2:
        return (weft_window_query)(window, out);
    case 3:
        return (weft_window_query_peer)(window, 0, out);
    default:
        return (weft_team_locate)(team, weft_window_pointer(window, 0), out);
    }
}

/* A size that was left in the struct is plausible, and is not believed. */
#define CALL(call, ...) call(__VA_ARGS__)
#define FILLS_JUST(type, call, ...)                    \
    do {                                               \
        grown out;                                     \
        memset(&out, 0xee, sizeof out);                \
        out.struct_size = sizeof out;                  \
        CALL(call, __VA_ARGS__, (type *)(void *)&out); \
        CHECK_EQ(out.struct_size, sizeof(type));       \
        CHECK_EQ(out.bytes[sizeof(type)], 0xee);       \
    } while (0)

RANKS(structs_that_go_out_need_no_initialising, 1, 1)
{
    weft_team *team = join(me), *next;
    weft_window *window = window_of(team, 8);
    weft_channels *channels;
    weft_buffer *buffer;
    CHECK_OK(weft_channels_create(team, &(weft_channels_options){.statistics = 1}, &channels));
    CHECK_OK(weft_buffer_alloc(8, &(weft_buffer_options){.gpu = WEFT_GPU_NONE}, &buffer));
    FILLS_JUST(weft_buffer_info, weft_buffer_query, buffer);
    FILLS_JUST(weft_paths, weft_channels_paths, channels);
    FILLS_JUST(weft_statistics, weft_channels_statistics, channels, 0, WEFT_ANY, WEFT_ANY);
    FILLS_JUST(weft_gpu_info, weft_gpu_query, WEFT_GPU_NONE);
    FILLS_JUST(weft_location, weft_team_locate, team, weft_window_pointer(window, 0));
    FILLS_JUST(weft_team_peer, weft_team_query_peer, team, 0);
    FILLS_JUST(weft_report, weft_team_status, team);
    FILLS_JUST(weft_report, weft_team_waiting, team, 0, 0);
    FILLS_JUST(weft_paths, weft_window_paths, window);
    FILLS_JUST(weft_window_info, weft_window_query, window);
    FILLS_JUST(weft_window_peer, weft_window_query_peer, window, 0);
    FILLS_JUST(weft_shrink_report, weft_team_shrink, team, NULL, &next);
    weft_buffer_free(buffer);
    weft_team_leave(team);
    weft_team_leave(next);
}

RANKS(structs_that_go_out_may_grow, 1, 1)
{
    static const uint32_t sizes[] = {sizeof(weft_team_peer), sizeof(weft_report),
                                     sizeof(weft_window_info), sizeof(weft_window_peer),
                                     sizeof(weft_location)};
    weft_team *team = join(me);
    weft_window *window = window_of(team, 8);
    for (size_t which = 0; which < COUNT(sizes); which++) {
        uint32_t size = sizes[which];
        const uint32_t stated[] = {0, size, size + 8, size - 1};
        for (size_t i = 0; i < COUNT(stated); i++) {
            grown out;
            memset(&out, 0xee, sizeof out);
            out.struct_size = stated[i];
            bool small = i == 3;
            CHECK_FAILS(fill(team, window, which, &out), small ? WEFT_INVALID : WEFT_OK,
                        small ? "struct_size" : "");
            CHECK_EQ(out.struct_size, stated[i]);
            CHECK_EQ(out.bytes[4] == 0xee, small);
            for (size_t at = size; at < sizeof out; at++)
                CHECK_EQ(out.bytes[at], at < stated[i] ? 0 : 0xee);
        }
    }
    weft_team_leave(team);
}

EVERYWHERE(handles_have_an_index_and_a_side)
{
    weft_team *team = join(me);
    weft_channels_options needs = {.channels = 3};
    weft_channels *channels;
    weft_channel usual, cpu;
    CHECK_OK(weft_channels_create(team, &needs, &channels));
    for (uint32_t index = 0; index < needs.channels; index++) {
        CHECK_OK(weft_channels_get(channels, index, WEFT_SIDE_DEFAULT, &usual));
        CHECK_OK(weft_channels_get(channels, index, WEFT_SIDE_CPU, &cpu));
        CHECK(usual.table == cpu.table && usual.id == cpu.id);
        CHECK(weft_rank(cpu) == me->rank && weft_size(cpu) == me->size);
        CHECK_OK(weft_host_sync(weft_now(), cpu, 0, 0));
    }
    CHECK_FAILS(weft_channels_get(channels, 3, WEFT_SIDE_CPU, &cpu), WEFT_OUT_OF_BOUNDS,
                "no channel 3; the options asked for 3");
    CHECK(!cpu.table && !cpu.id);
    CHECK_FAILS(weft_channels_get(channels, 0, WEFT_SIDE_GPU, &cpu), WEFT_UNSUPPORTED, "no GPU");
    CHECK_FAILS(weft_channels_get(channels, 0, (weft_side)7, &cpu), WEFT_INVALID, "side 7");
    CHECK_FAILS(weft_channels_statistics(channels, 0, WEFT_OP_PUT, WEFT_ANY, &(weft_statistics){0}),
                WEFT_INVALID, "did not ask for `statistics`");
    CHECK_FAILS(weft_host_sync(weft_on(NULL), usual, 0, 0), WEFT_INVALID, "WEFT_SIDE_GPU");
    weft_channels_free(channels);
    CHECK_FAILS(weft_host_sync(weft_now(), usual, 0, 0), WEFT_INVALID, "freed");
    weft_team_leave(team);
    CHECK_FAILS(weft_host_sync(weft_now(), usual, 0, 0), WEFT_INVALID, "has left the team");
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {
        CASE(an_option_over_its_limit_is_named),
        CASE(each_limit_can_be_reached),
        CASE(options_must_agree),
        CASE(newer_headers_give_both_versions),
        CASE(structs_that_come_in_may_grow),
        CASE(structs_that_go_out_need_no_initialising),
        CASE(structs_that_go_out_may_grow),
        CASE(handles_have_an_index_and_a_side),
    };
    return test_main(argc, argv, cases, COUNT(cases));
}
