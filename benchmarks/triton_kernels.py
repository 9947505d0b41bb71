"""Compile kernels with Triton and Gluon, to assembly and binaries in a folder. It needs no GPU."""

import argparse
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import block_kernels
import gluon_kernels
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.experimental.gluon import GluonASTSource

_GPUS = ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201", "gfx1250"]
_ALIGNED = [["tt.divisibility", 16]]  # as Triton's launcher would find; wide loads and DMA depend on it
_SMALL_TENSOR = [["tt.pointer_range", 32]]  # under 2 GB, so that buffer instructions can reach all of it
_TYPES = dict.fromkeys(["height", "width", "depth", "length"], "i32") | {"samples": "*i32", "counts": "*i32"}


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


@dataclass(frozen=True)
class _Build:
    name: str
    gpu: str
    kernel: triton.JITFunction
    constants: tuple[int, ...]  # the kernel's last arguments
    warps: int = 4
    stages: int = 2
    async_copy: bool | None = None  # None is Triton's default for the GPU
    small_tensors: bool = False


def _pipeline_builds() -> Iterator[_Build]:
    gpus = ["gfx942", "gfx950", "gfx1100", "gfx1201"]
    for kernel, gpu, stages in itertools.product([matmul, attention], gpus, [1, 2, 3, 4]):
        for copies in ["plain", "async"] if gpu.startswith("gfx9") and stages > 1 else ["plain"]:
            name = f"{kernel.__name__}-s{stages}-{copies}"
            yield _Build(name, gpu, kernel, (128, 32), stages=stages, async_copy=copies == "async")


def _race_builds() -> Iterator[_Build]:
    def on(
        gpus: list[str], kernel: triton.JITFunction, *constants: int, warps=4, stages=2, small=False, name=""
    ) -> Iterator[_Build]:
        shape = "x".join(map(str, constants))
        name = f"{name or kernel.__name__}-{shape}-w{warps}-s{stages}"
        return (_Build(name, gpu, kernel, constants, warps, stages, small_tensors=small) for gpu in gpus)

    some, others = _GPUS[::2], _GPUS[1::2]
    yield from on(["gfx950"], gluon_kernels.dma_matmul, 64, 1, 0)
    yield from on(["gfx1250"], gluon_kernels.tensor_matmul, 64, 1)
    yield from on(["gfx1250"], gluon_kernels.tensor_scale, 64)
    yield from on(["gfx942"], block_kernels.linear, 256, 128, 64, warps=8, small=True, name="pingpong")
    yield from on(
        ["gfx950"], block_kernels.matmul, 256, 128, 32, warps=8, stages=3, small=True, name="pingpong"
    )
    yield from on(_GPUS, block_kernels.softmax, 1024)
    yield from on(some, block_kernels.softmax, 4096, warps=8, small=True)
    yield from on(_GPUS, block_kernels.layernorm, 1024, small=True)
    yield from on(others, block_kernels.layernorm, 4096, warps=16)
    yield from on(_GPUS, block_kernels.scan, 1024)
    yield from on(some, block_kernels.scan, 512, warps=2, small=True)
    yield from on(_GPUS, block_kernels.transpose, 64, 64)
    yield from on(others, block_kernels.transpose, 128, 64, warps=8, small=True)
    yield from on(_GPUS, block_kernels.histogram, 512, 64)
    yield from on(some, block_kernels.histogram, 1024, 256, warps=8, small=True)
    for stages in [1, 2, 3]:
        yield from on(_GPUS, block_kernels.matmul, 64, 64, 32, stages=stages, small=stages == 2)
    yield from on(_GPUS, block_kernels.attention, 64, 32, 0, stages=1)
    for buffers in [2, 3]:
        yield from on(["gfx950"], gluon_kernels.dma_matmul, 64, buffers, 0)
        yield from on(["gfx950"], gluon_kernels.dma_matmul, 128, buffers, 1, warps=8)
        yield from on(["gfx1250"], gluon_kernels.tensor_matmul, 64, buffers)
    yield from on(["gfx1250"], gluon_kernels.tensor_matmul, 128, 2)
    yield from on(["gfx1250"], gluon_kernels.tensor_scale, 128, warps=8)
    yield from on(["gfx942"], block_kernels.linear, 256, 256, 64, warps=8, small=True, name="pingpong")
    yield from on(["gfx950"], block_kernels.matmul, 256, 256, 32, warps=8, stages=3, name="pingpong")
    yield from on(_GPUS, block_kernels.attention, 128, 32, 1, warps=8, small=True)
    yield from on(_GPUS, block_kernels.matmul, 128, 64, 64, warps=8)


_SETS = {"pipelines": _pipeline_builds, "races": _race_builds}


def _source(build: _Build) -> ASTSource:
    names = build.kernel.arg_names
    constants = dict(zip(names[-len(build.constants) :], build.constants, strict=True))
    signature = {name: "constexpr" if name in constants else _TYPES.get(name, "*fp16") for name in names}
    attributes = {
        (at,): _ALIGNED + (_SMALL_TENSOR if build.small_tensors and kind.startswith("*") else [])
        for at, kind in enumerate(signature.values())
        if kind != "constexpr"
    }
    source = GluonASTSource if build.kernel.is_gluon() else ASTSource
    return source(build.kernel, signature, constants, attributes)


def _compile(build: _Build) -> tuple[str, bytes]:
    with triton.knobs.amd.scope():
        if build.async_copy is not None:
            triton.knobs.amd.use_async_copy = build.async_copy
        target = GPUTarget("hip", build.gpu, 64 if build.gpu.startswith("gfx9") else 32)
        options = {"num_warps": build.warps, "num_stages": build.stages}
        compiled = triton.compile(_source(build), target=target, options=options)
    # Triton falls back to an ordinary loop in silence if the tile does not suit ping-pong.
    if build.name.startswith("pingpong") and "cond_barrier" not in compiled.asm["ttgir"]:
        raise SystemExit(f"{build.name}.{build.gpu}: Triton did not stagger the waves")
    return compiled.asm["amdgcn"], compiled.asm["hsaco"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="kernels that it already has are not compiled again")
    parser.add_argument(
        "--set",
        choices=_SETS,
        default="pipelines",
        help="pipelines: matmul and attention at every depth; races: many uses of LDS, on six GPUs",
    )
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    triton.knobs.compilation.always_compile = True
    for build in _SETS[arguments.set]():
        path = arguments.folder / f"{build.name}.{build.gpu}.s"
        if not path.exists():
            assembly, binary = _compile(build)
            path.with_suffix(".hsaco").write_bytes(binary)
            path.write_text(assembly)


if __name__ == "__main__":
    main()
