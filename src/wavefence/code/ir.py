"""What passes may ask about the LLVM IR that a MIR function came from."""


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
