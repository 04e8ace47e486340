/* The benchmarks. A peer takes turns with what it is compared to, on the same memory. */
#include "bench.h"

#include <stdio.h>

/* Latency depends on which cache slice a word falls in, so each turn uses other words. */
#define TURNS 32U
#define TURN_BYTES ((uint64_t)68 << 10)
#define MOST_VARIANTS 8
#define MOST_SECONDS 5

typedef struct variant {
    const char *what;
    loop which;
    int blocks, threads;
} variant;

typedef struct bed {
    const rank *self;
    weft_channels *channels;
    weft_window *window;
    job work;
    bool networked;
    double start;
    series samples[MOST_VARIANTS];
} bed;

static bool find_network(bed *b)
{
    double unmapped = 0;
    for (int i = 0; i < weft_team_size(b->self->team); i++)
        unmapped += !weft_window_pointer(b->window, i);
    bool agreed = take_highest(b->self->team, &unmapped);
    b->networked = unmapped > 0;
    return agreed;
}

/* The peers need other ranks' pointers. */
static bool can_run(const bed *b, variant v)
{
    return !b->networked || (v.which != LOOP_COPY && v.which != LOOP_bare_ordered &&
                             v.which != LOOP_bare_unordered && v.which != LOOP_bare_put);
}

/* On a slow route, a benchmark makes do with fewer turns. */
static bool has_time(const bed *b)
{
    double seconds = seconds_now() - b->start;
    return take_highest(b->self->team, &seconds) && seconds < MOST_SECONDS;
}

static bool make_bed(bed *b, const rank *self, const char *what, size_t bytes)
{
    announce_case(self, what);
    weft_channels_options needs = {.channels = TURNS, .signals = 64};
    *b = (bed){.self = self,
               .start = seconds_now(),
               .work = {.out = self->out, .stamps = bytes, .sender = !weft_team_rank(self->team)}};
    return fine(weft_channels_create(self->team, &needs, &b->channels)) &&
           fine(weft_window_alloc(self->team, bytes + sizeof(outcome), NULL, &b->window)) &&
           fine(weft_channels_get(b->channels, 0, WEFT_SIDE_DEFAULT, &b->work.ch)) &&
           fine(weft_window_view(b->window, WEFT_SIDE_DEFAULT, &b->work.window)) && find_network(b);
}

/* Runs a loop on this rank. */
static bool run(const bed *b, variant v, double *seconds)
{
    const rank *self = b->self;
    char *mine = weft_window_pointer(b->window, weft_team_rank(self->team));
    char *last = weft_window_pointer(b->window, weft_team_size(self->team) - 1);
    self->out->wrong = 0;
    *seconds = self->on->run(v.which, b->work, v.blocks, v.threads, last ? last + b->work.to : NULL,
                             mine + b->work.from);
    if (*seconds < 0 || !fine(weft_team_status(self->team, NULL)))
        return false;
    if (self->out->wrong)
        say("%s: the data is wrong", v.what);
    return !self->out->wrong;
}

/* Runs it if this rank `takes_part`; then all meet. */
static bool step(const bed *b, variant v, bool takes_part)
{
    double seconds;
    return (!takes_part || run(b, v, &seconds)) && fine(weft_team_meet(b->self->team));
}

/* The first variant, if it ran, is the peer of the others. */
static bool report(bed *b, const char *name, const variant *variants, int count, uint64_t bytes)
{
    double peer = 0;
    for (int i = 0; i < count; i++) {
        double median = report_row(b->self->on->name, name, variants[i].what, &b->samples[i], bytes,
                                   peer > 0 ? variants[0].what : NULL, peer);
        peer = i ? peer : median;
    }
    weft_window_free(b->window);
    weft_channels_free(b->channels);
    return fine(weft_team_meet(b->self->team));
}

/* `hops` is how many of the thing measured make one round. */
static void add_stamps(bed *b, int index, int hops)
{
    const uint64_t *stamps = b->self->out->stamps;
    for (int sample = 0; sample < SAMPLES && weft_team_rank(b->self->team) == 0; sample++)
        series_add(&b->samples[index],
                   (double)(stamps[sample + 1] - stamps[sample]) / (1e3 * BATCH * hops));
}

