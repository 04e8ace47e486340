"""Compiles triton.c to the bitcode that Triton links into a kernel.

usage: bitcode.py CLANG INCLUDE_FOLDER ARCHITECTURE OUTPUT
"""

import re
import subprocess
import sys
from pathlib import Path

# Triton compiles the bitcode again, for the GPU at hand.
TARGET = "--target=nvptx64-nvidia-cuda -march=sm_80 -Xclang -target-feature -Xclang +ptx70 -O2"
FROM_C = "-std=c11 -ffreestanding -nostdlibinc -Xclang -fconvergent-functions -DWEFT_MULTIMEM=1"
# These read a handle's tables, which a loop should do once. LLVM lifts no assembly out of a loop,
# but does lift a call that it may make early; and Triton inlines what is left as its last step.
LIFTED = "wf_fixed|wf_inside|wf_gate|wf_either"
LIFTABLE = 'nounwind readnone willreturn speculatable "function-inline-cost"="100000"'


def make_liftable(code: str) -> str:
    """C has no attribute for this."""

    def mark(found: re.Match[str]) -> str:
        return f"{found[1]} {LIFTABLE}" if found[1].startswith("define") else found[1]

    return re.sub(rf"^(.*@(?:{LIFTED})\(.*\)) #\d+", mark, code, flags=re.MULTILINE)


def main(clang: str, include: str, architecture: str, output: str) -> None:
    common = [clang, *TARGET.split(), "-Wno-unknown-cuda-version", "-emit-llvm"]
    source = [
        f"-I{include}",
        f"-D__CUDA_ARCH__={architecture}",
        Path(__file__).with_name("triton.c"),
    ]
    unoptimized = [*FROM_C.split(), "-Xclang", "-disable-llvm-passes", "-S", "-o", "-"]
    code = subprocess.check_output([*common, *unoptimized, *map(str, source)], text=True)
    subprocess.run(
        [*common, "-c", "-xir", "-", "-o", output], input=make_liftable(code), text=True, check=True
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
