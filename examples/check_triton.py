"""Check a Triton kernel straight after compiling it. This needs `pip install triton`, but no GPU.

python examples/check_triton.py [GPU]
"""

import sys

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

import wavefence


@triton.jit
def matmul(a, b, c, depth, TILE: tl.constexpr):
    span = tl.arange(0, TILE)
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, depth, TILE):
        left = tl.load(a + span[:, None] * depth + (start + span)[None, :])
        right = tl.load(b + (start + span)[:, None] * TILE + span[None, :])
        total = tl.dot(left, right, total)
    tl.store(c + span[:, None] * TILE + span[None, :], total)


def main(gpu: str = "gfx942") -> int:
    signature = {"a": "*fp16", "b": "*fp16", "c": "*fp32", "depth": "i32", "TILE": "constexpr"}
    target = GPUTarget("hip", gpu, 64 if gpu.startswith("gfx9") else 32)
    kernel = triton.compile(ASTSource(matmul, signature, {"TILE": 32}), target=target)

    report = wavefence.check(kernel.asm["amdgcn"])  # or the binary, kernel.asm["hsaco"]
    print(report)
    return report.exit_status()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
