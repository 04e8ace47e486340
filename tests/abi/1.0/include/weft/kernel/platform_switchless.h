/* Platform layer: where code cannot use a switch. Only the fence is ever reached. */
#ifndef WEFT_KERNEL_PLATFORM_SWITCHLESS_H
#define WEFT_KERNEL_PLATFORM_SWITCHLESS_H

#define WF_MULTIMEM 0
#define WF_MULTIMEM_F8 0

WF_FN void wf_fence_alias(void)
{
}

#define wf_multimem_store(at, bytes, value) ((void)(at), (void)(value))
#define wf_multimem_raise(at, add, value) ((void)(at), (void)(value))
#define wf_multimem_reduce(at, bytes, type, op, value) ((void)(type), (void)(op))
#define wf_multimem_load(at, bytes, type, op) wf_read(at, bytes)

#endif
