"""What a `wavefence:` comment states about the instruction beside it."""

from wavefence.ir.instruction import Instruction


class Directive:
    """Each kind is a subclass, in the checker that uses it."""

    def misfit(self, instruction: Instruction) -> str:
        """Why it cannot be about this instruction; empty if it can."""
        return ""
