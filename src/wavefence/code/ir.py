"""What passes may ask about the LLVM IR that a MIR function came from."""


class SourcePosition:
    """A place in the program that the IR was compiled from."""

    def __init__(self, file: str = "<unknown>", line: int = 0, column: int = 0) -> None:
        self.file = file
        self.line = line
        self.column = column


class IrView:
    """Values are spelled as in `MemoryAccess.value`. This base class knows nothing."""

    def metadata(self, node: str) -> list[str]:
        """The operands of a metadata node such as `!3`; none if it is unknown."""
        return []

    def underlying_object(self, value: str) -> str:
        """The pointer that this one was derived from by offsets and casts."""
        return value

    def is_distinct_object(self, value: str) -> bool:
        """Whether it is a variable, stack slot or `noalias` argument, apart from all others such."""
        return False

    def fence_scope(self, number: int) -> str | None:
        """The name of the sync scope that an ATOMIC_FENCE gives by number, if there is one."""
        return None

    def source_position(self, location: str) -> SourcePosition:
        """Where an instruction's `debug-location` points."""
        return SourcePosition()

    def function_type(self) -> str:
        """As LLVM prints it. A MIR function that has no IR takes and returns nothing."""
        return "void ()"
