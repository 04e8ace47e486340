/* Streams, copies and kernels, which are the machine's own. */
#include "inside.h"

FH_PASS(hipStreamCreateWithFlags, 0, (void **stream, unsigned flags), cuStreamCreate(stream, flags))
FH_PASS(hipStreamDestroy, FK_RELEASES, (void *stream), cuStreamDestroy(stream))
FH_PASS(hipStreamQuery, 0, (void *stream), cuStreamQuery(stream))
FH_PASS(hipDeviceSynchronize, 0, (void), cuCtxSynchronize())

/* Its errors are those of work that has ended, so it waits even when it is made to fail. */
int hipStreamSynchronize(void *stream)
{
    FH_ENTER(hipStreamSynchronize, 0);
    int result = cuStreamSynchronize(stream);
    return fh_note(fh_error ? fh_error : result);
}

FH_PASS(hipStreamWriteValue64, 0, (void *stream, uint64_t to, uint64_t value, unsigned flags),
        cuStreamWriteValue64(stream, to, value, flags))
FH_PASS(hipMemcpyHtoDAsync, 0, (uint64_t to, const void *from, size_t bytes, void *stream),
        cuMemcpyHtoDAsync(to, from, bytes, stream))
FH_PASS(hipMemcpyDtoHAsync, 0, (void *to, uint64_t from, size_t bytes, void *stream),
        cuMemcpyDtoHAsync(to, from, bytes, stream))
FH_PASS(hipMemcpyDtoDAsync, 0, (uint64_t to, uint64_t from, size_t bytes, void *stream),
        cuMemcpyDtoDAsync(to, from, bytes, stream))
FH_PASS(hipMemcpyHtoD, 0, (uint64_t to, const void *from, size_t bytes),
        cuMemcpyHtoD(to, from, bytes))
FH_PASS(hipMemcpyDtoH, 0, (void *to, uint64_t from, size_t bytes), cuMemcpyDtoH(to, from, bytes))
FH_PASS(hipMemsetD8Async, 0, (uint64_t to, unsigned char value, size_t bytes, void *stream),
        cuMemsetD8Async(to, value, bytes, stream))

FH_PASS(hipModuleLoadData, 0, (void **module, const void *image), cuModuleLoadData(module, image))
FH_PASS(hipModuleGetFunction, 0, (void **function, void *module, const char *name),
        cuModuleGetFunction(function, module, name))
FH_PASS(hipModuleUnload, FK_RELEASES, (void *module), cuModuleUnload(module))
FH_PASS(hipModuleLaunchKernel, 0,
        (void *function, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z,
         unsigned threads_x, unsigned threads_y, unsigned threads_z, unsigned shared, void *stream,
         void **parameters, void **extra),
        cuLaunchKernel(function, blocks_x, blocks_y, blocks_z, threads_x, threads_y, threads_z,
                       shared, stream, parameters, extra))
