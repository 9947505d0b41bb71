"""Compile matmul and attention with Triton, to assembly and binaries in a folder. It needs no GPU."""

import argparse
import itertools
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

_GPUS = ["gfx942", "gfx950", "gfx1100", "gfx1201"]
_STAGES = [1, 2, 3, 4]
_ALIGNED = [["tt.divisibility", 16]]  # as Triton's launcher would find; wide loads and DMA depend on it


@triton.jit
def matmul(a, b, out, width, depth, TILE: tl.constexpr, STEP: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, depth, STEP):
        inner = start + tl.arange(0, STEP)
        left = tl.load(a + rows[:, None] * depth + inner[None, :])
        right = tl.load(b + inner[:, None] * width + columns[None, :])
        total = tl.dot(left, right, total)
    tl.store(out + rows[:, None] * width + columns[None, :], total.to(tl.float16))


@triton.jit
def attention(q, k, v, out, length, TILE: tl.constexpr, STEP: tl.constexpr):
    head = tl.arange(0, 64)[None, :]
    rows = (tl.program_id(0) * TILE + tl.arange(0, TILE))[:, None] * 64 + head
    queries = tl.load(q + rows)
    peak = tl.full((TILE,), float("-inf"), tl.float32)
    weight = tl.zeros((TILE,), tl.float32)
    total = tl.zeros((TILE, 64), tl.float32)
    for start in range(0, length, STEP):
        block = (start + tl.arange(0, STEP))[:, None] * 64 + head
        scores = tl.dot(queries, tl.trans(tl.load(k + block)))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        shares, decay = tl.exp2(scores - new_peak[:, None]), tl.exp2(peak - new_peak)
        total = tl.dot(shares.to(tl.float16), tl.load(v + block), total * decay[:, None])
        weight, peak = weight * decay + tl.sum(shares, 1), new_peak
    tl.store(out + rows, (total / weight[:, None]).to(tl.float16))


def _source(kernel: triton.JITFunction) -> ASTSource:
    constants = {"TILE": 128, "STEP": 32}
    types = dict.fromkeys(["width", "depth", "length"], "i32") | dict.fromkeys(constants, "constexpr")
    signature = {name: types.get(name, "*fp16") for name in kernel.arg_names}
    attributes = {(at,): _ALIGNED for at, name in enumerate(signature) if name not in constants}
    return ASTSource(kernel, signature, constants, attributes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    triton.knobs.compilation.always_compile = True
    for kernel, gpu, stages in itertools.product([matmul, attention], _GPUS, _STAGES):
        is_cdna = gpu.startswith("gfx9")
        for copies in ["plain", "async"] if is_cdna and stages > 1 else ["plain"]:
            triton.knobs.amd.use_async_copy = copies == "async"
            target = GPUTarget("hip", gpu, 64 if is_cdna else 32)
            compiled = triton.compile(_source(kernel), target=target, options={"num_stages": stages})
            name = f"{kernel.__name__}.{gpu}.{stages}.{copies}"
            (folder / f"{name}.s").write_text(compiled.asm["amdgcn"])
            (folder / f"{name}.hsaco").write_bytes(compiled.asm["hsaco"])


if __name__ == "__main__":
    main()
