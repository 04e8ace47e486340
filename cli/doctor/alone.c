/* The exchanges between a CPU and one GPU. A failure ends the trial, and so frees everything. */
#include "exchange.h"
#include "host.h"

#include <stdio.h>

#define BYTES EXCHANGE_BYTES

typedef struct solo {
    weft_status (*run)(const struct solo *me);
    weft_need gdrcopy;
    int choice; /* of the GPU, as in options */
    wf_gpu *gpu;
    weft_team *team;
} solo;

static weft_status copy_by_kernel(const solo *me, void *to, const void *from)
{
    weft_window *window;
    weft_channels *channels;
    weft_view view;
    weft_channel ch;
    /* Pinned, since a GPU may have kernels and no virtual memory. */
    weft_window_options options = {.memory = WEFT_MEMORY_PINNED};
    weft_channels_options needs = {.memory = WEFT_MEMORY_PINNED};
    trial_doing("making a window");
    WF_TRY(weft_window_alloc(me->team, weft_packet_bytes(BYTES), &options, &window));
    WF_TRY(weft_window_view(window, WEFT_SIDE_GPU, &view));
    WF_TRY(weft_channels_create(me->team, &needs, &channels));
    WF_TRY(weft_channels_get(channels, 0, WEFT_SIDE_GPU, &ch));
    trial_doing("running a kernel");
    WF_TRY(weft_host_packet_put(weft_now(), ch, 0, weft_at(view, 0), from, BYTES, 1, 0));
    return weft_host_packet_wait(weft_now(), ch, 0, to, weft_at(view, 0), BYTES, 1, 0);
}

static weft_status copy_by_driver(const solo *me, void *to, const void *from)
{
    exchange_data data;
    WF_TRY(wf_gpu_read(me->gpu, &data, (uint64_t)from, BYTES));
    return wf_gpu_write(me->gpu, (uint64_t)to, &data, BYTES);
}

/* Writes the first half of GPU memory, has it copied to the second, and reads that. */
static weft_status go_through(const solo *me, char *base, bool by_kernel, const char *after)
{
    exchange_data sent = exchange_pattern(1, me->choice), got;
    WF_TRY(wf_gpu_write(me->gpu, (uint64_t)base, &sent, BYTES));
    WF_TRY((by_kernel ? copy_by_kernel : copy_by_driver)(me, base + BYTES, base));
    WF_TRY(wf_gpu_read(me->gpu, &got, (uint64_t)(base + BYTES), BYTES));
    return exchange_compare(&got, &sent, 0, after);
}

static weft_status through_kernel(const solo *me)
{
    if (me->gpu->no_kernels[0])
        return wf_fail(WEFT_UNSUPPORTED, "%s", me->gpu->no_kernels);
    uint64_t base;
    WF_TRY(wf_gpu_take(me->gpu, 2 * BYTES, &base));
    return go_through(me, (char *)base, true, "a kernel's copy");
}

static weft_status through_virtual_memory(const solo *me)
{
    void *base;
    int advertised = 0;
    trial_doing("mapping virtual memory");
    weft_status status = weft_memory_alloc(WEFT_MEMORY_GPU, me->choice, 2 * BYTES, &base);
    if (status != WEFT_OK &&
        wf_cu.DeviceGetAttribute(&advertised, CU_HAS_VMM, me->gpu->device) == 0)
        return advertised ? status : WEFT_UNSUPPORTED;
    WF_TRY(status);
    WF_TRY(go_through(me, base, false, "a copy"));
    return weft_memory_free(base);
}

static weft_status note_buffer(const weft_buffer_info *info)
{
    static const char *const kinds[] = {"pinned", "write-combined", "cached", "device"};
    const char *copier = host->kernels ? "a kernel" : "the driver";
    if (info->mapping == WEFT_MAPPING_PINNED) {
        trial_note("to %s and back", copier);
        return WEFT_OK;
    }
    weft_gdrcopy_info gdr = {0};
    char module[40] = "DMA-BUF";
    WF_TRY(weft_gdrcopy_query(&gdr));
    if (gdr.driver_major)
        snprintf(module, sizeof module, "gdrdrv %d.%d", gdr.driver_major, gdr.driver_minor);
    trial_note("to %s and back; library %d.%d, %s, a %s mapping", copier, gdr.library_major,
               gdr.library_minor, module, kinds[info->mapping]);
    return WEFT_OK;
}

static weft_status through_buffer(const solo *me)
{
    weft_buffer *buffer;
    weft_buffer_options options = {.gpu = me->choice, .gdrcopy = me->gdrcopy};
    weft_buffer_info info = {0};
    exchange_data sent = exchange_pattern(1, me->choice), got;
    trial_doing("mapping a buffer");
    WF_TRY(weft_buffer_alloc(2 * BYTES, &options, &buffer));
    WF_TRY(weft_buffer_query(buffer, &info));
    WF_TRY(weft_buffer_write(buffer, 0, &sent, BYTES));
    /* A load cannot pass the stores on the bus, so they have landed before the GPU looks. */
    WF_TRY(weft_buffer_read(buffer, BYTES - sizeof *got.words, &got, sizeof *got.words));
    WF_TRY(
        (host->kernels ? copy_by_kernel : copy_by_driver)(me, (char *)info.gpu + BYTES, info.gpu));
    WF_TRY(weft_buffer_read(buffer, BYTES, &got, BYTES));
    WF_TRY(exchange_compare(&got, &sent, 0, "a buffer's round trip"));
    WF_TRY(note_buffer(&info));
    weft_buffer_free(buffer);
    return WEFT_OK;
}

static weft_status on_gpu(solo me, int ordinal, double patience)
{
    me.choice = WEFT_GPU(ordinal);
    weft_team_options options = {.gpu = me.choice, .timeout = patience};
    wf_scope scope;
    trial_doing("opening a GPU");
    WF_TRY(weft_team_join_key("doctor", 0, 1, &options, &me.team));
    WF_TRY(wf_gpu_open(me.choice, &me.gpu));
    WF_TRY(wf_gpu_enter(me.gpu, &scope));
    WF_TRY(me.run(&me));
    trial_doing("closing a GPU");
    wf_gpu_leave(&scope);
    weft_team_leave(me.team);
    wf_gpu_release(me.gpu);
    return WEFT_OK;
}

/* Opening a GPU takes a good part of a second, so the others of a model are left to the teams. */
static weft_status on_each_model(const trial_rank *rank)
{
    for (int i = 0; i < host->usable_count; i++)
        if (host_count_model(host->usable[i]))
            WF_TRY(on_gpu(*(const solo *)rank->argument, host->usable[i], rank->patience));
    return WEFT_OK;
}

weft_status exchange_by_kernel(void)
{
    trial_note("loaded, and carried data");
    return trial_run(1, 1, on_each_model, &(solo){.run = through_kernel});
}

weft_status exchange_by_virtual_memory(void)
{
    trial_note(host->amd ? "allocated in fine grain, and carried data"
                         : "created, exported and mapped");
    return trial_run(1, 1, on_each_model, &(solo){.run = through_virtual_memory});
}

weft_status exchange_by_buffer(weft_need gdrcopy)
{
    return trial_run(1, 1, on_each_model, &(solo){.run = through_buffer, .gdrcopy = gdrcopy});
}
