/* Starting and finishing. */
#include "meeting.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <unistd.h>

/* The default heap is at least this, or twice the host's memory; and less if it cannot be had. */
#define GENEROUS ((size_t)256 << 30)
#define LEAST_HEAP (4 * SH_MIB)
/* For the heaps of a host's PEs together, since each maps all. */
#define ADDRESSES ((size_t)1 << 45)
/* weft_within's longest. A PE may compute for hours while the others wait. */
#define LONGEST_WAIT 1e6
/* A PE may read its input first. Weft would scale the silence to that. */
#define LONGEST_START 3600
#define USUAL_SILENCE 45

sh_state sh;

static int depth; /* of calls that initialise */
static bool finishes_at_exit, has_exited;

typedef struct ballot {
    uint64_t heap_bytes, layout;
    bool asked, threaded, failed;
} ballot;

static bool is_set(const char *name)
{
    const char *value = getenv(name);
    return value && *value;
}

static size_t generous_heap(void)
{
    size_t neighbours = 1, bytes = GENEROUS, most = ADDRESSES;
    for (int pe = 0; pe < sh.pes; pe++) {
        weft_team_peer peer = {0};
        weft_team_query_peer(sh.team, pe, &peer);
        neighbours += peer.route == WEFT_ROUTE_DIRECT;
    }
    struct sysinfo host;
    if (sysinfo(&host) == 0 && host.totalram * host.mem_unit > bytes / 2)
        bytes = 2 * host.totalram * host.mem_unit;
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) == 0)
        most = sh_least(most, limit.rlim_cur / 2);
    return sh_least(bytes, most / neighbours);
}

/* Makes `mine` what all have agreed on. */
static weft_status vote(ballot *mine)
{
    ballot *all = calloc((size_t)sh.pes, sizeof *all);
    weft_status status = weft_team_all_gather(sh.team, mine, all, sizeof *mine);
    sh.same_program = true;
    for (const ballot *theirs = all; status == WEFT_OK && all && theirs < all + sh.pes; theirs++) {
        if (theirs->asked ? !mine->asked || theirs->heap_bytes > mine->heap_bytes
                          : !mine->asked && theirs->heap_bytes < mine->heap_bytes)
            mine->heap_bytes = theirs->heap_bytes;
        mine->asked |= theirs->asked;
        mine->threaded |= theirs->threaded;
        mine->failed |= theirs->failed;
        sh.same_program &= theirs->layout == mine->layout;
    }
    free(all);
    return status;
}

/* Registers the segment's memory, or allocates some if it is the work window. */
static weft_status expose(sh_call call, sh_segment *segment, size_t bytes, uint64_t *id)
{
    const weft_window_options options = {.memory = WEFT_MEMORY_HOST, .sparse = true};
    weft_window *window;
    weft_window_info info = {0};
    weft_status status = segment == &sh.work ? weft_window_alloc(sh.team, bytes, &options, &window)
                                             : weft_window_register(sh.team, segment->base, bytes,
                                                                    &options, &window);
    if (status != WEFT_OK)
        return status;
    if (!(segment->copies = calloc((size_t)sh.pes, sizeof *segment->copies)))
        sh_die(call, "there is no memory for a table of %d PEs", sh.pes);
    for (int pe = 0; pe < sh.pes; pe++) {
        char *copy = segment->copies[pe] = weft_window_pointer(window, pe);
        sh.all_quick &= copy != NULL;
        /* A core dump would fill every hole. */
        if (copy && (pe != sh.me || segment == sh.segments || segment == &sh.work))
            madvise(copy, bytes, MADV_DONTDUMP);
    }
    segment->base = segment->copies[sh.me];
    weft_window_query(window, &info);
    *id = info.id;
    sh_debug("window %llu has %zu bytes at %p", (unsigned long long)*id, bytes,
             (void *)segment->base);
    return weft_window_view(window, WEFT_SIDE_CPU, &segment->view);
}

static bool make_heap(sh_call call, ballot *agreed, uint64_t *id)
{
    /* What was asked for is the sum of the program's blocks, which have gaps between them. */
    size_t bytes = agreed->heap_bytes + (agreed->asked ? agreed->heap_bytes / 16 + 4 * SH_KIB : 0);
    for (;; bytes /= 8) {
        agreed->heap_bytes = bytes = sh_round_up(bytes, (size_t)sysconf(_SC_PAGESIZE));
        sh.segments->base = sh_map_heap(bytes);
        weft_status status = expose(call, sh.segments, bytes, id);
        if (status == WEFT_OK)
            return true;
        sh_unmap_heap();
        /* A PE that could not map it has passed null. */
        bool is_short = status == WEFT_NO_MEMORY || status == WEFT_INVALID;
        if (is_short && !agreed->asked && bytes >= LEAST_HEAP)
            continue;
        if (is_short)
            sh_complain(call,
                        "the PEs cannot all map heaps of %zu bytes; see SHMEM_SYMMETRIC_SIZE, "
                        "`ulimit -v` and `ulimit -f`",
                        bytes);
        else
            sh_complain(call, "%s", weft_last_error());
        return false;
    }
}

