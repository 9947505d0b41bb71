"""Whether llc 22's branch lowering and last peepholes may change a function. Most need no run of llc.

Source: the opcodes that start a rewrite in LLVM's SILateBranchLowering.cpp and SIPreEmitPeephole.cpp.
"""

from typing import Final

from wavefence.ir.function import Function

_LOWERED: Final = ("SI_CS_CHAIN_TC", "SI_EARLY_TERMINATE", "SI_RETURN_TO_EPILOG")
_SIMPLIFIED: Final = ("S_CBRANCH_EXECZ", "S_CBRANCH_VCC", "S_SET_GPR_IDX_ON")


def opcode_names(function: Function) -> set[str]:
    return {site.instruction.opcode.name for block in function.blocks for site in block.sites}


def may_lower_branches(function: Function) -> bool:
    """Besides expanding pseudo-instructions, the pass drops a jump to the next block."""
    return any(name.startswith(_LOWERED) for name in opcode_names(function)) or any(
        following in block.successors
        and any(site.instruction.opcode.name == "S_BRANCH" for site in block.sites)
        for block, following in zip(function.blocks, function.blocks[1:], strict=False)
    )


def may_apply_peepholes(function: Function) -> bool:
    """Besides simplifying branches and index modes, the pass splits packed arithmetic after an MFMA."""
    names = opcode_names(function)
    return any(name.startswith(_SIMPLIFIED) for name in names) or (
        any(name.startswith("V_PK_") for name in names) and any("MFMA" in name for name in names)
    )
