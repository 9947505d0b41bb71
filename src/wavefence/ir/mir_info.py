"""What only MIR says about a function: its header, and the LLVM IR that it came from."""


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


class MirInfo:
    """What only MIR says about a function. The defaults hold for assembly and binaries."""

    def __init__(self) -> None:
        self.calling_convention = ""  # as IR spells it, such as `amdgpu_kernel`
        self.attributes: dict[str, str] = {}  # of the IR function; a bare one has an empty value
        self.header = ""  # the YAML before the body, only to be printed again
        self.settings: dict[str, str] = {}  # the first plain value of each key in the header, at any depth
        self.has_machine_function_info = False
        self.max_alignment = 1  # of the frame, its objects and the constants
        # Register units.
        self.set_aside = 0  # the stack pointer, the scratch descriptor, whole-wave VGPRs and their kin
        self.vgpr_for_agpr_copy = 0
        self.saved_in_frame = 0  # each stack object's `callee-saved-register`
        self.callee_saved: int | None = None  # `calleeSavedRegisters`, which overrides the convention's
        self.ir = IrView()
        self.optimized = True  # false at -O0 and under `optnone`
        self.warnings: list[str] = []  # what passes have to say about it
        self.notes: list[str] = []

    def setting(self, key: str) -> str:
        """A plain value from the function, frame or machine info, such as `hasCalls`."""
        return self.settings.get(key, "")
