/* Teams and active sets. Both are only lists of PEs, so making one costs a few messages. */
#include "handles.h"
#include "meeting.h"

#include <stdlib.h>

#define PREDEFINED 2

/* Who has a place. */
enum {
    NOBODY,
    A_TEAM,
    A_SPLIT /* and up, by the desk of its parent */
};

typedef struct team_entry {
    sh_life life;
    _Atomic uint32_t holder;
    sh_group group;
    shmem_team_config_t config;
} team_entry;

/* A team has the same place on all its PEs, which is also its desk. */
static team_entry teams[SH_MOST_TEAMS];
static int *neighbours;

bool sh_teams_open(void)
{
    sh_group *shared = &teams[1].group;
    teams[0].group = (sh_group){.stride = 1, .size = sh.pes, .me = sh.me};
    *shared = (sh_group){.stride = 1, .desk = 1};
    if (!(neighbours = calloc((size_t)sh.pes, sizeof *neighbours)))
        return false;
    for (int pe = 0; pe < sh.pes; pe++) {
        if (pe == sh.me)
            shared->me = shared->size;
        if (sh.segments->copies[pe])
            neighbours[shared->size++] = pe;
    }
    shared->list = shared->size < sh.pes ? neighbours : NULL;
    return true;
}

static void forget(team_entry *it)
{
    it->life += it->life % 2;
    it->holder = NOBODY;
}

void sh_teams_close(void)
{
    for (team_entry *it = teams + PREDEFINED; it < teams + SH_MOST_TEAMS; it++)
        forget(it);
    free(neighbours);
    neighbours = NULL;
}

static team_entry *entry_of(sh_call call, shmem_team_t team)
{
    sh_check_running(call);
    team_entry *it = &teams[sh_index_of(team) % SH_MOST_TEAMS];
    if (team == SHMEM_TEAM_WORLD || team == SHMEM_TEAM_SHARED ||
        sh_is_live(team, (size_t)(it - teams), &it->life))
        return it;
    if (team == SHMEM_TEAM_INVALID)
        sh_die(call, "the team is SHMEM_TEAM_INVALID");
    sh_die(call, "the team %p has been destroyed, or was never made", (void *)team);
}

const sh_group *sh_group_of(sh_call call, shmem_team_t team)
{
    return &entry_of(call, team)->group;
}

/* The i for which `at` is start + i * stride, or -1. */
static int index_in(int start, int stride, int size, int at)
{
    int distance = at - start, index = distance / stride;
    return distance % stride == 0 && index >= 0 && index < size ? index : -1;
}

sh_group sh_active_set(sh_call call, int start, int log_stride, int size, const long *sync)
{
    sh_check_running(call);
    const bool sound = start >= 0 && size > 0 && log_stride >= 0 && (size == 1 || log_stride < 31);
    const int stride = sound && size > 1 ? 1 << log_stride : 1;
    const bool fits = sound && start + (int64_t)(size - 1) * stride < sh.pes;
    const int me = fits ? index_in(start, stride, size, sh.me) : -1;
    if (me < 0)
        sh_die(call,
               "the active set of `PE_start` %d, `logPE_stride` %d and `PE_size` %d %s; the job "
               "has PEs 0 to %d",
               start, log_stride, size, fits ? "does not have this PE" : "is out of range",
               sh.pes - 1);
    const uint64_t word = sh_target(call, "pSync", sync, sizeof *sync).offset / sizeof *sync;
    return (sh_group){
        NULL, start, stride, size, me, SH_MOST_TEAMS + (uint32_t)(word % SH_SET_DESKS), sync};
}

static void agree_on_most(const sh_meeting *parent, int64_t *values, size_t count)
{
    sh_combine_small(parent, values, values, count, sh_arithmetic_of(SH_INT64, SH_MAX));
}

