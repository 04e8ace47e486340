/* Buffers over the caller's memory. */
#include "buffer_bed.h"

#include <string.h>

static char *gpu_alloc(size_t bytes)
{
    uint64_t address;
    CHECK_CU(cuMemAlloc(&address, bytes));
    return (char *)address;
}

static weft_buffer *map_of(char *memory, size_t bytes)
{
    weft_buffer *buffer;
    CHECK_OK(weft_buffer_map(memory, bytes, NULL, &buffer));
    CHECK(info_of(buffer).gpu == memory && info_of(buffer).bytes == bytes);
    return buffer;
}

static void check_refused(void *memory, size_t bytes, weft_buffer_options options,
                          weft_status status, const char *reason)
{
    weft_buffer *buffer = memory;
    CHECK_FAILS(weft_buffer_map(memory, bytes, &options, &buffer), status, reason);
    CHECK(!buffer);
}

static const weft_buffer_options usual;

IN(any_alignment_maps, {.minor = 0}, MAPPED, DMA_BUF)
{
    const size_t total = 3 * PAGE + 5, offsets[] = {0, 1, PAGE - 513, PAGE - 512, 2 * PAGE + 4095};
    char *memory = gpu_alloc(total);
    for (size_t i = 0; i < 2 * COUNT(offsets); i++) {
        size_t offset = offsets[i / 2], bytes = i % 2 ? total - offset : 2;
        weft_buffer *buffer = map_of(memory + offset, bytes);
        weft_buffer_info info = info_of(buffer);
        CHECK(info.mapped_bytes % info.page_bytes == 0);
        CHECK(info.mapped_bytes < bytes + 2 * info.page_bytes);
        memset(memory, 0, total);
        check_both_ways(buffer);
        CHECK(!offset || !memory[offset - 1]);
        CHECK(i % 2 || !memory[offset + bytes]);
        weft_buffer_free(buffer);
    }
    fake_range range = fake_describe((uint64_t)memory);
    CHECK(range.pointer_syncs && !range.context_syncs);
    CHECK_CU(cuMemFree((uint64_t)memory));
}

IN(maps_that_share_a_page_or_overlap_all_work, {.minor = 2}, MAPPED, DMA_BUF)
{
    char *memory = gpu_alloc(1000);
    weft_buffer *buffers[] = {map_of(memory, 40), map_of(memory + 512, 40),
                              map_of(memory + 20, 900), map_of(memory, 40)};
    for (size_t gone = 0; gone < COUNT(buffers); gone++) {
        for (size_t i = gone; i < COUNT(buffers); i++)
            check_both_ways(buffers[i]);
        weft_buffer_free(buffers[gone]);
    }
    CHECK_CU(cuMemFree((uint64_t)memory));
}

IN(an_allocated_buffer_maps_again, MAPPED, NO_DEVICE)
{
    weft_buffer *whole = buffer_of(1000, 0), *part = map_of((char *)info_of(whole).gpu + 7, 500);
    CHECK_EQ(info_of(part).mapping, info_of(whole).mapping);
    check_both_ways(part);
    weft_buffer_free(part);
    check_both_ways(whole);
    weft_buffer_free(whole);
}

IN(virtual_memory_needs_the_rdma_flag, MAPPED)
{
    uint64_t handle;
    cu_allocation properties = {
        .type = CU_ALLOCATION_PINNED, .location = {CU_ON_DEVICE, 0}, .rdma_capable = 1};
    CHECK_CU(cuMemCreate(&handle, FAKE_GRANULARITY, &properties, 0));
    user_memory with = user_map_handle(0, FAKE_GRANULARITY, handle);
    user_memory without = user_map(0, FAKE_GRANULARITY, 0);
    check_refused((void *)without.base, 8, usual, WEFT_UNSUPPORTED, "gpuDirectRDMACapable");
    check_refused((char *)with.base + 8, FAKE_GRANULARITY, usual, WEFT_OUT_OF_BOUNDS, "ends after");
    wf_cu.recent = false;
    check_refused((void *)with.base, 8, usual, WEFT_UNSUPPORTED, "the driver of CUDA 12.1");
    wf_cu.recent = true;
    CHECK(!fake_describe(with.base).context_syncs);
    weft_buffer *buffer = map_of((char *)with.base + 70001, 999);
    CHECK(fake_describe(with.base).context_syncs);
    check_both_ways(buffer);
    weft_buffer_free(buffer);
    user_unmap(with);
    user_unmap(without);
}