static bool latencies(const rank *self, const char *name, const variant *variants, int count,
                      int hops)
{
    bed b;
    if (!make_bed(&b, self, variants[count - 1].what, TURNS * TURN_BYTES))
        return false;
    b.work.bytes = 8;
    for (uint32_t turn = 0; turn < TURNS && (!turn || has_time(&b)); turn++)
        for (int i = 0; i < count; i++) {
            if (!can_run(&b, variants[i]))
                continue;
            bool puts = variants[i].which == LOOP_signal_add ||
                        variants[i].which == LOOP_signal_set || variants[i].which == LOOP_bare_put;
            b.work.from = turn * TURN_BYTES;
            b.work.to = b.work.from + 4096;
            b.work.seed += 2;
            if (!fine(weft_channels_get(b.channels, turn, WEFT_SIDE_DEFAULT, &b.work.ch)) ||
                !step(&b, (variant){"fill", LOOP_fill, 1, 1}, puts) || !step(&b, variants[i], true))
                return false;
            add_stamps(&b, i, hops);
            if (!step(&b, (variant){variants[i].what, LOOP_check, 1, 1}, puts))
                return false;
        }
    return report(&b, name, variants, count, 0);
}

bool measure_signal(const rank *self)
{
    const variant variants[] = {{"bare flag, release and acquire", LOOP_bare_ordered, 1, 1},
                                {"bare 8 B copy, then that flag", LOOP_bare_put, 1, 1},
                                {"8 B put + set signal, one way", LOOP_signal_set, 1, 1},
                                {"8 B put + add signal, one way", LOOP_signal_add, 1, 1}};
    return latencies(self, "signal", variants, 4, 2);
}

bool measure_packet(const rank *self)
{
    const variant variants[] = {{"bare flag, no fence", LOOP_bare_unordered, 1, 1},
                                {"4 B packet, one way", LOOP_packet, 1, 1}};
    return latencies(self, "packet", variants, 2, 2);
}

bool measure_barrier(const rank *self)
{
    char what[32];
    snprintf(what, sizeof what, "%d ranks", weft_team_size(self->team));
    return latencies(self, "barrier", &(variant){what, LOOP_barrier, 1, 32}, 1, 1);
}

/* Rank 0 runs a loop several times; then all meet. */
static bool repeat(bed *b, variant v, int index, int repeats)
{
    /* The first few bring the memory back from the rank that checked it. */
    for (int i = -repeats / 8 - 1; weft_team_rank(b->self->team) == 0 && i < repeats; i++) {
        double seconds;
        if (!run(b, v, &seconds))
            return false;
        if (i >= 0 && v.which >= LOOP_put)
            series_add(&b->samples[index], seconds * 1e6);
        else if (i >= 0)
            add_stamps(b, index, 1);
    }
    return fine(weft_team_meet(b->self->team));
}

/* Rank 0 sends to rank 1, or `to_all`. */
static bool rates(const rank *self, const variant *variants, int count, uint64_t bytes, int repeats,
                  bool to_all)
{
    bed b;
    if (!make_bed(&b, self, variants[count - 1].what, 2 * bytes))
        return false;
    bool sends = weft_team_rank(self->team) == 0;
    b.work.to = b.work.bytes = bytes;
    b.work.sender = 0;
    for (int turn = 0; turn < 8 && (!turn || has_time(&b)); turn++)
        for (int i = 0; i < count; i++) {
            if (!can_run(&b, variants[i]))
                continue;
            b.work.seed += 2;
            if (!step(&b, (variant){"fill", LOOP_fill, 256, 256}, sends) ||
                !repeat(&b, variants[i], i, repeats) ||
                !step(&b, (variant){variants[i].what, LOOP_check, 256, 256}, to_all || !sends))
                return false;
        }
    return report(&b, to_all ? "multicast" : "put", variants, count,
                  to_all ? bytes * (uint64_t)weft_team_size(self->team) : bytes);
}

bool measure_put(const rank *self)
{
    weft_team_peer peer = {0};
    if (!fine(weft_team_query_peer(self->team, 0, &peer)))
        return false;
    const variant on_cpu[] = {{"1 MiB memcpy", LOOP_COPY, 1, 1}, {"1 MiB put", LOOP_put, 1, 1}};
    const variant on_gpu[] = {{"256 MiB cudaMemcpy", LOOP_COPY, 1, 1},
                              {"256 MiB put, 1 x 256 threads", LOOP_put, 1, 256},
                              {"256 MiB put, 16 x 256 threads", LOOP_put, 16, 256},
                              {"256 MiB put, 128 x 1024 threads", LOOP_put, 128, 1024},
                              {"256 MiB put, 4096 x 256 threads", LOOP_put, 4096, 256}};
    return peer.gpu < 0 ? rates(self, on_cpu, 2, 1 << 20, 128, false)
                        : rates(self, on_gpu, 5, 1 << 28, 4, false);
}

