#include "memory/mapping.h"

#include "base/platform.h"

#include <string.h>

/* Up to here, a copy takes no lock and tears no aligned word. */
#define SHORT_BYTES 256

wf_mapping wf_host_mapping(weft_mapping kind, uint64_t address, size_t bytes)
{
    size_t page = wf_page_size();
    uint64_t start = address / page * page;
    return (wf_mapping){.kind = kind,
                        .cpu = (char *)start,
                        .start = start,
                        .bytes = wf_round_up(address + bytes, page) - start,
                        .page_bytes = page};
}

#define BY_WIDTH(width, ACCESS) \
    do {                        \
        if ((width) == 8)       \
            ACCESS(uint64_t);   \
        else if ((width) == 4)  \
            ACCESS(uint32_t);   \
        else if ((width) == 2)  \
            ACCESS(uint16_t);   \
        else                    \
            ACCESS(uint8_t);    \
    } while (0)

#define STORE(type)                                                    \
    do {                                                               \
        type word = 0;                                                 \
        if (from)                                                      \
            memcpy(&word, from + done, sizeof word);                   \
        __atomic_store_n((type *)(to + done), word, __ATOMIC_RELAXED); \
    } while (0)

#define LOAD(type)                                                                  \
    do {                                                                            \
        type word = __atomic_load_n((const type *)(from + done), __ATOMIC_RELAXED); \
        memcpy(to + done, &word, sizeof word);                                      \
    } while (0)

/* One word is the usual flag, so it also orders this thread with other CPU threads. */
static bool is_one_word(const char *at, size_t bytes)
{
    return bytes == sizeof(uint64_t) && (uintptr_t)at % sizeof(uint64_t) == 0;
}

static void store_aligned(char *to, const char *from, size_t bytes)
{
    if (from && is_one_word(to, bytes)) {
        uint64_t word;
        memcpy(&word, from, sizeof word);
        __atomic_store_n((uint64_t *)to, word, __ATOMIC_RELEASE);
        return;
    }
    for (size_t done = 0, width; done < bytes; done += width) {
        width = wf_width_at(to + done, bytes - done);
        BY_WIDTH(width, STORE);
    }
}

static void load_aligned(char *to, const char *from, size_t bytes)
{
    if (is_one_word(from, bytes)) {
        uint64_t word = __atomic_load_n((const uint64_t *)from, __ATOMIC_ACQUIRE);
        memcpy(to, &word, sizeof word);
        return;
    }
    for (size_t done = 0, width; done < bytes; done += width) {
        width = wf_width_at(from + done, bytes - done);
        BY_WIDTH(width, LOAD);
    }
}

/* Libraries before 2.4 call a device mapping cached, so only these are sure to take any access. */
static bool takes_wide_copy(const wf_mapping *mapping, size_t bytes)
{
    return bytes > SHORT_BYTES && (!mapping->pin || mapping->kind == WEFT_MAPPING_WRITE_COMBINED);
}

weft_status wf_mapping_write(const wf_mapping *mapping, uint64_t address, const void *from,
                             size_t bytes)
{
    char *to = wf_mapping_at(mapping, address);
    if (!from || !takes_wide_copy(mapping, bytes))
        store_aligned(to, from, bytes);
    else if (mapping->pin)
        WF_TRY(wf_gdrcopy_write(mapping, to, from, bytes));
    else
        memcpy(to, from, bytes);
    /* Either fence pairs with the kernel's acquire of a flag that is written later. */
    if (!mapping->pin) {
        wf_device_store_fence();
        return WEFT_OK;
    }
    /* A GPU may reorder the writes that reach it, but answers a read only once they have landed. */
    wf_device_full_fence();
    char last;
    return wf_mapping_read(mapping, address + bytes - 1, &last, 1);
}

weft_status wf_mapping_read(const wf_mapping *mapping, uint64_t address, void *to, size_t bytes)
{
    const char *from = wf_mapping_at(mapping, address);
    if (!takes_wide_copy(mapping, bytes)) {
        load_aligned(to, from, bytes);
    } else if (mapping->pin) {
        /* Streaming loads may be served from a line that an earlier copy fetched. */
        wf_device_full_fence();
        WF_TRY(wf_gdrcopy_read(mapping, to, from, bytes));
    } else {
        memcpy(to, from, bytes);
    }
    /* Pairs with the kernel's release of the flag that this may have read. */
    wf_device_load_fence();
    return WEFT_OK;
}

weft_status wf_sync_copies(uint64_t address, bool is_virtual)
{
    unsigned on = 1, flags;
    int result = is_virtual ? CU_NOT_SUPPORTED
                            : wf_cu.PointerSetAttribute(&on, CU_POINTER_SYNC_MEMOPS, address);
    if (result != CU_NOT_SUPPORTED)
        return wf_driver_status("cuPointerSetAttribute", result);
    if (!wf_cu.recent)
        return wf_fail(WEFT_UNSUPPORTED,
                       "mapping virtual memory needs the driver of CUDA 12.1; update it");
    WF_TRY(WF_CU(CtxGetFlags, &flags));
    return flags & CU_CONTEXT_SYNC_MEMOPS ? WEFT_OK
                                          : WF_CU(CtxSetFlags, flags | CU_CONTEXT_SYNC_MEMOPS);
}
