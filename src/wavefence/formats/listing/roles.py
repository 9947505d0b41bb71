"""How each opcode affects control flow or a hardware mode, and the runs of straight code that result."""

from bisect import bisect_left
from typing import Final

from wavefence.formats.listing.linear import Listing
from wavefence.isa import kinds
from wavefence.isa.opcodes import Opcode

PLAIN: Final = 0
# These leave the flow alone, and are bits so that a run can say which of them it has.
SETS_HIGH_BITS: Final = 1
INDEXES: Final = 2
SKIPS_VECTORS: Final = 4
# These end a run.
END: Final = 8
BRANCH: Final = 9
CONDITIONAL: Final = 10
JUMP: Final = 11
RELATIVE_JUMP: Final = 12
CALL: Final = 13
INDIRECT_CALL: Final = 14
FORK: Final = 15

_BY_PREFIX: Final = {
    "S_SET_VGPR_MSB": SETS_HIGH_BITS,
    "S_SETREG_": SETS_HIGH_BITS,
    "S_SET_GPR_IDX_": INDEXES,
    "S_MOVREL": INDEXES,
    "V_MOVREL": INDEXES,
    "V_SWAPREL": INDEXES,
    "S_SETVSKIP": SKIPS_VECTORS,
    "S_SETPC_B64": JUMP,
    "S_ADD_PC_I64": RELATIVE_JUMP,
    "S_CALL_B64": CALL,
    "S_SWAPPC_B64": INDIRECT_CALL,
    "S_RFE_": END,
    "S_CBRANCH_G_FORK": FORK,
    "S_CBRANCH_I_FORK": FORK,
    "S_CBRANCH_JOIN": FORK,
}
_ALWAYS_PLAIN: Final = kinds.VOP2 | kinds.VOP3P | kinds.MAI | kinds.VMEM | kinds.DS | kinds.SMEM
_roles: Final[dict[Opcode, int]] = {}


def _classify(code: Opcode) -> int:
    for prefix, role in _BY_PREFIX.items():
        if code.name.startswith(prefix):
            return role
    if code.kind & kinds.BRANCH:
        return BRANCH if code.kind & kinds.NO_FALLTHROUGH else CONDITIONAL
    return END if code.kind & kinds.RETURN else PLAIN


def role_of(code: Opcode) -> int:
    if code.kind & _ALWAYS_PLAIN:
        return PLAIN
    role = _roles.get(code)
    if role is None:
        role = _roles[code] = _classify(code)
    return role


class Runs:
    """Where straight code ends. Each site is looked at once, when a run first takes it in."""

    def __init__(self, listing: Listing) -> None:
        self._listing = listing
        self._starts: list[int] = []  # of each run, as far back as it is known
        self._ends: list[int] = []  # in order
        self.modes = 0  # the roles that leave the flow alone, of all sites looked at

    def end_of(self, start: int) -> int:
        """The position of the first stop, cut or transfer of control at or after this one."""
        sites = self._listing.sites
        index = bisect_left(self._ends, start)
        known = self._starts[index] if index < len(self._starts) else len(sites)
        for position in range(start, known):
            role = role_of(sites[position].instruction.opcode)
            if role >= END:
                self._starts.insert(index, start)
                self._ends.insert(index, position)
                return position
            self.modes |= role
        self._starts[index] = min(start, known)
        return self._ends[index]

    def cut_before(self, start: int) -> None:
        """Make a run of its own from a position that has been looked at."""
        index = bisect_left(self._ends, start)
        if self._starts[index] < start:
            self._ends.insert(index, start - 1)
            self._starts.insert(index + 1, start)
