"""What an instruction is, as bits of `Opcode.kind` and `Instruction.kind`."""

from typing import Final

# The unit that executes it. As in LLVM, LDS DMA is also marked VALU.
SALU: Final = 1 << 0
VALU: Final = 1 << 1
TRANS: Final = 1 << 2
MAI: Final = 1 << 3
DOT: Final = 1 << 4
WMMA: Final = 1 << 5
SWMMAC: Final = 1 << 6

# Encoding.
SOP1: Final = 1 << 7
SOP2: Final = 1 << 8
SOPC: Final = 1 << 9
SOPK: Final = 1 << 10
SOPP: Final = 1 << 11
VOP1: Final = 1 << 12
VOP2: Final = 1 << 13
VOPC: Final = 1 << 14
VOP3: Final = 1 << 15
VOP3P: Final = 1 << 16
VOPD: Final = 1 << 17
SDWA: Final = 1 << 18
DPP: Final = 1 << 19
VINTRP: Final = 1 << 20
VINTERP: Final = 1 << 21
LDSDIR: Final = 1 << 22
EXPORT: Final = 1 << 23
SMEM: Final = 1 << 24
DS: Final = 1 << 25
MUBUF: Final = 1 << 26
MTBUF: Final = 1 << 27
MIMG: Final = 1 << 28
VIMAGE: Final = 1 << 29
VSAMPLE: Final = 1 << 30
FLAT: Final = 1 << 31

# Memory. Global and scratch instructions are also FLAT.
FLAT_GLOBAL: Final = 1 << 32
FLAT_SCRATCH: Final = 1 << 33
GWS: Final = 1 << 34
LOADS: Final = 1 << 35
STORES: Final = 1 << 36
SCALAR_STORE: Final = 1 << 37
ATOMIC_RETURN: Final = 1 << 38
ATOMIC_NO_RETURN: Final = 1 << 39
MAYBE_ATOMIC: Final = 1 << 40

# The counters that LLVM says it may move.
VM_CNT: Final = 1 << 41
EXP_CNT: Final = 1 << 42
LGKM_CNT: Final = 1 << 43
TENSOR_CNT: Final = 1 << 44
ASYNC_CNT: Final = 1 << 45

# Control flow. LLVM counts s_endpgm and tail calls as returns.
BRANCH: Final = 1 << 46
INDIRECT_BRANCH: Final = 1 << 47
CALL: Final = 1 << 48
RETURN: Final = 1 << 49
TERMINATOR: Final = 1 << 50
NO_FALLTHROUGH: Final = 1 << 51

# MIR only. A META instruction emits no code.
META: Final = 1 << 52
BUNDLE: Final = 1 << 53
INLINE_ASM: Final = 1 << 54

BUFFER: Final = MUBUF | MTBUF
IMAGE: Final = MIMG | VIMAGE | VSAMPLE
VMEM: Final = BUFFER | IMAGE | FLAT
ATOMIC: Final = ATOMIC_RETURN | ATOMIC_NO_RETURN
ACCESSES_MEMORY: Final = LOADS | STORES
