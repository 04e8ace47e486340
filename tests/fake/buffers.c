/* Buffers that Weft allocates, on every version and backend of GDRCopy, and without it. */
#include "buffer_bed.h"
#include "memory/mapping.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void check_zero(const weft_buffer *buffer)
{
    weft_buffer_info info = info_of(buffer);
    for (size_t i = 0; i < info.bytes; i++)
        CHECK_EQ(((const char *)info.gpu)[i], 0);
}

static void maps_gpu_memory(void)
{
    void *library = dlopen("libgdrapi.so.2", RTLD_LAZY | RTLD_NOLOAD);
    CHECK_EQ(dlsym(library, "gdr_get_info_v2") != NULL, current.minor >= 4);
    CHECK_EQ(dlsym(library, "gdr_get_attribute") != NULL, current.minor >= 5);
    /* Before 2.4, the library knows only whether a mapping is write-combined. */
    weft_mapping kind = (weft_mapping)(current.gdr.kind + 1);
    if (current.minor < 4 && kind == WEFT_MAPPING_DEVICE)
        kind = WEFT_MAPPING_CACHED;
    weft_gdrcopy_info versions = {0};
    CHECK_OK(weft_gdrcopy_query(&versions));
    CHECK(versions.library_major == 2 && versions.library_minor == current.minor);
    CHECK_EQ(versions.driver_major, current.gdr.dma_buf ? 0 : 2);
    CHECK_EQ(versions.driver_minor, current.gdr.dma_buf ? 0 : current.minor - current.minor / 6);
    for (size_t bytes = 1; bytes < 1000000; bytes = bytes * 97 + 3) {
        weft_buffer *buffer = buffer_of(bytes, WEFT_NEED_DEFAULT);
        weft_buffer_info info = info_of(buffer);
        fake_range range = fake_describe((uint64_t)info.gpu);
        CHECK_EQ(info.mapping, kind);
        CHECK(info.bytes == bytes && info.cpu != info.gpu && !*info.no_gdrcopy);
        CHECK_EQ(info.page_bytes, current.gdr.dma_buf ? (size_t)getpagesize() : PAGE);
        CHECK_EQ(info.mapped_bytes, gdr->pinned_bytes);
        CHECK(range.kind == FAKE_MALLOC && range.pointer_syncs && !range.context_syncs);
        check_both_ways(buffer);
        weft_buffer_free(buffer);
    }
    CHECK_EQ(gdr->copies > 0, kind == WEFT_MAPPING_WRITE_COMBINED);
}

static void every_version_and_kind_of_mapping_works(void)
{
    for (int minor = 0; minor <= FAKE_GDR_NEWEST; minor++)
        for (int kind = FAKE_GDR_WRITE_COMBINED; kind <= FAKE_GDR_DEVICE; kind++)
            run_in((setting){.minor = minor, .gdr.kind = (fake_gdr_kind)kind}, maps_gpu_memory);
}

static void the_dma_buf_backend_works(void)
{
    run_in((setting)DMA_BUF, maps_gpu_memory);
}

IN(the_module_gives_its_version_though_stdin_is_closed, MAPPED)
{
    int kept = dup(0);
    weft_gdrcopy_info versions = {0};
    close(0);
    CHECK_OK(weft_gdrcopy_query(&versions));
    CHECK_EQ(versions.driver_major, 2);
    CHECK(kept < 0 || (dup2(kept, 0) == 0 && close(kept) == 0));
}

static void check_fallback(const char *reason)
{
    weft_buffer *first = buffer_of(100, WEFT_NEED_DEFAULT), *refused = first;
    int opens = gdr->opens;
    weft_buffer *second = buffer_of(1 << 20, WEFT_NEED_PREFERRED);
    CHECK_EQ(gdr->opens, opens);
    CHECK_FAILS(
        weft_buffer_alloc(8, &(weft_buffer_options){.gdrcopy = WEFT_NEED_REQUIRED}, &refused),
        WEFT_UNSUPPORTED, reason);
    CHECK(!refused);
    for (int i = 0; i < 2; i++) {
        weft_buffer *buffer = i ? second : first;
        weft_buffer_info info = info_of(buffer);
        CHECK(info.mapping == WEFT_MAPPING_PINNED && strstr(info.no_gdrcopy, reason));
        CHECK(info.cpu == info.gpu && fake_describe((uint64_t)info.gpu).kind == FAKE_HOST);
        check_zero(buffer);
        check_both_ways(buffer);
        weft_buffer_free(buffer);
    }
}

