"""Changes to code, stated apart from any format so that each can apply them to its own text."""

from typing import Final

from wavefence.ir.instruction import Instruction, Site

INSERT_BEFORE: Final = 0  # after any label, so that every path to the site runs it
INSERT_AFTER: Final = 1
REPLACE: Final = 2  # with no instructions, this deletes


class Edit:
    def __init__(self, action: int, site: Site, instructions: list[Instruction]) -> None:
        self.action = action
        self.site = site
        self.instructions = instructions
        # For a wait that is lowered: where it is needed, should its own line be one that cannot change.
        self.needed_at: Site | None = None