static weft_status make_lanes(void)
{
    const weft_channels_options options = {.channels = SH_LANES,
                                           .queue_depth = 4096,
                                           .signals = 1,
                                           .counters = 1,
                                           .barriers = 1,
                                           .memory = WEFT_MEMORY_HOST};
    weft_channels *channels;
    weft_status status = weft_channels_create(sh.team, &options, &channels);
    for (uint32_t i = 0; i < SH_LANES && status == WEFT_OK; i++) {
        sh.lanes[i] = (sh_lane){.lock = PTHREAD_MUTEX_INITIALIZER, .start = i * SH_LANE_BYTES};
        status = weft_channels_get(channels, i, WEFT_SIDE_CPU, &sh.lanes[i].channel);
    }
    return status;
}

/* A program that uses only the heap runs even if its variables are out of reach. */
static weft_status expose_globals(sh_call call, uint64_t *windows, int *count)
{
    snprintf(sh.no_globals, sizeof sh.no_globals, "%s",
             sh.same_program ? "" : "the PEs run different programs");
    for (sh_segment *globals = sh.segments + 1; globals < sh.segments + SH_SEGMENTS; globals++) {
        if (globals->bytes && !*sh.no_globals) {
            weft_status status = expose(call, globals, globals->bytes, &windows[*count]);
            if (status == WEFT_OK)
                ++*count;
            else if (status == WEFT_UNSUPPORTED)
                snprintf(sh.no_globals, sizeof sh.no_globals,
                         "the PEs cannot reach each other's variables (%s)", weft_last_error());
            else
                return status;
        }
        if (*sh.no_globals)
            globals->bytes = 0;
    }
    return WEFT_OK;
}

static bool build(sh_call call, ballot agreed)
{
    uint64_t windows[SH_SEGMENTS + 1];
    int count = 1;
    if (!make_heap(call, &agreed, windows))
        return false;
    weft_status status = expose_globals(call, windows, &count);
    if (status == WEFT_OK)
        status = expose(call, &sh.work, sh_plan_desks(), &windows[count++]);
    if (status == WEFT_OK)
        status = make_lanes();
    if (status != WEFT_OK) {
        sh_complain(call, "%s", weft_last_error());
        return false;
    }
    sh_teach(sh.team, windows, count);
    sh_heap_open(call, agreed.heap_bytes);
    if (sh.me == 0)
        sh_print_variables(agreed.heap_bytes);
    return true;
}

/* The PE's number stays, for messages and for programs that ask once more. */
static void dismantle(void)
{
    sh.quick_pes = 0;
    weft_team_leave(sh.team);
    sh.team = NULL;
    sh_teams_close();
    sh_heap_close();
    sh_unmap_heap();
    for (int i = 0; i <= SH_SEGMENTS; i++) {
        sh_segment *segment = i < SH_SEGMENTS ? &sh.segments[i] : &sh.work;
        free(segment->copies);
        *segment = (sh_segment){0};
    }
    for (int i = 0; i < SH_LANES; i++) {
        free(sh.lanes[i].errands);
        sh.lanes[i].errands = NULL;
    }
}

/* Afterwards no PE needs another. */
static void part(sh_call call, sh_kind kind)
{
    sh_device_check();
    for (sh_lane *lane = sh.lanes; lane < sh.lanes + SH_LANES; lane++)
        sh_quiet(call, lane);
    sh_barrier(call, kind, SH_TERMS({0}));
    sh_watch_stop();
    /* It ends for all at once, so no PE's exit can end the job while another is in the barrier. All
     * have come, so a failure means no more than that one has gone on. */
    weft_team_meet(sh.team);
}

static void finish(sh_call call)
{
    sh_destroy_contexts(call, SHMEM_TEAM_INVALID);
    part(call, SH_FINALIZATION);
    sh_device_close();
    sh.stage = SH_FINISHED;
    dismantle();
}

/* Many programs never call shmem_finalize, which is harmless if none of their PEs does. The library
 * goes on running, since destructors and exit handlers that come later may still call it. */
static void at_exit(int status, void *unused)
{
    (void)unused;
    const sh_call call = {"(exit)", NULL};
    sh_join_ending();
    if (sh.stage != SH_RUNNING || sh_is_past_the_end())
        return;
    status &= 0xff;
    /* Programs as old as start_pes often return any number from main. */
    if (status && !finishes_at_exit) {
        if (!weft_team_abort_reason(sh.team))
            sh_complain(call, "it exits with status %d, before shmem_finalize", status);
        sh_exit_all(status, "an exit");
    }
    has_exited = true;
    if (status || !finishes_at_exit)
        sh_watch_closely();
    part(call, finishes_at_exit ? SH_FINALIZATION : SH_EXIT);
}

bool sh_is_past_the_end(void)
{
    return has_exited || sh_is_ending() || sh.stage == SH_FORKED;
}