/* The first place that has no team on any PE that `joins`, or SH_MOST_TEAMS. */
static int64_t find_place(const sh_meeting *parent, bool joins)
{
    for (int64_t least = PREDEFINED;;) {
        int64_t mine = least;
        while (joins && mine < SH_MOST_TEAMS && teams[mine].holder == A_TEAM)
            mine++;
        int64_t most[2] = {joins ? mine : 0, joins ? -mine : INT64_MIN};
        agree_on_most(parent, most, 2);
        least = *most;
        if (least == -most[1] || least == SH_MOST_TEAMS)
            return least;
    }
}

/* Threads may want one place at once. The split of the lowest desk keeps what it has until the
 * others have let go, so one always wins. That wait ends, since find_place has shown that all PEs
 * of a holder are in the call. `it` is null on a PE that does not join. */
static bool win_place(const sh_meeting *parent, team_entry *it)
{
    enum {
        HELD,
        CONTESTED,
        LOST
    };
    const uint32_t split = A_SPLIT + parent->group->desk;
    int64_t outcome;
    do {
        uint32_t holder = NOBODY;
        if (!it || atomic_compare_exchange_strong(&it->holder, &holder, split) || holder == split)
            outcome = HELD;
        else
            outcome = holder > split ? CONTESTED : LOST;
        agree_on_most(parent, &outcome, 1);
    } while (outcome == CONTESTED);
    if (it && it->holder == split)
        it->holder = outcome == HELD ? A_TEAM : NOBODY;
    return outcome == HELD;
}

/* Collective on `parent`: takes a place that is free on all who `join`. Null if there is none. */
static team_entry *hold_place(const sh_meeting *parent, bool joins)
{
    for (int64_t place; (place = find_place(parent, joins)) < SH_MOST_TEAMS;)
        if (win_place(parent, joins ? &teams[place] : NULL))
            return &teams[place];
    sh_debug("no place for a team is free on all its PEs; each has %u", SH_MOST_TEAMS);
    return NULL;
}

static int contexts_asked(sh_call call, const shmem_team_config_t *config, long mask)
{
    if (!(mask & SHMEM_TEAM_NUM_CONTEXTS))
        return 0;
    sh_need(call, "config", config);
    return config->num_contexts;
}

/* The triplet is of the parent. */
static shmem_team_t found(team_entry *it, const sh_group *parent, int start, int stride, int size,
                          int contexts)
{
    stride = size > 1 ? stride : 1;
    it->config.num_contexts = contexts;
    it->group = (sh_group){.list = parent->list,
                           .start = parent->start + start * parent->stride,
                           .stride = size > 1 ? stride * parent->stride : 1,
                           .size = size,
                           .me = index_in(start, stride, size, parent->me),
                           .desk = (uint32_t)(it - teams)};
    return sh_handle(it->group.desk, ++it->life);
}

static int split_strided(sh_call call, shmem_team_t team, int start, int stride, int size,
                         int contexts, shmem_team_t *made)
{
    const sh_group *parent = sh_group_of(call, team);
    const sh_meeting meeting = sh_meet(
        call, parent, SH_SPLIT,
        SH_TERMS(sh_signed("start", start), sh_signed("stride", stride), sh_signed("size", size)));
    const int64_t last = start + ((int64_t)size - 1) * stride;
    if (size < 1 || start < 0 || start >= parent->size || last < 0 || last >= parent->size ||
        (!stride && size > 1)) {
        sh_sync(&meeting);
        return -1;
    }
    const bool joins = index_in(start, size > 1 ? stride : 1, size, parent->me) >= 0;
    team_entry *it = hold_place(&meeting, joins);
    if (it && joins)
        *made = found(it, parent, start, stride, size, contexts);
    return it ? 0 : -1;
}

SH_DEFINE(int, shmem_team_split_strided,
          (shmem_team_t parent_team, int start, int stride, int size,
           const shmem_team_config_t *config, long config_mask, shmem_team_t *new_team),
          {
              sh_check_running(call);
              sh_need(call, "new_team", new_team);
              *new_team = SHMEM_TEAM_INVALID;
              if (parent_team == SHMEM_TEAM_INVALID)
                  return -1;
              return split_strided(call, parent_team, start, stride, size,
                                   contexts_asked(call, config, config_mask), new_team);
          })

