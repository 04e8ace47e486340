/* What a clerk hears from another host, and the file that it makes of that. */
#include "trace/relay.c" /* NOLINT(bugprone-suspicious-include): its messages are its own. */
#include "fuzz.h"
#include "trace/timeline.h"

#include <unistd.h>

#define RANKS 3
#define CAPACITY 32

static wf_cover compose_cover(fuzz_input *input)
{
    uint8_t which = fuzz_byte(input), times = fuzz_byte(input);
    wf_cover cover = {.id = which % (2 * RANKS) + 1U,
                      .edition = times,
                      .alive = 1000 * (uint64_t)times,
                      .rank = which % RANKS,
                      .size = RANKS,
                      .on_gpu = which / RANKS % 2,
                      .fate = which / 64,
                      .capacity = CAPACITY,
                      .drift = {times % 3, {{0, times, times}, {1000, which, which}}}};
    fuzz_spoil(input, &cover, sizeof cover);
    return cover;
}

/* Few words and small values, so that waits meet signals. */
static wf_event compose_event(fuzz_input *input, uint64_t number)
{
    uint64_t op = fuzz_byte(input), how = fuzz_byte(input), time = fuzz_byte(input);
    uint64_t value = fuzz_byte(input);
    wf_event event = {{number, 100 * time, 100 * time + how,
                       wf_what((weft_op)(op % 32), (uint32_t)op / 32, 0, (int)(time % RANKS)),
                       value / 128, how << 10 & 0xfc00, 0, 1, 8, value % 8, value / 8 % 8}};
    fuzz_spoil(input, &event, sizeof event);
    wf_store_event((uint64_t)&event, &event);
    return event;
}

static void deliver(caller *from, topic about, size_t at, const void *bytes, size_t count)
{
    message got = {.about = about, .at = (uint32_t)at};
    memcpy(got.words, bytes, count < PIECE ? count : PIECE);
    take(from, &got);
}

static void hear_book(fuzz_input *input, caller *from)
{
    wf_cover cover = compose_cover(input);
    for (size_t at = 0; at < sizeof cover; at += PIECE)
        deliver(from, COVER, at, (char *)&cover + at, sizeof cover - at);
    for (uint64_t number = 1, count = fuzz_byte(input) % 40; number <= count; number++) {
        wf_event event = compose_event(input, number);
        deliver(from, number % 8 ? EVENTS : PAGES, offsetof(wf_pages, open), &event, sizeof event);
    }
    message stray = {.about = PAGES};
    fuzz_spoil(input, &stray, sizeof stray);
    take(from, &stray);
    deliver(from, BOOK, 0, &cover, 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count)
{
    fuzz_input input = {bytes, count};
    char path[32];
    snprintf(path, sizeof path, "/fuzzer %d", getpid());
    REQUIRE(wf_binder_open(path, WF_SECOND) == WEFT_OK);
    caller from = {.wire = wf_no_wire(), .host = wf_member_of.binder->colleague, .book = -1};
    for (int books = 0; input.left && books < 2 * RANKS; books++)
        hear_book(&input, &from);
    FILE *file = fopen("/dev/null", "we");
    REQUIRE(file && wf_timeline_write(file) == 0 && fclose(file) == 0);
    wf_wire_close(&from.wire);
    wf_binder_disown();
    return 0;
}