IN(without_the_library_a_buffer_is_pinned_and_says_why, {.minor = NOT_INSTALLED})
{
    weft_gdrcopy_info versions = {.library_major = 9};
    CHECK_FAILS(weft_gdrcopy_query(&versions), WEFT_UNSUPPORTED, "GDRCopy is not installed");
    CHECK_EQ(versions.library_major, 0);
    check_fallback("libgdrapi.so.2");
}

IN(without_the_device_a_buffer_is_pinned_and_says_why, NO_DEVICE, {.minor = 5, .gdr.dma_buf = true})
{
    weft_gdrcopy_info versions = {0};
    CHECK_FAILS(weft_gdrcopy_query(&versions), WEFT_UNSUPPORTED, "cannot open /dev/gdrdrv: ");
    CHECK_EQ(versions.library_minor, current.minor);
    check_fallback("cannot open /dev/gdrdrv: ");
}

IN(a_mapping_that_carries_nothing_fails_its_trial, {.minor = 4, .gdr.deaf = true})
{
    check_fallback("the CPU's writes do not arrive");
}

IN(a_gpu_that_cannot_be_pinned_falls_back, {.minor = 3, .gdr.fail_call = "gdr_pin_buffer"})
{
    check_fallback("must support GPUDirect RDMA");
}

IN(gdrcopy_can_be_turned_off_or_declined, MAPPED)
{
    weft_buffer *buffer = buffer_of(8, WEFT_NEED_DECLINED);
    CHECK(info_of(buffer).mapping == WEFT_MAPPING_PINNED);
    CHECK(strstr(info_of(buffer).no_gdrcopy, "decline"));
    weft_buffer_free(buffer);
    setenv("WEFT_DISABLE", "gdrcopy", 1);
    check_fallback("WEFT_DISABLE");
    CHECK_EQ(gdr->opens, 0);
    setenv("WEFT_DISABLE", "gdr", 1);
    CHECK_FAILS(weft_buffer_alloc(8, NULL, &buffer), WEFT_INVALID, "WEFT_DISABLE=gdr");
}

IN(what_does_not_fit_the_bar_falls_back_alone, {.minor = 5, .gdr.bar_bytes = 5 << 20})
{
    weft_buffer *large = buffer_of(6 << 20, WEFT_NEED_DEFAULT);
    weft_buffer *small = buffer_of(8, WEFT_NEED_DEFAULT), *refused;
    CHECK(strstr(info_of(large).no_gdrcopy, "BAR1"));
    CHECK_EQ(info_of(small).mapping, WEFT_MAPPING_WRITE_COMBINED);
    CHECK_FAILS(
        weft_buffer_alloc(4 << 20, &(weft_buffer_options){.gdrcopy = WEFT_NEED_REQUIRED}, &refused),
        WEFT_NO_MEMORY, "BAR1");
    weft_buffer_free(large);
    weft_buffer_free(small);
}

IN(small_buffers_share_pages_but_no_lines, MAPPED, NO_DEVICE)
{
    weft_buffer *buffers[500];
    for (size_t i = 0; i < COUNT(buffers); i++) {
        buffers[i] = buffer_of(1 + i % 128, WEFT_NEED_DEFAULT);
        CHECK_OK(weft_buffer_write(buffers[i], 0, &(char){(char)i}, 1));
    }
    CHECK_EQ(gdr->pins + fake_process_census().registrations, 1);
    uintptr_t first = (uintptr_t)info_of(buffers[0]).gpu;
    for (size_t i = 0; i < COUNT(buffers); i++) {
        const char *at = info_of(buffers[i]).gpu;
        CHECK((uintptr_t)at % 128 == 0 && (uintptr_t)at - first < PAGE && *at == (char)i);
        check_both_ways(buffers[i]);
        weft_buffer_free(buffers[i]);
    }
}

