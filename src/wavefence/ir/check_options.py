"""What the user states about code that the code itself does not."""

from typing import Final, NamedTuple


class CheckOptions(NamedTuple):
    """A checker finds these as `Function.options`."""

    workgroup_size: tuple[int, int, int] | None = None  # the launch size, where the code does not state it
    # Patterns of kernels' names, each with a fact about the arguments. A function has those that fit it.
    assumptions: tuple[tuple[str, str], ...] = ()


NO_OPTIONS: Final = CheckOptions()