static bool start(sh_call call, int level)
{
    if (sh.stage == SH_FORKED)
        sh_check_running(call);
    if (depth++)
        return true;
    size_t asked;
    ballot mine = {.failed = !sh_read_variables(call, &asked),
                   .threaded = level == SHMEM_THREAD_MULTIPLE};
    const char *silence = getenv("WEFT_SILENCE");
    sh.checked = is_set("WEFT_CHECK");
    const bool patient =
        !sh.checked && !is_set("WEFT_TIMEOUT") && !(silence && strcmp(silence, "off") == 0);
    sh.patience = patient ? weft_within(LONGEST_WAIT) : 0;
    const weft_team_options options = {.gpu = WEFT_GPU_NONE,
                                       .timeout = patient ? LONGEST_START : 0,
                                       .silence =
                                           patient && !is_set("WEFT_SILENCE") ? USUAL_SILENCE : 0};
    /* Before the join, in which a launcher's library may start a thread. */
    mine.layout = sh_map_globals(sh.segments + 1);
    weft_status status = weft_team_join(&options, &sh.team);
    if (status == WEFT_OK) {
        sh.me = weft_team_rank(sh.team);
        sh.pes = weft_team_size(sh.team);
        mine.asked = asked;
        mine.heap_bytes = asked ? asked : generous_heap();
        status = vote(&mine);
    }
    if (status != WEFT_OK)
        sh_complain(call, "%s", weft_last_error());
    sh.level = level;
    sh.threaded = mine.threaded;
    const bool watched = sh.checked || is_set("WEFT_TRACE");
    sh.all_quick = !watched;
    if (status != WEFT_OK || mine.failed || !build(call, mine)) {
        depth = 0;
        dismantle();
        return false;
    }
    sh.stage = SH_RUNNING;
    sh.quick_pes = watched ? 0 : (unsigned)sh.pes;
    /* After the join, so that it runs ahead of the handlers of Weft and of what that has loaded. */
    if (!sh_teams_open() || on_exit(at_exit, NULL) != 0 || !sh_watch_start())
        sh_die(call, "there is no memory, or no thread can be started");
    return true;
}

static int number(sh_call call, int value)
{
    if (!sh.pes)
        sh_check_running(call);
    return value;
}

SH_DEFINE(void, shmem_init, (void), {
    if (!start(call, SHMEM_THREAD_SERIALIZED))
        sh_exit_all(EXIT_FAILURE, "shmem_init");
})

SH_DEFINE(void, start_pes, (int npes), {
    (void)npes;
    finishes_at_exit = true;
    if (!depth && !start(call, SHMEM_THREAD_SERIALIZED))
        sh_exit_all(EXIT_FAILURE, "start_pes");
})

SH_DEFINE(int, shmem_init_thread, (int requested, int *provided), {
    if (requested < SHMEM_THREAD_SINGLE || requested > SHMEM_THREAD_MULTIPLE)
        sh_die(call, "`requested` is %d, which is no SHMEM_THREAD_ level", requested);
    if (!start(call, requested))
        return -1;
    if (provided)
        *provided = sh.level;
    return 0;
})

SH_DEFINE(void, shmem_query_thread, (int *provided), {
    sh_need(call, "provided", provided);
    *provided = number(call, sh.level);
})

SH_DEFINE(void, shmem_finalize, (void), {
    if (sh.stage == SH_UNBORN)
        sh_check_running(call);
    if (sh.stage == SH_RUNNING && !sh_is_ending() && --depth == 0)
        finish(call);
})

SH_DEFINE(void, shmem_info_get_version, (int *major, int *minor), {
    sh_need(call, "major", major);
    sh_need(call, "minor", minor);
    *major = SHMEM_MAJOR_VERSION;
    *minor = SHMEM_MINOR_VERSION;
})

SH_DEFINE(void, shmem_info_get_name, (char *name), {
    sh_need(call, "name", name);
    memcpy(name, SHMEM_VENDOR_STRING, sizeof SHMEM_VENDOR_STRING);
})

/* clang-format off */
SH_DEFINE(int, shmem_my_pe, (void), return number(call, sh.me))
SH_DEFINE(int, _my_pe, (void), return number(call, sh.me))
/* No header has these two, whose names many programs give to variables. */
WF_SH_API int my_pe(void), pmy_pe(void), num_pes(void), pnum_pes(void);
SH_DEFINE(int, my_pe, (void), return number(call, sh.me))
SH_DEFINE(int, num_pes, (void), return number(call, sh.pes))
SH_DEFINE(int, shmem_n_pes, (void), return number(call, sh.pes))
SH_DEFINE(int, _num_pes, (void), return number(call, sh.pes))
SH_DEFINE(void, shmem_pcontrol, (int level, ...), (void)level)
SH_DEFINE(void, shmem_clear_cache_inv, (void), )
SH_DEFINE(void, shmem_set_cache_inv, (void), )
SH_DEFINE(void, shmem_udcflush, (void), )
SH_DEFINE(void, shmem_clear_cache_line_inv, (void *dest), (void)dest)
SH_DEFINE(void, shmem_set_cache_line_inv, (void *dest), (void)dest)
SH_DEFINE(void, shmem_udcflush_line, (void *dest), (void)dest)
/* clang-format on */
