"""What a comment such as `; wavefence: assume s4 > 1`, or a setting, states about scalar registers."""

from wavefence.ir.directive import Directive
from wavefence.ir.function import Function
from wavefence.ir.instruction import Instruction, Site
from wavefence.isa.arithmetic import Formula


class Assumption(Directive):
    def __init__(self, text: str, conditions: list[Formula], is_trailing: bool) -> None:
        self.text = text
        self.conditions = conditions  # each is one comparison, and is not 0
        self.is_trailing = is_trailing  # the comment is on its instruction's line
        # A label lies between the comment and the instruction, so it holds only on the way into that.
        self.precedes_label = False
        self.problem = ""  # why a setting's assumption does not fit this kernel; it then has no conditions

    def holds_after(self, instruction: Instruction) -> bool:
        """Beside an instruction that writes one of its registers, it is about the result."""
        return self.is_trailing and any(each.reads & instruction.writes for each in self.conditions)


def assumptions_of(function: Function) -> list[tuple[Site, Assumption]]:
    return [
        (site, each)
        for site, directives in function.directives.items()
        for each in directives
        if isinstance(each, Assumption)
    ]