IN(freed_lines_come_back_as_zeros, MAPPED, NO_DEVICE)
{
    weft_buffer *gap = buffer_of(1000, 0), *keeper = buffer_of(8, 0);
    void *place = info_of(gap).gpu;
    check_both_ways(gap);
    weft_buffer_free(gap);
    weft_buffer *too_long = buffer_of(1025, 0), *again = buffer_of(999, 0);
    CHECK(info_of(again).gpu == place && info_of(too_long).gpu > info_of(keeper).gpu);
    check_zero(again);
    weft_buffer_free(too_long);
    weft_buffer_free(again);
    /* The fake's fresh memory is zero by itself, and a real GPU's is not. */
    uint64_t fills = fake_calls("cuMemsetD8Async");
    weft_buffer_free(buffer_of(1 << 20, 0));
    CHECK_EQ(fake_calls("cuMemsetD8Async") - fills, !current.gdr.no_device);
    CHECK_EQ(gdr->pins + fake_process_census().registrations, 1);
    weft_buffer_free(keeper);
}

IN(small_buffers_come_and_go_while_a_kernel_runs, MAPPED, NO_DEVICE)
{
    weft_buffer *first = buffer_of(8, WEFT_NEED_DECLINED), *others[18];
    start_waiting_kernel();
    for (size_t i = 0; i < COUNT(others); i++)
        others[i] = buffer_of(256 << 10, i % 2 ? WEFT_NEED_DECLINED : WEFT_NEED_DEFAULT);
    CHECK(gdr->pins + fake_process_census().registrations > 2);
    for (size_t i = 0; i < COUNT(others); i++)
        weft_buffer_free(others[i]);
    end_waiting_kernel();
    weft_buffer_free(first);
}

IN(a_copy_touches_only_its_bytes, MAPPED, NO_DEVICE, {.minor = 6, .gdr.kind = FAKE_GDR_DEVICE})
{
    enum {
        BYTES = 300
    };
    weft_buffer *buffer = buffer_of(BYTES, 0);
    char *on_gpu = info_of(buffer).gpu, data[BYTES + 1], wanted[BYTES], got[BYTES + 1];
    for (size_t i = 0; i < sizeof data; i++)
        data[i] = (char)(i % 127 + 1);
    for (size_t offset = 0; offset < 17; offset++)
        for (size_t bytes = 0; bytes < 270; bytes += bytes == 20 ? 233 : 1) {
            memset(on_gpu, 0, BYTES);
            memcpy((char *)memset(wanted, 0, BYTES) + offset, data + 1, bytes);
            CHECK_OK(weft_buffer_write(buffer, offset, data + 1, bytes));
            CHECK(memcmp(on_gpu, wanted, BYTES) == 0);
            memset(got, -1, sizeof got);
            CHECK_OK(weft_buffer_read(buffer, offset, got + 1, bytes));
            CHECK(memcmp(got + 1, data + 1, bytes) == 0 && got[0] == got[bytes + 1]);
        }
    weft_buffer_free(buffer);
}

static void accesses_are_aligned_and_keep_words_whole(void)
{
    for (uintptr_t at = 64; at < 80; at++)
        for (size_t left = 1; left < 20; left++) {
            size_t width = wf_width_at((const char *)at, left);
            CHECK(width <= left && at % width == 0);
            CHECK(width == 8 || 2 * width > left || at % (2 * width));
        }
}

IN(each_gpu_has_its_own_memory_and_trial, MAPPED)
{
    weft_buffer *here = buffer_of(8, 0), *there;
    uint64_t copies = fake_calls("cuMemcpyDtoHAsync");
    CHECK_OK(weft_buffer_alloc(8, &(weft_buffer_options){.gpu = WEFT_GPU(5)}, &there));
    CHECK_EQ(wf_gpu_pointer((uint64_t)info_of(there).gpu).device, 5);
    CHECK_EQ(fake_calls("cuMemcpyDtoHAsync"), copies + 1);
    CHECK_EQ(gdr->handles, 1);
    weft_buffer_free(here);
    check_both_ways(there);
    weft_buffer_free(there);
}