/* No PE is in two rows, so all rows can have one place; and so can the columns. */
static int split_2d(sh_call call, shmem_team_t team, int width, const int contexts[2],
                    shmem_team_t *row, shmem_team_t *column)
{
    const sh_group *parent = sh_group_of(call, team);
    const sh_meeting meeting =
        sh_meet(call, parent, SH_SPLIT_2D, SH_TERMS(sh_signed("xrange", width)));
    if (width < 1) {
        sh_sync(&meeting);
        return -1;
    }
    team_entry *across = hold_place(&meeting, true);
    team_entry *down = across ? hold_place(&meeting, true) : NULL;
    if (!down) {
        if (across)
            forget(across);
        return -1;
    }
    width = width < parent->size ? width : parent->size;
    const int x = parent->me % width, first = parent->me - x, rest = parent->size - first;
    *row = found(across, parent, first, 1, rest < width ? rest : width, contexts[0]);
    *column = found(down, parent, x, width, (parent->size - x + width - 1) / width, contexts[1]);
    return 0;
}

SH_DEFINE(int, shmem_team_split_2d,
          (shmem_team_t parent_team, int xrange, const shmem_team_config_t *xaxis_config,
           long xaxis_mask, shmem_team_t *xaxis_team, const shmem_team_config_t *yaxis_config,
           long yaxis_mask, shmem_team_t *yaxis_team),
          {
              sh_check_running(call);
              sh_need(call, "xaxis_team", xaxis_team);
              sh_need(call, "yaxis_team", yaxis_team);
              *xaxis_team = *yaxis_team = SHMEM_TEAM_INVALID;
              if (parent_team == SHMEM_TEAM_INVALID)
                  return -1;
              const int contexts[] = {contexts_asked(call, xaxis_config, xaxis_mask),
                                      contexts_asked(call, yaxis_config, yaxis_mask)};
              return split_2d(call, parent_team, xrange, contexts, xaxis_team, yaxis_team);
          })

/* It need not meet: a desk keeps count for each pair of PEs, whichever team has it. */
SH_DEFINE(void, shmem_team_destroy, (shmem_team_t team), {
    if (team == SHMEM_TEAM_INVALID || sh_is_past_the_end())
        return;
    team_entry *it = entry_of(call, team);
    if (it < teams + PREDEFINED)
        sh_die(call, "%s cannot be destroyed",
               it == teams ? "SHMEM_TEAM_WORLD" : "SHMEM_TEAM_SHARED");
    sh_destroy_contexts(call, team);
    forget(it);
})

SH_DEFINE(int, shmem_team_my_pe, (shmem_team_t team),
          return team == SHMEM_TEAM_INVALID ? -1 : sh_group_of(call, team)->me)

SH_DEFINE(int, shmem_team_n_pes, (shmem_team_t team),
          return team == SHMEM_TEAM_INVALID ? -1 : sh_group_of(call, team)->size)

SH_DEFINE(int, shmem_team_get_config,
          (shmem_team_t team, long config_mask, shmem_team_config_t *config), {
              if (team == SHMEM_TEAM_INVALID)
                  return -1;
              const team_entry *it = entry_of(call, team);
              if (config_mask & SHMEM_TEAM_NUM_CONTEXTS) {
                  sh_need(call, "config", config);
                  config->num_contexts = it->config.num_contexts;
              }
              return 0;
          })

static int by_value(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

SH_DEFINE(int, shmem_team_translate_pe, (shmem_team_t src_team, int src_pe, shmem_team_t dest_team),
          {
              if (src_team == SHMEM_TEAM_INVALID || dest_team == SHMEM_TEAM_INVALID)
                  return -1;
              const sh_group *from = sh_group_of(call, src_team),
                             *to = sh_group_of(call, dest_team);
              if (src_pe < 0 || src_pe >= from->size)
                  return -1;
              int at = sh_member(from, src_pe);
              if (to->list) {
                  const int *listed =
                      bsearch(&at, to->list, (size_t)teams[1].group.size, sizeof at, by_value);
                  at = listed ? (int)(listed - to->list) : -1;
              }
              return at < 0 ? -1 : index_in(to->start, to->stride, to->size, at);
          })
