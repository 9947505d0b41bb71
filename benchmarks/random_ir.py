"""Seeded LLVM IR for kernels that load, compute, loop, share through LDS and synchronise."""

import random

_PRELUDE = """
target triple = "amdgcn-amd-amdhsa"
@tile = internal addrspace(3) global [8192 x float] poison, align 16
declare i32 @llvm.amdgcn.workitem.id.x()
declare void @llvm.amdgcn.s.barrier()
"""
_VECTOR = "<4 x float>"
_SCOPES = ['syncscope("workgroup")', 'syncscope("agent")', ""]


class _Kernel:
    def __init__(self, draw: random.Random) -> None:
        self.lines: list[str] = []
        self._draw = draw
        self._count = 0
        self._block = "entry"
        self._index = self._define("call i32 @llvm.amdgcn.workitem.id.x()")
        self._values = [self._load() for _ in range(draw.randint(2, 6))]

    def _name(self, prefix: str) -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def _define(self, expression: str) -> str:
        name = self._name("%v")
        self.lines.append(f"  {name} = {expression}")
        return name

    def _address(self, base: str, space: int) -> str:
        pointer = f"ptr addrspace({space})"
        row = self._define(f"getelementptr inbounds {_VECTOR}, {pointer} {base}, i32 {self._index}")
        offset = self._draw.randrange(128)
        return f"{pointer} " + self._define(
            f"getelementptr inbounds {_VECTOR}, {pointer} {row}, i32 {offset}"
        )

    def _place(self, buffers: list[str]) -> str:
        if self._draw.random() < 0.3:
            return self._address("@tile", 3)
        return self._address(self._draw.choice(buffers), 1)

    def _load(self) -> str:
        return self._define(f"load {_VECTOR}, {self._place(['%a', '%b'])}, align 16")

    def _store(self, value: str) -> None:
        self.lines.append(f"  store {_VECTOR} {value}, {self._place(['%out'])}, align 16")

    def _compute(self) -> None:
        at = self._draw.randrange(len(self._values))
        operation = self._draw.choice(["fadd", "fmul", "fmul contract", "fsub contract", "fdiv afn"])
        other = self._load() if self._draw.random() < 0.6 else self._draw.choice(self._values)
        self._values[at] = self._define(f"{operation} {_VECTOR} {self._values[at]}, {other}")

    def _synchronise(self) -> None:
        scope = self._draw.choice(_SCOPES)
        if self._draw.random() < 0.5:
            self._define(f"atomicrmw add {self._address('%out', 1)}, i32 1 {scope} acq_rel")
        else:
            barrier = "  call void @llvm.amdgcn.s.barrier()"
            self.lines += [f"  fence {scope} release", barrier, f"  fence {scope} acquire"]

    def _straight(self) -> None:
        for _ in range(self._draw.randint(4, 20)):
            self._compute()
            if self._draw.random() < 0.2:
                self._store(self._draw.choice(self._values))
        if self._draw.random() < 0.3:
            self._synchronise()

    def _loop(self) -> None:
        body, after, before = self._name("loop"), self._name("after"), self._block
        self.lines += [f"  br label %{body}", f"{body}:"]
        phis_at, initial = len(self.lines), [self._index, *self._values]
        carried = [self._name("%p") for _ in initial]
        self._index, *self._values = carried
        self._straight()
        self._index = self._define(f"add i32 {self._index}, 256")
        types = ["i32"] + [_VECTOR] * len(self._values)
        self.lines[phis_at:phis_at] = [
            f"  {name} = phi {kind} [{first}, %{before}], [{last}, %{body}]"
            for name, kind, first, last in zip(
                carried, types, initial, [self._index, *self._values], strict=True
            )
        ]
        again = self._define(f"icmp slt i32 {self._index}, %n")
        self.lines += [f"  br i1 {again}, label %{body}, label %{after}", f"{after}:"]
        self._block = after

    def fill(self) -> None:
        for _ in range(self._draw.randint(2, 6)):
            self._draw.choice([self._straight, self._loop])()
        for value in self._values:
            self._store(value)


def random_module(kernels: int) -> str:
    draw = random.Random(1)
    buffers = ", ".join(f"ptr addrspace(1) %{name}" for name in ("a", "b", "out"))
    parts = [_PRELUDE]
    for number in range(kernels):
        kernel = _Kernel(draw)
        kernel.fill()
        parts += [f"define amdgpu_kernel void @k{number}({buffers}, i32 %n) {{", "entry:", *kernel.lines]
        parts += ["  ret void", "}"]
    return "\n".join(parts) + "\n"
