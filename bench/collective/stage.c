#include "stage.h"

#include <stdio.h>

#define BUFFER_ALIGNMENT 4096U

bool stage_open(stage *s, const rank *self, uint32_t default_replays)
{
    *s = (stage){.self = self,
                 .chosen = self->chosen,
                 .run = self->on->runner,
                 .me = (uint32_t)weft_team_rank(self->team),
                 .ranks = (uint32_t)weft_team_size(self->team)};
    if (s->run->replay)
        s->replays = s->chosen->replays == NOT_GIVEN ? default_replays : s->chosen->replays;
    self->out->wrong = 0;
    /* Threads that first use their streams at once can end up on one hardware queue. */
    uint32_t turns = (uint32_t)self->ranks_here;
    for (uint32_t turn = 0; turn < turns; turn++)
        if ((s->me % turns == turn && !s->run->open(&s->when)) || !fine(weft_team_meet(self->team)))
            return false;
    return true;
}

static uint64_t room_for(buffer b)
{
    return (b.bytes / BUFFER_ALIGNMENT + 1) * BUFFER_ALIGNMENT;
}

bool stage_allocate(stage *s, const buffer *buffers, size_t count)
{
    uint64_t total = 0;
    char *next = NULL;
    for (size_t i = 0; i < count; i++)
        total += room_for(buffers[i]);
    if (s->chosen->buffers == PLAIN)
        next = s->plain = s->run->allocate(total);
    else if (fine(weft_window_alloc(s->self->team, total,
                                    &(weft_window_options){.multicast = WEFT_NEED_PREFERRED},
                                    &s->window)))
        next = weft_window_pointer(s->window, (int)s->me);
    if (!next)
        return false;
    for (size_t i = 0; i < count; next += room_for(buffers[i++]))
        *buffers[i].at = next;
    return fine(weft_team_meet(s->self->team));
}

bool stage_create_set(stage *s)
{
    weft_collectives_options wanted = {.struct_size = sizeof wanted,
                                       .strands = s->chosen->strands,
                                       .chunk_bytes = s->chosen->chunk};
    return fine(weft_collectives_create(s->self->team, &wanted, &s->set));
}

bool stage_count_wrong(stage *s, uint64_t *wrong)
{
    uint64_t all[WEFT_MAX_RANKS], *mine = &s->self->out->wrong;
    if (!s->run->finish(s->when) || !fine(weft_team_status(s->self->team, NULL)) ||
        !fine(weft_team_all_gather(s->self->team, mine, all, sizeof *mine)))
        return false;
    *mine = 0;
    for (uint32_t i = 0; i < s->ranks; i++) {
        *wrong += all[i];
        s->ever_wrong += all[i];
    }
    return true;
}

bool stage_close(stage *s, bool passed)
{
    /* Freeing waits for the other threads' kernels, so they must have ended, or be made to. */
    passed = passed && s->run->finish(s->when) && fine(weft_team_meet(s->self->team));
    if (!passed) {
        weft_team_abort(s->self->team, "a benchmark failed");
        s->run->finish(s->when);
    }
    weft_collectives_free(s->set);
    weft_window_free(s->window);
    if (s->plain)
        s->run->release(s->plain);
    s->run->close(s->when);
    passed = passed && fine(weft_team_meet(s->self->team));
    if (s->ever_wrong && s->me == 0)
        say("%s: %llu elements are wrong", s->self->benchmark, (unsigned long long)s->ever_wrong);
    return passed && s->rows && !s->ever_wrong;
}

static pattern pattern_of(const stage *s, uint32_t seed, weft_type type, int op)
{
    return (pattern){seed, s->ranks, type, (uint32_t)weft_type_size(type), op};
}

pattern stage_new_inputs(stage *s, weft_type type, int op)
{
    return pattern_of(s, ++s->seed, type, op);
}

bool stage_perform(const stage *s, chore work)
{
    work.wrong = &s->self->out->wrong;
    return s->run->perform(s->when, work);
}

bool stage_spoil(stage *s, void *at, uint64_t count, weft_type type)
{
    return stage_perform(s, (chore){FILL, pattern_of(s, 0, type, MOVED), at, .count = count});
}

size_t stage_variants(const stage *s)
{
    return s->chosen->algorithms.count * s->chosen->caps.count;
}

bool stage_plan(stage *s, size_t variant, weft_collective kind, uint64_t count, weft_type type,
                weft_flags *flags, weft_plan *plan)
{
    const options *o = s->chosen;
    uint32_t algorithm = o->algorithms.values[variant / o->caps.count];
    weft_reduction op = kind == WEFT_ALL_REDUCE_NORM ? WEFT_SUM : (weft_reduction)o->reduction;
    *flags = weft_using((weft_algorithm)algorithm) |
             weft_blocks(o->caps.values[variant % o->caps.count]) |
             (o->any_order ? WEFT_ANY_ORDER : 0);
    *plan = (weft_plan){.struct_size = sizeof *plan};
    if (!weft_collectives_plan(s->set, kind, count, o->hidden ? o->hidden : NORM_HIDDEN, type, op,
                               *flags, plan))
        return true;
    if (s->me == 0 && !(s->left_out >> algorithm & 1))
        say("leaving out %s by %s: %s", s->self->benchmark, algorithm_names[algorithm],
            weft_last_error());
    s->left_out |= 1U << algorithm;
    return false;
}

bool stage_report(stage *s, const char *details, const weft_channels *channels,
                  const table_cell *cells, size_t count)
{
    weft_paths paths = {.struct_size = sizeof paths};
    if (!fine(weft_channels_paths(channels, &paths)))
        return false;
    s->rows++;
    if (s->me != 0)
        return true;
    const char *route = route_names[!*paths.no_direct ? ROUTE_DIRECT
                                    : *paths.nic      ? ROUTE_MLX5
                                                      : ROUTE_PROXY];
    const char *buffers = buffer_names[s->chosen->buffers];
    sentence title;
    snprintf(title.text, sizeof title.text, "# %s %s: %u rank%s, %s%s%s, %s buffers%s%s",
             s->self->on->name, s->self->benchmark, s->ranks, s->ranks > 1 ? "s" : "", route,
             *paths.network ? " over " : "", paths.network, buffers,
             s->replays ? ", from graphs" : "", details);
    const table_cell setting[] = {
        word_cell("on", s->self->on->name),  word_cell("name", s->self->benchmark),
        count_cell("ranks", NULL, s->ranks), word_cell("route", route),
        word_cell("buffers", buffers),       count_cell("replays", NULL, s->replays)};
    report_cells(title, setting, COUNT(setting), cells, count);
    return true;
}
