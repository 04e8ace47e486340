/* Each call of the driver, GDRCopy and libc fails in turn. The outcome is an error with a message,
 * or something that works, and nothing leaks. */
#include "buffer_bed.h"

#include <string.h>

enum {
    DRIVER = CALLS,
    GDRCOPY,
    SOURCES
};

static int source, nth;
static bool sprang;

static void arm(void)
{
    if (source == DRIVER)
        fake_arm((fake_fault){.nth = nth});
    else if (source == GDRCOPY)
        gdr->fail_nth = nth;
    else
        trap_set((wrapped_call)source, nth, false);
}

/* Returns whether the call passed. It may fail only for the fault, and then must say so. */
static bool disarm(weft_status status, const char *call)
{
    sprang = source == DRIVER    ? fake_disarm() != NULL
             : source == GDRCOPY ? gdr->fail_nth == 0
                                 : trap_clear();
    gdr->fail_nth = 0;
    if (!sprang)
        CHECK_OK(status);
    CHECK(status == WEFT_OK || strstr(weft_last_error(), call));
    return status == WEFT_OK;
}

static void fail_each(void (*attempt)(void))
{
    int faults = 0;
    for (source = 0; source < SOURCES; source++)
        for (nth = 1, sprang = true; sprang; nth++) {
            attempt();
            faults += sprang;
            check_nothing_alive(text("fault %d of source %d ", nth, source));
        }
    CHECK(faults >= 3);
}

static size_t bytes;
static weft_need need;

static void allocate(void)
{
    weft_buffer *buffer;
    arm();
    if (!disarm(weft_buffer_alloc(
                    bytes, &(weft_buffer_options){.gpu = WEFT_GPU(0), .gdrcopy = need}, &buffer),
                "buffer_alloc: ")) {
        /* GDRCopy is only preferred, so its failures are not the caller's. */
        CHECK(!buffer && (source != GDRCOPY || need == WEFT_NEED_REQUIRED));
        return;
    }
    weft_buffer_info info = info_of(buffer);
    bool pinned = info.mapping == WEFT_MAPPING_PINNED;
    CHECK_EQ(pinned, *info.no_gdrcopy != 0);
    CHECK(!pinned || (need != WEFT_NEED_REQUIRED && (sprang || current.gdr.no_device)));
    CHECK_OK(weft_buffer_write(buffer, bytes - 1, "x", 1));
    CHECK_EQ(((char *)info.gpu)[bytes - 1], 'x');
    weft_buffer_free(buffer);
}

IN(allocating, {.minor = 3}, MAPPED, DMA_BUF, NO_DEVICE)
{
    for (bytes = 100; bytes < 1000000; bytes *= 3000) {
        need = WEFT_NEED_DEFAULT;
        fail_each(allocate);
        need = WEFT_NEED_REQUIRED;
        if (!current.gdr.no_device)
            fail_each(allocate);
    }
}

static void map_and_copy(void)
{
    static char data[1000];
    uint64_t memory;
    weft_buffer *buffer;
    CHECK_CU(cuMemAlloc(&memory, sizeof data));
    arm();
    weft_status status = weft_buffer_map((void *)memory, sizeof data, NULL, &buffer);
    if (status == WEFT_OK)
        status = weft_buffer_write(buffer, 0, data, sizeof data);
    if (status == WEFT_OK)
        status = weft_buffer_read(buffer, 0, data, sizeof data);
    disarm(status, "buffer_");
    if (buffer)
        check_both_ways(buffer);
    weft_buffer_free(buffer);
    CHECK_CU(cuMemFree(memory));
}

IN(mapping_and_copying, {.minor = 0}, MAPPED, DMA_BUF)
{
    fail_each(map_and_copy);
}

static void query(void)
{
    weft_gdrcopy_info versions = {0};
    arm();
    bool passed = disarm(weft_gdrcopy_query(&versions), "gdrcopy_query: ");
    CHECK_EQ(passed, !sprang);
}

IN(asking_for_versions, MAPPED)
{
    fail_each(query);
}

static void use_a_signal(void)
{
    weft_team *team;
    weft_window *window;
    uint64_t value = 0;
    CHECK_OK(weft_team_join_key("faults", 0, 1, NULL, &team));
    CHECK_OK(weft_window_alloc(team, 8, NULL, &window));
    arm();
    weft_status status = weft_window_write_signal(window, 8, 41);
    if (status == WEFT_OK)
        status = weft_window_read_signal(window, 8, &value);
    CHECK(disarm(status, "_signal: ") ? value == 41 : source != GDRCOPY);
    CHECK_OK(weft_window_write_signal(window, 8, 42));
    CHECK_OK(weft_window_read_signal(window, 8, &value));
    CHECK_EQ(value, 42);
    weft_team_leave(team);
}

IN(reading_and_writing_a_signal, MAPPED, NO_DEVICE)
{
    fail_each(use_a_signal);
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {CASE(allocating), CASE(mapping_and_copying),
                                      CASE(asking_for_versions),
                                      CASE(reading_and_writing_a_signal)};
    return test_main(argc, argv, cases, COUNT(cases));
}
