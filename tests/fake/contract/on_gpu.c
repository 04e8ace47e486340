/* The contracts' bed on the real driver, which compiles the kernels itself. */
#include "contract.h"

#define KERNEL(name, body)                                                \
    ".visible .entry " name "(.param .u64 first, .param .u64 second) {\n" \
    ".reg .u64 a, b, now, end; .reg .pred more;\n"                        \
    "ld.param.u64 a, [first]; ld.param.u64 b, [second];\n" body "\nret; }\n"

/* clang-format off */
const void *const plain_image =
    ".version 7.0\n.target sm_70\n.address_size 64\n"
    KERNEL("store", "st.relaxed.sys.u64 [a], b;")
    KERNEL("spin", "st.release.sys.u64 [a], 1;\n"
                   "mov.u64 end, %globaltimer; add.u64 end, end, 2000000000;\n"
                   "again: ld.acquire.sys.u64 b, [a + 8]; mov.u64 now, %globaltimer;\n"
                   "setp.eq.u64 more, b, 0; setp.lt.and.u64 more, now, end, more;\n"
                   "@more bra again;\n"
                   "st.release.sys.u64 [a + 16], 1;");

const void *const switch_image =
    ".version 8.1\n.target sm_90\n.address_size 64\n"
    KERNEL("multimem_store", "multimem.st.relaxed.sys.global.u64 [a], b;")
    KERNEL("multimem_sum", "multimem.ld_reduce.relaxed.sys.global.add.u64 now, [a];\n"
                           "st.relaxed.sys.u64 [b], now;");
/* clang-format on */

const bool bed_is_real = true;

bool bed_start(int index)
{
    return index == 0;
}
