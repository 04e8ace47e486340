/* Primary contexts, and each thread's stack of them. */
#include "inside.h"

#define DEPTH 32

static _Thread_local fk_context *stack[DEPTH];
static _Thread_local int depth, capture_mode;

fk_context *fk_current(void)
{
    return depth ? stack[depth - 1] : NULL;
}

void fk_forget_contexts(void)
{
    depth = 0;
}

static bool is_context(const void *context)
{
    for (int ordinal = 0; ordinal < fk_me.count; ordinal++)
        if (context == &fk_me.contexts[ordinal])
            return true;
    return false;
}

int cuDevicePrimaryCtxRetain(void **context, int device)
{
    FK_CALL(cuDevicePrimaryCtxRetain, 0);
    FK_NEED(context, CU_INVALID_VALUE);
    FK_NEED(fk_is_device(device), CU_INVALID_DEVICE);
    fk_me.contexts[device].references++;
    FK_CENSUS.contexts++;
    *context = &fk_me.contexts[device];
    return 0;
}

/* What the last release takes with it stays in the census: it would have leaked, had the user held
 * the context too. */
int cuDevicePrimaryCtxRelease(int device)
{
    FK_CALL(cuDevicePrimaryCtxRelease, FK_RELEASES);
    FK_NEED(fk_is_device(device), CU_INVALID_DEVICE);
    fk_context *context = &fk_me.contexts[device];
    if (context->references == 1)
        fk_drain(context);
    FK_NEED(context->references, CU_INVALID_CONTEXT);
    FK_CENSUS.contexts--;
    if (--context->references)
        return 0;
    fk_free_areas_of(context);
    context->flags = context->peers = 0;
    for (int other = 0; other < fk_me.count; other++)
        fk_me.contexts[other].peers &= ~(1U << device);
    fk_end_streams_of(context);
    return 0;
}

int cuCtxPushCurrent(void *context)
{
    FK_CALL(cuCtxPushCurrent, 0);
    FK_NEED(context, CU_INVALID_VALUE);
    if (!is_context(context) || depth == DEPTH)
        return fk_violate("cuCtxPushCurrent: not a context, or %d pushes and no pop", DEPTH);
    stack[depth++] = context;
    return 0;
}

int cuCtxPopCurrent(void **context)
{
    FK_CALL(cuCtxPopCurrent, FK_RELEASES);
    FK_NEED(depth, CU_INVALID_CONTEXT);
    if (context)
        *context = fk_current();
    depth--;
    return 0;
}

int cuCtxSetCurrent(void *context)
{
    FK_CALL(cuCtxSetCurrent, 0);
    if (context && !is_context(context))
        return fk_violate("cuCtxSetCurrent: %p is not a context", context);
    depth -= depth > 0;
    if (context)
        stack[depth++] = context;
    return 0;
}

int cuCtxGetCurrent(void **context)
{
    FK_CALL(cuCtxGetCurrent, 0);
    FK_NEED(context, CU_INVALID_VALUE);
    *context = fk_current();
    return 0;
}

int cuCtxGetDevice(int *device)
{
    FK_CALL(cuCtxGetDevice, 0);
    FK_NEED(fk_current(), CU_INVALID_CONTEXT);
    FK_NEED(device, CU_INVALID_VALUE);
    *device = fk_ordinal(fk_current());
    return 0;
}

int cuCtxGetFlags(unsigned *flags)
{
    FK_CALL(cuCtxGetFlags, FK_CONTEXT);
    FK_NEED(flags, CU_INVALID_VALUE);
    *flags = fk_current()->flags | CU_CONTEXT_MAP_HOST;
    return 0;
}

int cuCtxSetFlags(unsigned flags)
{
    FK_CALL(cuCtxSetFlags, FK_CONTEXT);
    FK_NEED(flags <= 0xFF, CU_INVALID_VALUE);
    fk_drain(fk_current());
    fk_current()->flags = flags;
    return 0;
}

int cuFlushGPUDirectRDMAWrites(int target, int scope)
{
    FK_CALL(cuFlushGPUDirectRDMAWrites, FK_CONTEXT);
    FK_NEED(target == CU_FLUSH_THIS_CONTEXT && scope >= CU_FLUSH_TO_OWNER, CU_INVALID_VALUE);
    return 0;
}

int cuCtxSynchronize(void)
{
    FK_CALL(cuCtxSynchronize, FK_CONTEXT);
    fk_drain(fk_current());
    return 0;
}

int cuCtxEnablePeerAccess(void *peer, unsigned flags)
{
    FK_CALL(cuCtxEnablePeerAccess, FK_CONTEXT);
    FK_NEED(flags == 0, CU_INVALID_VALUE);
    FK_NEED(is_context(peer) && ((fk_context *)peer)->references, CU_INVALID_CONTEXT);
    FK_NEED(peer != fk_current() && !fk->machine.no_peer_access, CU_NO_PEER_ACCESS);
    uint32_t bit = 1U << fk_ordinal(peer);
    FK_NEED(!(fk_current()->peers & bit), CU_PEER_ALREADY_ENABLED);
    fk_current()->peers |= bit;
    return 0;
}

int cuThreadExchangeStreamCaptureMode(int *mode)
{
    FK_CALL(cuThreadExchangeStreamCaptureMode, FK_RELEASES);
    FK_NEED(mode, CU_INVALID_VALUE);
    if (*mode < 0 || *mode > CU_CAPTURE_RELAXED)
        return fk_violate("%d is not a capture mode", *mode);
    int last = capture_mode;
    capture_mode = *mode;
    *mode = last;
    return 0;
}
