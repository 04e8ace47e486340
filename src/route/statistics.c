/* Reading, resetting and printing what a rank's operations have counted. */
#include "base/sized.h"
#include "route/route.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORDS (sizeof(wf_tallies) / sizeof(uint64_t))

typedef union sheet {
    wf_tallies tallies;
    uint64_t words[WORDS];
} sheet;

static void add_sheet(sheet *sum, const sheet *more)
{
    for (size_t word = 0; word < WORDS; word++)
        sum->words[word] += __atomic_load_n(&more->words[word], __ATOMIC_RELAXED);
}

static weft_status read_gpu(const weft_channels *channels, sheet *sheets)
{
    const wf_hold *hold = &channels->hold;
    wf_scope scope;
    WF_TRY(wf_gpu_enter(hold->gpu, &scope));
    weft_status status =
        wf_gpu_read(hold->gpu, sheets, hold->tables[1].address + wf_tallies_offset(channels, 0),
                    channels->options.channels * sizeof *sheets);
    wf_gpu_leave(&scope);
    return status;
}

/* A sheet for each channel, of both sides, since the last reset. The caller frees them, also after
 * a failure. They are zero if the rank keeps no statistics. */
static weft_status take_sheets(const weft_channels *channels, sheet **taken)
{
    const wf_tables *cpu = &channels->hold.tables[0];
    const sheet *before = (const sheet *)channels->at_reset;
    sheet *sheets = *taken = calloc(channels->options.channels, sizeof *sheets);
    if (!sheets)
        return wf_no_memory();
    if (!channels->options.statistics)
        return WEFT_OK;
    if (channels->hold.tables[1].address)
        WF_TRY(read_gpu(channels, sheets));
    for (uint32_t index = 0; index < channels->options.channels; index++) {
        if (cpu->address)
            add_sheet(&sheets[index],
                      (const sheet *)(cpu->copy + wf_tallies_offset(channels, index)));
        if (channels->checked)
            add_sheet(&sheets[index], (const sheet *)&channels->checked[index]);
        for (size_t word = 0; before && word < WORDS; word++)
            sheets[index].words[word] -= before[index].words[word];
    }
    return WEFT_OK;
}

static weft_status check_kept(const weft_channels *channels)
{
    WF_TRY(wf_check_hold((const wf_hold *)channels, "the set of channels"));
    if (!channels->options.statistics)
        return wf_fail(WEFT_INVALID, "the options did not ask for `statistics`");
    return WEFT_OK;
}

static bool selects(int choice, uint32_t value)
{
    return choice == WEFT_ANY || (uint32_t)choice == value;
}

static weft_statistics select_from(const wf_tallies *tallies, int op, int route)
{
    weft_statistics sum = {0};
    for (uint32_t kind = 0; kind < WF_OPS; kind++) {
        for (uint32_t way = 0; selects(op, kind) && way < WF_ROUTES; way++)
            if (selects(route, way)) {
                sum.calls += tallies->issued[kind][way].count;
                sum.bytes += tallies->issued[kind][way].amount;
            }
        if (selects(op, kind) && selects(route, WEFT_ROUTE_NONE)) {
            sum.waits += tallies->waits[kind].count;
            sum.wait_nanoseconds += tallies->waits[kind].amount;
        }
    }
    if (selects(op, WEFT_OP_QUEUE) && selects(route, WEFT_ROUTE_NONE)) {
        sum.stalls = tallies->stalls.count;
        sum.stall_nanoseconds = tallies->stalls.amount;
    }
    return sum;
}

static weft_status read_statistics(const weft_channels *channels, int index, int op, int route,
                                   weft_statistics *statistics)
{
    WF_TRY(check_kept(channels));
    if (index != WEFT_ANY && (uint32_t)index >= channels->options.channels)
        return wf_fail(WEFT_OUT_OF_BOUNDS, "there is no channel %d; the options asked for %u",
                       index, channels->options.channels);
    if (op != WEFT_ANY && (unsigned)op >= WF_OPS)
        return wf_fail(WEFT_INVALID, "operation %d is neither a weft_op nor WEFT_ANY", op);
    if (route != WEFT_ANY && (unsigned)route >= WF_ROUTES)
        return wf_fail(WEFT_INVALID, "route %d is neither a weft_route nor WEFT_ANY", route);
    sheet *sheets, sum = {0};
    weft_status status = take_sheets(channels, &sheets);
    for (uint32_t i = 0; status == WEFT_OK && i < channels->options.channels; i++)
        if (selects(index, i))
            add_sheet(&sum, &sheets[i]);
    free(sheets);
    WF_TRY(status);
    weft_statistics ours = select_from(&sum.tallies, op, route);
    return wf_struct_out("weft_statistics", statistics, &ours, sizeof ours);
}

weft_status(weft_channels_statistics)(const weft_channels *channels, int index, int op, int route,
                                      weft_statistics *statistics)
{
    return wf_finish("channels_statistics",
                     read_statistics(channels, index, op, route, statistics));
}