/* The peer is a copy that reads and writes as many bytes as a sum reads. */
static bool sums(const rank *self, const variant *variants, int count, uint64_t bytes)
{
    bed b;
    uint64_t read = bytes * (uint64_t)weft_team_size(self->team);
    if (!make_bed(&b, self, variants[count - 1].what, read / 2))
        return false;
    for (int turn = 0; turn < 4 && (!turn || has_time(&b)); turn++)
        for (int i = 0; i < count; i++) {
            if (!can_run(&b, variants[i]))
                continue;
            bool copies = variants[i].which == LOOP_COPY;
            b.work.bytes = copies ? read / 2 : bytes;
            b.work.to = copies ? 0 : bytes;
            b.work.halves = variants[i].which == LOOP_sum_bf16;
            b.work.seed++;
            if (!step(&b, (variant){"fill", LOOP_fill_terms, 256, 256}, !copies) ||
                !repeat(&b, variants[i], i, 8) ||
                !step(&b, (variant){variants[i].what, LOOP_check_sums, 256, 256},
                      !copies && weft_team_rank(self->team) == 0))
                return false;
        }
    return report(&b, "multicast", variants, count, read);
}

bool measure_multicast(const rank *self)
{
    const variant tiny[] = {{"8 puts of 16 B, by a thread", LOOP_thread_puts, 1, 1},
                            {"store of 16 B, by a thread", LOOP_thread_store, 1, 1}};
    const variant small[] = {{"8 puts of 4 KiB, 1 x 256 threads", LOOP_block_puts, 1, 256},
                             {"store of 4 KiB, 1 x 256 threads", LOOP_block_store, 1, 256}};
    const variant narrow[] = {{"8 puts of 64 MiB, 16 x 256 threads", LOOP_grid_puts, 16, 256},
                              {"store of 64 MiB, 16 x 256 threads", LOOP_grid_store, 16, 256}};
    const variant wide[] = {{"8 puts of 64 MiB, 2048 x 256 threads", LOOP_grid_puts, 2048, 256},
                            {"store of 64 MiB, 2048 x 256 threads", LOOP_grid_store, 2048, 256}};
    const variant gpu_sums[] = {{"256 MiB cudaMemcpy", LOOP_COPY, 1, 1},
                                {"f32 sum of 64 MiB, 512 x 256", LOOP_sum_f32, 512, 256},
                                {"bf16 sum of 64 MiB, 512 x 256", LOOP_sum_bf16, 512, 256},
                                {"f32 sum of 64 MiB, 4096 x 256", LOOP_sum_f32, 4096, 256},
                                {"bf16 sum of 64 MiB, 4096 x 256", LOOP_sum_bf16, 4096, 256},
                                {"f32 sum of 64 MiB, 128 x 1024", LOOP_sum_f32, 128, 1024},
                                {"bf16 sum of 64 MiB, 128 x 1024", LOOP_sum_bf16, 128, 1024},
                                {"f32 sum of 64 MiB, 16 B a call", LOOP_sum_by_threads, 4096, 256}};
    const variant cpu_stores[] = {{"8 puts of 1 MiB", LOOP_grid_puts, 1, 1},
                                  {"store of 1 MiB", LOOP_grid_store, 1, 1}};
    const variant cpu_sums[] = {{"4 MiB memcpy", LOOP_COPY, 1, 1},
                                {"f32 sum of 1 MiB", LOOP_sum_f32, 1, 1},
                                {"bf16 sum of 1 MiB", LOOP_sum_bf16, 1, 1}};
    if (!rates(self, tiny, 2, 16, 1, true) || !rates(self, small, 2, 4096, 1, true))
        return false;
    if (self->on == &cpu_device)
        return rates(self, cpu_stores, 2, 1 << 20, 8, true) && sums(self, cpu_sums, 3, 1 << 20);
    return rates(self, narrow, 2, 1 << 26, 2, true) && rates(self, wide, 2, 1 << 26, 4, true) &&
           sums(self, gpu_sums, 8, 1 << 26);
}
