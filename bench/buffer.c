/* What the host can do while kernels run: a round trip through buffers, and its own signals. */
#include "buffer.h"

#include <stdio.h>

#define TURNS 32U

static bool holds(bool condition, const char *otherwise)
{
    if (!condition)
        say("buffer: %s", otherwise);
    return condition;
}

static void report_pair(const rank *self, const char *peer, const char *what, series samples[2])
{
    double median = report_row(self->on->name, "buffer", peer, &samples[0], 0, NULL, 0);
    report_row(self->on->name, "buffer", what, &samples[1], 0, peer, median);
}

#ifdef BENCH_GPU
/* Each turn has other lines. */
#define TURN_BYTES ((size_t)4096 + 128)
#define MOST_POLLS 2000000000U

typedef struct court {
    uint64_t *bare[2];
    weft_buffer *buffers[2];
    weft_buffer_info infos[2];
} court;

/* These send `word`, and return the first answer that is not `old`. */
static uint64_t bare_trip(const court *c, size_t offset, uint64_t word, uint64_t old)
{
    volatile uint64_t *in = c->bare[0] + offset / 8, *out = c->bare[1] + offset / 8;
    uint64_t answer = old;
    *in = word;
    for (uint32_t polls = 0; answer == old && polls < MOST_POLLS; polls++)
        answer = *out;
    return answer;
}

static uint64_t buffer_trip(const court *c, size_t offset, uint64_t word, uint64_t old)
{
    uint64_t answer = old;
    weft_status status = weft_buffer_write(c->buffers[0], offset, &word, sizeof word);
    for (uint32_t polls = 0; !status && answer == old && polls < MOST_POLLS; polls++)
        status = weft_buffer_read(c->buffers[1], offset, &answer, sizeof answer);
    return answer;
}

/* The first batch waits for the kernel to start, and is left out. */
static bool rally(const court *c, bool bare, size_t offset, series *samples)
{
    uint64_t *ends[2], answer = 0, word = offset;
    for (int i = 0; i < 2; i++)
        ends[i] = (bare ? c->bare[i] : (uint64_t *)c->infos[i].gpu) + offset / 8;
    if (bare)
        *ends[0] = *ends[1] = 0;
    if (!echo_start(ends[0], ends[1], (SAMPLES + 1) * BATCH))
        return false;
    double stamps[SAMPLES + 1];
    bool echoed = true;
    for (int sample = 0; sample <= SAMPLES && echoed; sample++) {
        for (int round = 0; round < BATCH && echoed; round++) {
            word += 0x9e3779b97f4a7c15;
            answer = (bare ? bare_trip : buffer_trip)(c, offset, word, answer);
            echoed = answer == ~word;
        }
        stamps[sample] = seconds_now();
    }
    for (int sample = 0; sample < SAMPLES && echoed; sample++)
        series_add(samples, (stamps[sample + 1] - stamps[sample]) * 1e6 / BATCH);
    return echo_finish() && holds(echoed, "the answer is wrong");
}

/* With GDRCopy, each side polls its own memory. */
static bool round_trips(const rank *self)
{
    const weft_buffer_options wanted[2] = {{0}, {.gdrcopy = WEFT_NEED_DECLINED}};
    court c = {0};
    series samples[2] = {{0}};
    bool passed = true;
    for (int i = 0; i < 2 && passed; i++) {
        c.bare[i] = bare_alloc(TURNS * TURN_BYTES);
        passed = c.bare[i] &&
                 fine(weft_buffer_alloc(TURNS * TURN_BYTES, &wanted[i], &c.buffers[i])) &&
                 fine(weft_buffer_query(c.buffers[i], &c.infos[i]));
    }
    for (size_t turn = 0; turn < TURNS && passed; turn++)
        passed = rally(&c, true, turn * TURN_BYTES, &samples[0]) &&
                 rally(&c, false, turn * TURN_BYTES, &samples[1]);
    char what[48];
    snprintf(what, sizeof what, "round trip, %s", weft_mapping_name(c.infos[0].mapping));
    report_pair(self, "bare round trip, pinned host", what, samples);
    for (int i = 0; i < 2; i++) {
        bare_free(c.bare[i]);
        weft_buffer_free(c.buffers[i]);
    }
    return passed;
}
#endif

/* Sets the signal BATCH times, then reads it as often: through operations, or `directly`. */
static bool set_and_read(weft_channels *channels, weft_channel ch, bool directly, uint64_t *value,
                         series *writes, series *reads)
{
    weft_status status = WEFT_OK;
    bool same = true;
    double start = seconds_now();
    for (int i = 0; i < BATCH && !status; i++) {
        ++*value;
        status = directly ? weft_channels_write_signal(channels, 0, 0, *value)
                          : weft_host_notify(weft_now(), ch, 0, weft_signal_set(0, *value), 0);
    }
    double middle = seconds_now();
    for (int i = 0; i < BATCH && !status; i++) {
        uint64_t seen = 0;
        status = directly ? weft_channels_read_signal(channels, 0, 0, &seen)
                          : weft_host_wait(weft_now(), ch, 0, 0, WEFT_GE, 0, &seen, 0);
        same &= seen == *value;
    }
    double end = seconds_now();
    series_add(writes, (middle - start) * 1e6 / BATCH);
    series_add(reads, (end - middle) * 1e6 / BATCH);
    return fine(status) && holds(same, "the signal is wrong");
}

static bool signals(const rank *self)
{
    weft_channels *channels;
    weft_channel ch;
    series writes[2] = {{0}}, reads[2] = {{0}};
    uint64_t value = 0;
    bool passed = fine(weft_channels_create(self->team, NULL, &channels)) &&
                  fine(weft_channels_get(channels, 0, WEFT_SIDE_DEFAULT, &ch));
    for (int i = 0; i < 2 * SAMPLES && passed; i++)
        passed = set_and_read(channels, ch, i % 2, &value, &writes[i % 2], &reads[i % 2]);
    report_pair(self, "weft_host_notify", "weft_channels_write_signal", writes);
    report_pair(self, "weft_host_wait", "weft_channels_read_signal", reads);
    weft_channels_free(channels);
    return passed;
}

bool measure_buffer(const rank *self)
{
#ifdef BENCH_GPU
    if (self->on != &cpu_device && !round_trips(self))
        return false;
#endif
    return signals(self);
}