IN(with_no_gpu_a_buffer_is_plain_memory, MAPPED)
{
    weft_buffer_options options = {.gpu = WEFT_GPU_NONE};
    weft_buffer *buffer;
    uint64_t calls = fake_calls(NULL);
    CHECK_OK(weft_buffer_alloc(70, &options, &buffer));
    CHECK_EQ(info_of(buffer).mapping, WEFT_MAPPING_HOST);
    CHECK(strcmp(weft_mapping_name(WEFT_MAPPING_HOST), "plain host") == 0);
    check_both_ways(buffer);
    weft_buffer_free(buffer);
    CHECK_EQ(fake_calls(NULL), calls);
    options.gdrcopy = WEFT_NEED_REQUIRED;
    CHECK_FAILS(weft_buffer_alloc(8, &options, &buffer), WEFT_UNSUPPORTED, "there is no GPU");
    user_leave(0);
    CHECK_FAILS(weft_buffer_alloc(8, NULL, &buffer), WEFT_INVALID, "call cudaSetDevice");
    user_enter(0);
}

/* The pool empties and fills again all the time. Each buffer keeps its owner's mark. */
static void churn(int number)
{
    for (int round = 0; round < 12; round++) {
        weft_buffer *buffers[3];
        weft_gdrcopy_info versions = {0};
        for (int i = 0; i < 3; i++) {
            buffers[i] = buffer_of(i == 2 && round == 5 ? 300000 : 8 + 290 * (size_t)i,
                                   (number + i) % 3 ? WEFT_NEED_DEFAULT : WEFT_NEED_DECLINED);
            check_both_ways(buffers[i]);
            CHECK_OK(weft_buffer_write(buffers[i], 0, &number, sizeof number));
        }
        weft_gdrcopy_query(&versions);
        for (int i = 0, mark; i < 3; i++) {
            CHECK_OK(weft_buffer_read(buffers[i], 0, &mark, sizeof mark));
            CHECK_EQ(mark, number);
            weft_buffer_free(buffers[i]);
        }
    }
}

IN(many_threads_allocate_copy_and_free, MAPPED, NO_DEVICE)
{
    run_threads(8, churn);
}

static void in_the_child(weft_buffer *inherited[3])
{
    weft_buffer *own;
    weft_gdrcopy_info versions = {0};
    char byte = 1;
    for (int i = 0; i < 3; i++) {
        CHECK_FAILS(weft_buffer_write(inherited[i], 0, &byte, 1), WEFT_INVALID, "before a fork");
        CHECK_FAILS(weft_buffer_read(inherited[i], 0, &byte, 1), WEFT_INVALID, "before a fork");
        weft_buffer_free(inherited[i]);
    }
    CHECK_OK(weft_gdrcopy_query(&versions));
    CHECK_OK(weft_buffer_alloc(4096, &(weft_buffer_options){.gpu = WEFT_GPU_NONE}, &own));
    check_both_ways(own);
    _exit(0);
}

IN(a_child_leaves_its_parents_buffers_alone, MAPPED)
{
    weft_buffer *buffers[3] = {buffer_of(8, 0), buffer_of(8, WEFT_NEED_DECLINED)};
    CHECK_OK(weft_buffer_alloc(8, &(weft_buffer_options){.gpu = WEFT_GPU_NONE}, &buffers[2]));
    int status;
    pid_t child = fork();
    if (child == 0)
        in_the_child(buffers);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    const char *shared = info_of(buffers[2]).cpu;
    for (int i = 0; i < 8192; i++)
        CHECK_EQ(shared[i], 0);
    for (int i = 0; i < 3; i++) {
        check_zero(buffers[i]);
        check_both_ways(buffers[i]);
        weft_buffer_free(buffers[i]);
    }
}

static void *allocate_without_a_context(void *unused)
{
    weft_buffer *none;
    void *base;
    CHECK_FAILS(weft_buffer_alloc(8, NULL, &none), WEFT_INVALID, "no current GPU");
    CHECK_FAILS(weft_memory_alloc(WEFT_MEMORY_PINNED, WEFT_GPU_CURRENT, 8, &base), WEFT_INVALID,
                "no current GPU");
    return unused;
}