IN(pinned_memory_maps_as_it_is, MAPPED, NO_DEVICE)
{
    static _Alignas(4096) char memory[5 * 4096];
    CHECK_CU(cuMemHostRegister(memory, 8192, 0));
    CHECK_CU(cuMemHostRegister(memory + 12288, 8192, 0));
    weft_buffer *buffer = map_of(memory + 3, 8189);
    CHECK(info_of(buffer).mapping == WEFT_MAPPING_PINNED && info_of(buffer).cpu == memory + 3);
    check_both_ways(buffer);
    weft_buffer_free(buffer);
    check_refused(memory + 3, 8190, usual, WEFT_OUT_OF_BOUNDS, "byte 8189 of the range");
    check_refused(memory, sizeof memory, usual, WEFT_OUT_OF_BOUNDS, "byte 8192 of the range");
    check_refused(memory, 8, (weft_buffer_options){.gdrcopy = WEFT_NEED_REQUIRED}, WEFT_UNSUPPORTED,
                  "the memory is the host's");
    CHECK_EQ(gdr->opens, 0);
    CHECK_CU(cuMemHostUnregister(memory));
    CHECK_CU(cuMemHostUnregister(memory + 12288));
}

IN(without_gdrcopy_gpu_memory_is_refused_with_the_reason, NO_DEVICE, {.minor = 6, .gdr.deaf = true})
{
    char *memory = gpu_alloc(100);
    check_refused(memory, 100, usual, WEFT_UNSUPPORTED,
                  current.gdr.deaf ? "writes do not arrive" : "cannot open /dev/gdrdrv");
    CHECK(!fake_describe((uint64_t)memory).pointer_syncs);
    CHECK_CU(cuMemFree((uint64_t)memory));
}

IN(the_memory_names_its_gpu, MAPPED)
{
    user_enter(3);
    char *memory = gpu_alloc(100);
    CHECK_CU(cuCtxSetCurrent(NULL));
    weft_buffer *buffer = map_of(memory, 100);
    check_both_ways(buffer);
    weft_buffer_free(buffer);
    check_refused(memory, 8, (weft_buffer_options){.gpu = WEFT_GPU(1)}, WEFT_INVALID,
                  "on GPU 3, and the options name GPU 1");
    CHECK_CU(cuMemFree((uint64_t)memory));
    user_leave(3);
    user_leave(0);
    user_enter(0);
}

IN(bad_ranges_are_named, MAPPED)
{
    uint64_t managed;
    char *memory = gpu_alloc(1000), plain[8];
    CHECK_CU(cuMemAllocManaged(&managed, 100, CU_ATTACH_GLOBAL));
    check_refused((void *)managed, 8, usual, WEFT_UNSUPPORTED, "managed memory");
    check_refused(plain, 8, usual, WEFT_INVALID, "neither GPU memory nor pinned");
    check_refused(NULL, 8, usual, WEFT_INVALID, "buffer_map: the memory is null");
    check_refused(memory, 0, usual, WEFT_INVALID, "a buffer has 1 to");
    check_refused((void *)(UINTPTR_MAX - 3), 8, usual, WEFT_INVALID, "overflow");
    check_refused(memory + 1, 1000, usual, WEFT_OUT_OF_BOUNDS, "its allocation ends after 999");
    check_refused(memory, 8, (weft_buffer_options){.gpu = WEFT_GPU_NONE}, WEFT_INVALID,
                  "WEFT_GPU_NONE");
    check_refused(memory, 8, (weft_buffer_options){.gdrcopy = WEFT_NEED_DECLINED}, WEFT_UNSUPPORTED,
                  "the options decline");
    CHECK_CU(cuMemFree(managed));
    CHECK_CU(cuMemFree((uint64_t)memory));
}

static char *common;

static void map_own_part(int number)
{
    for (int round = 0; round < 10; round++) {
        weft_buffer *buffer = map_of(common + (size_t)number * 1001, 1001);
        check_both_ways(buffer);
        weft_buffer_free(buffer);
    }
}

IN(many_threads_map_one_page, MAPPED)
{
    common = gpu_alloc(8008);
    run_threads(8, map_own_part);
    CHECK_CU(cuMemFree((uint64_t)common));
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {CASE(any_alignment_maps),
                                      CASE(maps_that_share_a_page_or_overlap_all_work),
                                      CASE(an_allocated_buffer_maps_again),
                                      CASE(virtual_memory_needs_the_rdma_flag),
                                      CASE(pinned_memory_maps_as_it_is),
                                      CASE(without_gdrcopy_gpu_memory_is_refused_with_the_reason),
                                      CASE(the_memory_names_its_gpu),
                                      CASE(bad_ranges_are_named),
                                      CASE(many_threads_map_one_page)};
    return test_main(argc, argv, cases, COUNT(cases));
}
