"""Every way in which our default differs from LLVM 22 or 23, each as a feature of the target.

Rules ask `target.has(...)` for one of these names; nothing else looks at `--compat`.
"""

from typing import Final

# Rules that came after LLVM 22 and that no feature of LLVM's stands for: the feature that marks the GPUs
# that have each, and the LLVM that brought it. `--compat` leaves off those of a later LLVM.
NEWER_FEATURES: Final = {
    "waits-around-cache-control": ("gfx1250-insts", 23),  # llvm#175865
}
# Features of LLVM 23 that stand for a new rule. The others only give a name to what LLVM 22 did too.
LLVM23_RULES: Final = (
    "requires-initial-unclause-vmem", "vop3px2-increments-va-vdst-twice", "gfx125x-lowest-rate-wmma",
    "asynccnt", "tgsplit-support",
)  # fmt: skip
# Features that LLVM 23 dropped. It has the attribute `amdgpu-tg-split` for the first.
LLVM22_FEATURES: Final = (
    "tgsplit",
    "allocate1_5xvgprs",
    "promote-alloca",
    "relaxed-buffer-oob-mode",
    "DumpCode",
)

# Where LLVM is unsafe, or more careful than the hardware needs. Only `--compat` turns these on. A name
# starts with the first version that has it.
_IN_BOTH: Final = {
    "llvm22-one-wave": "one wave is judged alone, and its asynchronous copies are left to the program",
    "llvm22-no-hand-overs": "assembly is not judged by the memory model",
    "llvm22-trusts-descriptor": "a kernel is not checked against its descriptor and metadata",
    "llvm22-all-paths": "every path is taken as possible",
    "llvm22-wait-rules": "the wait rules are those that LLVM knows",
    "llvm22-uncounted-invalidate": "buffer_inv skips vmcnt (llvm#220694)",
    "llvm22-first-trip-fences": "a fence's wait is dropped if the first trip round a loop does not need it",
    "llvm22-wait-counts": "waits are counted as si-insert-waitcnts counts them",
    "llvm22-dma-scopes": "LDS DMA is forgotten where paths join, or if it has no alias scope",
    "llvm22-expert-sources": "in expert mode, a VALU's sources are not guarded (llvm#201619)",
    "llvm22-mfma-19": "19 wait states do after a 16-pass MFMA on gfx950 (llvm#222040)",
    "llvm22-clause-overshoot": "an s_nop among its members can take a clause past its length limit",
    "llvm22-hazard-table": "hazards are those that LLVM knows, with only the remedies that it accepts",
    "llvm22-generic-targets": "a generic target has only its own rules, not those of every GPU that runs it",
    "llvm22-first-path": "the hazard search visits each block once, so it can miss the shorter path",
    "llvm22-flag-operands": "src_vccz, src_execz and src_scc are not reads of VCC, EXEC and SCC",
    "llvm22-ttmp-is-s0": "gfx12's SGPR hazards take every ttmp register for s0",
    "llvm22-one-vcc-writer": "a pending VALU write of VCC hides an SALU one on another path or half",
    "llvm22-unreached-sgpr-reads": "a VALU read that no path makes can excuse a wait for an SGPR",
}
_ONLY_IN_LLVM22: Final = {
    "llvm22-opcodes": "an opcode of MIR has the properties that it has in LLVM 22",
    "llvm22-dma-on-lgkmcnt": "global_load_lds counts on lgkmcnt (llvm#179305)",
    "llvm22-dma-is-valu": "in expert mode, LDS DMA counts on va_vdst and not on vm_vsrc (llvm#203292)",
    "llvm22-uncounted-write-back": "buffer_wbl2 skips vmcnt (llvm#178316)",
    "llvm22-early-release": "VGPR release ignores scratch stores on a back edge (llvm#178401)",
    "llvm22-wide-store-offset": "an SGPR offset lifts the wide store hazard (llvm#197267)",
    "llvm22-shift64": "the 64-bit shift hazard is gfx90a's alone (llvm#183839)",
    "llvm22-beside-wmma": "transcendentals and dual-issue results may enter a WMMA's window",
    "llvm22-last-scope": "of two scopes on one access that do not include each other, the last counts",
    "llvm22-bundled-atomics": "a bundle's header lists one of two accesses that differ only as atomics",
    "llvm22-f64-trans-delay": "s_delay_alu takes a 64-bit transcendental for a 32-bit one",
}
_ONLY_IN_LLVM23: Final = {
    "llvm23-non-volatile": "invariant loads and spills get the nv bit",
    "llvm23-av-none": "the `amdgcn-av` tag `none` drops an atomic's cache operations (llvm#199489)",
    "llvm23-xcnt-on-gfx13": "atomics wait on xcnt on gfx13 too, which has none",
    "llvm23-empty-mark": "a wait for an asyncmark does not cover the marks before it",
    "llvm23-xcnt-drains": "wait insertion relies on branches and messages to drain xcnt (llvm#198823)",
    "llvm23-halves": "a memory access to half a VGPR never waits for the other half",
    "llvm23-fp4-by-a": "on gfx1251, an F8F6F4 WMMA is taken to be short if just its A is FP4",
    "llvm23-hoists-v-nops": "the v_nops for a WMMA before a loop go into the loop's preheader",
    "llvm23-sgpr-waits-always": "no attribute turns gfx12's SGPR waits off",
}

# By the LLVM version that `--compat` names.
QUIRKS: Final = {22: _IN_BOTH | _ONLY_IN_LLVM22, 23: _IN_BOTH | _ONLY_IN_LLVM23}
VERSIONS: Final = {f"llvm{version}": version for version in QUIRKS}
