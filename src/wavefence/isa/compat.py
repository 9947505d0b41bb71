"""Every way in which our default differs from LLVM 22, each as a feature of the target.

Rules ask `target.has(...)` for one of these names; nothing else looks at `--compat`.
"""

from typing import Final

# Features that came after LLVM 22, each with the feature that marks the GPUs that have it.
# `--compat=llvm22` leaves them off.
NEWER_FEATURES: Final = {
    "requires-initial-unclause-vmem": "gfx1250-insts",  # llvm#208467
    "waits-around-cache-control": "gfx1250-insts",  # llvm#175865
}

# Where LLVM 22 is unsafe, or more careful than the hardware needs. Only `--compat=llvm22` turns
# these on.
LLVM22_QUIRKS: Final = {
    "llvm22-one-wave": "one wave is judged alone, and its asynchronous copies are left to the program",
    "llvm22-no-hand-overs": "assembly is not judged by the memory model",
    "llvm22-trusts-descriptor": "a kernel is not checked against its descriptor and metadata",
    "llvm22-all-paths": "every path is taken as possible",
    "llvm22-wait-rules": "the wait rules are those that LLVM 22 knows",
    "llvm22-dma-on-lgkmcnt": "global_load_lds counts on lgkmcnt (llvm#179305)",
    "llvm22-uncounted-cache-control": "buffer_wbl2 and buffer_inv skip vmcnt (llvm#178316, llvm#220694)",
    "llvm22-early-release": "VGPR release ignores scratch stores on a back edge (llvm#178401)",
    "llvm22-first-trip-fences": "a fence's wait is dropped if the first trip round a loop does not need it",
    "llvm22-wait-counts": "waits are counted as si-insert-waitcnts counts them",
    "llvm22-dma-scopes": "LDS DMA is forgotten where paths join, or if it has no alias scope",
    "llvm22-expert-sources": "in expert mode, a VALU's sources and a DMA's are not guarded (llvm#201619)",
    "llvm22-mfma-19": "19 wait states do after a 16-pass MFMA on gfx950 (llvm#222040)",
    "llvm22-wide-store-offset": "an SGPR offset lifts the wide store hazard (llvm#197267)",
    "llvm22-clause-overshoot": "an s_nop among its members can take a clause past its length limit",
    "llvm22-hazard-table": "hazards are those that LLVM 22 knows, with only the remedies that it accepts",
    "llvm22-generic-targets": "a generic target has only its own rules, not those of every GPU that runs it",
    "llvm22-first-path": "the hazard search visits each block once, so it can miss the shorter path",
    "llvm22-flag-operands": "src_vccz, src_execz and src_scc are not reads of VCC, EXEC and SCC",
    "llvm22-ttmp-is-s0": "gfx12's SGPR hazards take every ttmp register for s0",
    "llvm22-one-vcc-writer": "a pending VALU write of VCC hides an SALU one on another path or half",
    "llvm22-unreached-sgpr-reads": "a VALU read that no path makes can excuse a wait for an SGPR",
}

# By the LLVM version that `--compat` names.
QUIRKS: Final = {22: LLVM22_QUIRKS}
VERSIONS: Final = {f"llvm{version}": version for version in QUIRKS}
