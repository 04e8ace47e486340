/* The switch's instructions, emulated. The fake's platform layer includes this last.
 *
 * It is strict. A form that PTX lacks is a violation, and so is a thread that leaves out an alias
 * fence between an acquire and a later multimem access, or between that and a later release. It
 * also takes the liberties of a real switch: it sums in another order than software does, keeps
 * 8-bit floats in f16, and flushes f32 subnormals in a reduce. */
#if !defined(TESTS_FAKE_MULTIMEM_H) && !defined(FAKE_WITHOUT_MULTIMEM)
#define TESTS_FAKE_MULTIMEM_H

#include "../harness/numbers.h"
#include "fake.h"

#define WF_MULTIMEM 1
#define WF_MULTIMEM_F8 1

static __thread bool fake_may_access __attribute__((unused));
static __thread bool fake_owes_fence __attribute__((unused));

WF_FN void wf_fence_alias(void)
{
    fake_may_access = true;
    fake_owes_fence = false;
}

WF_FN void fake_releasing(void)
{
    if (fake_owes_fence)
        fake_violate("no alias fence lies between a multimem access and a later release");
}

#define wf_acquire(at) (fake_may_access = false, wf_acquire(at))
#define wf_release(at, value) (fake_releasing(), wf_release(at, value))
#define wf_add_release(at, value) (fake_releasing(), wf_add_release(at, value))
#define wf_fence_release() (fake_releasing(), wf_fence_release())
#define wf_fence_full() (fake_releasing(), wf_fence_full())

WF_COLD int fake_begin_access(uint64_t at, uint32_t bytes, uint64_t replicas[FAKE_MOST_GPUS])
{
    if ((bytes != 4 && bytes != 8 && bytes != 16) || at % bytes)
        fake_violate("multimem cannot access %u bytes at %#llx", bytes, (unsigned long long)at);
    if (!fake_may_access)
        fake_violate("no alias fence lies between an acquire and a later multimem access");
    fake_owes_fence = true;
    return fake_replicas(at, bytes, replicas);
}

WF_COLD void fake_check_form(bool loads, uint32_t bytes, uint32_t type, uint32_t op)
{
    bool exists;
    if (type >= TYPES || op >= REDUCTIONS)
        exists = false;
    else if (!exponent_bits(type))
        exists = bytes == size_of(type);
    else if (type == WEFT_F64)
        exists = op == WEFT_SUM && bytes == 8;
    else if (loads)
        exists = op == WEFT_SUM || (op <= WEFT_MAX && type != WEFT_F32);
    else
        exists = op == WEFT_SUM && size_of(type) > 1;
    if (!exists)
        fake_violate("PTX has no multimem.%s of %u bytes for type %u and reduction %u",
                     loads ? "ld_reduce" : "red", bytes, type, op);
}

WF_FN uint64_t fake_element(const wf_wide *value, uint32_t offset, uint32_t size)
{
    uint64_t code = 0;
    WF_MEMCPY(&code, (const char *)value + offset, size);
    return code;
}

WF_COLD void wf_multimem_store(uint64_t at, uint32_t bytes, wf_wide value)
{
    uint64_t replicas[FAKE_MOST_GPUS];
    for (int i = fake_begin_access(at, bytes, replicas); i-- > 0;) {
        wf_store_small(replicas[i], bytes == 4 ? 4 : 8, value.low);
        if (bytes == 16)
            wf_store(replicas[i] + 8, value.high);
    }
}

WF_FN uint64_t fake_flushed(uint32_t type, uint64_t code)
{
    return type == WEFT_F32 && !(code & 0x7f800000U) ? code & 0x80000000U : code;
}

/* One word of one replica. */
WF_COLD void fake_update(uint64_t at, uint32_t bytes, uint32_t type, uint32_t op, uint64_t value)
{
    const uint32_t size = size_of(type);
    const uint64_t mask = 2 * sign_of(type) - 1;
    for (;;) {
        uint64_t old = wf_acquire_small(at, bytes), next = 0;
        for (uint32_t shift = 0; shift < 8 * bytes; shift += 8 * size) {
            uint64_t codes[2] = {fake_flushed(type, old >> shift & mask),
                                 fake_flushed(type, value >> shift & mask)};
            next |= fake_flushed(type, combine(type, op, codes, 2, type)) << shift;
        }
        if (wf_update(at, bytes, WF_COMPARE_SWAP, old, next, true) == old)
            return;
    }
}

WF_COLD void wf_multimem_reduce(uint64_t at, uint32_t bytes, uint32_t type, uint32_t op,
                                wf_wide value)
{
    uint64_t replicas[FAKE_MOST_GPUS];
    fake_check_form(false, bytes, type, op);
    uint32_t word = size_of(type) == 8 ? 8 : 4;
    for (int i = fake_begin_access(at, bytes, replicas); i-- > 0;)
        for (uint32_t offset = 0; offset < bytes; offset += word)
            fake_update(replicas[i] + offset, word, type, op, fake_element(&value, offset, word));
}

WF_COLD void wf_multimem_raise(uint64_t at, bool add, uint64_t value)
{
    wf_wide word = {value, 0};
    fake_releasing();
    if (add)
        wf_multimem_reduce(at, 8, WEFT_U64, WEFT_SUM, word);
    else
        wf_multimem_store(at, 8, word);
    /* A set may be a barrier's arrival, which the thread goes on to wait for. */
    fake_owes_fence = add;
}

WF_COLD wf_wide wf_multimem_load(uint64_t at, uint32_t bytes, uint32_t type, uint32_t op)
{
    uint64_t replicas[FAKE_MOST_GPUS], codes[FAKE_MOST_GPUS] = {0};
    wf_wide value = {0, 0};
    fake_check_form(true, bytes, type, op);
    int count = fake_begin_access(at, bytes, replicas);
    for (uint32_t size = size_of(type), offset = 0; offset < bytes; offset += size) {
        for (int i = 0; i < count; i++)
            codes[count - 1 - i] = wf_acquire_small(replicas[i] + offset, size);
        uint64_t code = combine(type, op, codes, count, size == 1 ? WEFT_F16 : WEFT_F32);
        WF_MEMCPY((char *)&value + offset, &code, size);
    }
    return value;
}

#endif