/* Kernels may be adding to the counts, so those stay, and later reads subtract. */
static weft_status reset(weft_channels *channels)
{
    WF_TRY(check_kept(channels));
    sheet *sheets;
    weft_status status = take_sheets(channels, &sheets);
    if (status == WEFT_OK && !channels->at_reset) {
        channels->at_reset = &sheets->tallies;
        return WEFT_OK;
    }
    for (uint32_t index = 0; status == WEFT_OK && index < channels->options.channels; index++)
        add_sheet((sheet *)channels->at_reset + index, &sheets[index]);
    free(sheets);
    return status;
}

weft_status weft_channels_reset_statistics(weft_channels *channels)
{
    return wf_finish("channels_reset_statistics", reset(channels));
}

#define LABELS "%7s %5s  %-21s %-6s"

static void print_row(FILE *file, const char *const labels[4], wf_sum issued, wf_sum waits)
{
    if (issued.count || waits.count)
        fprintf(file, LABELS " %12" PRIu64 " %15" PRIu64 " %10" PRIu64 " %12.6f\n", labels[0],
                labels[1], labels[2], labels[3], issued.count, issued.amount, waits.count,
                (double)waits.amount / WF_SECOND);
}

/* An index or a rank of WEFT_ANY marks a sum. */
static void print_sheet(FILE *file, int index, int rank, const wf_tallies *tallies)
{
    const wf_sum none = {0, 0};
    char channel_name[16] = "all", rank_name[16] = "all";
    if (index != WEFT_ANY)
        snprintf(channel_name, sizeof channel_name, "%d", index);
    if (rank != WEFT_ANY)
        snprintf(rank_name, sizeof rank_name, "%d", rank);
    for (uint32_t op = 0; op < WF_OPS; op++)
        for (uint32_t route = 0; route < WF_ROUTES; route++)
            print_row(file,
                      (const char *[]){channel_name, rank_name, weft_op_name((weft_op)op),
                                       route ? weft_route_name((weft_route)route) : "-"},
                      tallies->issued[op][route], route ? none : tallies->waits[op]);
    print_row(file, (const char *[]){channel_name, rank_name, "full_queue", "-"}, none,
              tallies->stalls);
}

/* One channel at a time, so that a rank holds no more than a sheet for each other rank. */
static weft_status print_sheets(const weft_channels *channels, const sheet *mine, sheet *all,
                                FILE *file)
{
    weft_team *team = channels->hold.team;
    sheet sum = {0};
    if (file)
        fprintf(file, LABELS " %12s %15s %10s %12s\n", "channel", "rank", "operation", "route",
                "calls", "bytes", "waits", "seconds");
    for (uint32_t index = 0; index < channels->options.channels; index++) {
        WF_TRY(weft_team_all_gather(team, &mine[index], all, sizeof *all));
        for (int rank = 0; file && rank < team->size; rank++) {
            print_sheet(file, (int)index, rank, &all[rank].tallies);
            add_sheet(&sum, &all[rank]);
        }
    }
    if (!file)
        return WEFT_OK;
    print_sheet(file, WEFT_ANY, WEFT_ANY, &sum.tallies);
    if (fflush(file) != 0 || ferror(file))
        return wf_fail(WEFT_SYSTEM_ERROR, "the table could not be written: %s", strerror(errno));
    return WEFT_OK;
}

typedef struct ballot {
    uint64_t set;
    uint64_t kept;
} ballot;

static weft_status count_ballots(const weft_team *team)
{
    const ballot *first = wf_payload(team, 0);
    bool kept = false;
    for (int rank = 0; rank < team->size; rank++) {
        const ballot *theirs = wf_payload(team, rank);
        if (theirs->set != first->set)
            return wf_fail(
                WEFT_MISMATCH,
                "rank %d passed another set of channels than rank 0; all ranks must pass the same",
                rank);
        kept |= theirs->kept;
    }
    return kept ? WEFT_OK : wf_fail(WEFT_INVALID, "no rank's options asked for `statistics`");
}

static weft_status agree(const weft_channels *channels, weft_status status)
{
    weft_team *team = channels->hold.team;
    ballot mine = {channels->hold.region->id, channels->options.statistics != 0};
    pthread_mutex_lock(&team->calling);
    weft_status verdict = wf_vote(team, "channels_print_statistics", status, &mine, sizeof mine);
    verdict = verdict == WEFT_OK ? count_ballots(team) : verdict;
    pthread_mutex_unlock(&team->calling);
    return verdict == WEFT_OK ? status : verdict;
}

static weft_status print(const weft_channels *channels, FILE *file)
{
    WF_TRY(wf_check_hold((const wf_hold *)channels, "the set of channels"));
    sheet *mine = NULL, *all = calloc((size_t)channels->hold.team->size, sizeof *all);
    weft_status status = agree(channels, all ? take_sheets(channels, &mine) : wf_no_memory());
    if (status == WEFT_OK)
        status = agree(channels, print_sheets(channels, mine, all, file));
    free(mine);
    free(all);
    return status;
}

weft_status weft_channels_print_statistics(const weft_channels *channels, void *file)
{
    return wf_finish("channels_print_statistics", print(channels, file));
}