IN(bad_calls_are_named, MAPPED)
{
    weft_buffer *buffer = buffer_of(100, 0), *none;
    weft_buffer_info info = {.struct_size = 8};
    char data[8];
    pthread_t fresh;
    CHECK(pthread_create(&fresh, NULL, allocate_without_a_context, NULL) == 0);
    CHECK(pthread_join(fresh, NULL) == 0);
    CHECK_FAILS(weft_buffer_alloc(0, NULL, &none), WEFT_INVALID, "buffer_alloc: a buffer has 1 to");
    CHECK_FAILS(weft_buffer_alloc(SIZE_MAX, NULL, &none), WEFT_INVALID, "a buffer has 1 to");
    CHECK_FAILS(weft_buffer_alloc((size_t)1 << 55, NULL, &none), WEFT_NO_MEMORY, "cannot allocate");
    CHECK_FAILS(weft_buffer_alloc(8, NULL, NULL), WEFT_INVALID, "the place for the buffer");
    CHECK_FAILS(weft_buffer_alloc(8, &(weft_buffer_options){.gpu = WEFT_GPU(8)}, &none),
                WEFT_INVALID, "there is no GPU 8");
    CHECK_FAILS(weft_buffer_alloc(8, &(weft_buffer_options){.gdrcopy = (weft_need)9}, &none),
                WEFT_INVALID, "`gdrcopy` is 9");
    CHECK_FAILS(weft_buffer_alloc(8, &(weft_buffer_options){.struct_size = 4}, &none), WEFT_INVALID,
                "struct_size");
    CHECK_FAILS((weft_buffer_query)(buffer, &info), WEFT_INVALID, "struct_size");
    CHECK_FAILS(weft_buffer_query(NULL, &info), WEFT_INVALID, "the buffer is null");
    CHECK_FAILS(weft_gdrcopy_query(NULL), WEFT_INVALID, "is null");
    CHECK_FAILS(weft_buffer_write(buffer, 93, data, 8), WEFT_OUT_OF_BOUNDS,
                "8 bytes at offset 93 leave the buffer of 100");
    CHECK_FAILS(weft_buffer_read(buffer, SIZE_MAX, data, 8), WEFT_OUT_OF_BOUNDS, "leave");
    CHECK_FAILS(weft_buffer_read(buffer, 8, data, SIZE_MAX - 7), WEFT_OUT_OF_BOUNDS, "leave");
    CHECK_FAILS(weft_buffer_write(buffer, 0, NULL, 1), WEFT_INVALID, "the data is null");
    CHECK_FAILS(weft_buffer_read(NULL, 0, data, 1), WEFT_INVALID, "the buffer is null");
    CHECK_OK(weft_buffer_write(buffer, 100, NULL, 0));
    check_zero(buffer);
    weft_buffer_free(buffer);
    weft_buffer_free(NULL);
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {CASE(every_version_and_kind_of_mapping_works),
                                      CASE(the_dma_buf_backend_works),
                                      CASE(the_module_gives_its_version_though_stdin_is_closed),
                                      CASE(without_the_library_a_buffer_is_pinned_and_says_why),
                                      CASE(without_the_device_a_buffer_is_pinned_and_says_why),
                                      CASE(a_mapping_that_carries_nothing_fails_its_trial),
                                      CASE(a_gpu_that_cannot_be_pinned_falls_back),
                                      CASE(gdrcopy_can_be_turned_off_or_declined),
                                      CASE(what_does_not_fit_the_bar_falls_back_alone),
                                      CASE(small_buffers_share_pages_but_no_lines),
                                      CASE(freed_lines_come_back_as_zeros),
                                      CASE(small_buffers_come_and_go_while_a_kernel_runs),
                                      CASE(a_copy_touches_only_its_bytes),
                                      CASE(accesses_are_aligned_and_keep_words_whole),
                                      CASE(each_gpu_has_its_own_memory_and_trial),
                                      CASE(with_no_gpu_a_buffer_is_plain_memory),
                                      CASE(many_threads_allocate_copy_and_free),
                                      CASE(a_child_leaves_its_parents_buffers_alone),
                                      CASE(bad_calls_are_named)};
    return test_main(argc, argv, cases, COUNT(cases));
}
