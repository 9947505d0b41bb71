"""The exceptions that wavefence raises on purpose."""

from typing import Any


class WavefenceError(Exception):
    """Base of all our errors. `str()` gives one line, fit to show to a person."""


class UsageError(WavefenceError):
    """An option or argument makes no sense."""


class InputError(WavefenceError):
    """Input could not be read or understood. `file` and `line` are set where they are known."""

    def __init__(self, message: str, file: str = "", line: int = 0) -> None:
        super().__init__(message, file, line)
        self.message = message
        self.file = file
        self.line = line

    def at(self, file: str, line: int = 0) -> "InputError":
        """This error with its place filled in, where it had none."""
        return type(self)(self.message, self.file or file, self.line or line)

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    def __str__(self) -> str:
        return f"{self.place}: {self.message}" if self.file else self.message


class InputErrors(InputError):
    """Several faults in one input. Taken as a plain InputError, it is the first of them."""

    def __init__(self, errors: list[InputError]) -> None:
        super().__init__(errors[0].message, errors[0].file, errors[0].line)
        self.errors = errors

    def __reduce__(self) -> tuple[type["InputErrors"], tuple[list[InputError]]]:
        return InputErrors, (self.errors,)

    def at(self, file: str, line: int = 0) -> "InputErrors":
        return InputErrors([error.at(file, line) for error in self.errors])


class NewerInstruction(InputError):
    """An instruction is well formed, but not in our tables. `check` goes on without it."""


class UncheckedError(InputError):
    """Input was read, but not all of it was understood, so nothing can be promised about it."""


class LlvmError(WavefenceError):
    """The job needs an LLVM tool, which is missing or failed."""


class FixError(WavefenceError):
    """No repair that checks clean could be made."""


class FaultError(WavefenceError):
    """A kernel that was compiled under `check_triton` is faulty, or not fully checked. See its `report`."""

    def __init__(self, message: str, report: Any = None) -> None:
        super().__init__(message)
        self.report = report


# How LLVM, C++, Python, the C library and the dynamic loader report a failed allocation.
_NO_MEMORY = (
    "out of memory", "bad_alloc", "MemoryError", "Cannot allocate memory", "failed to map segment",
    "cannot map zero-fill pages", "can't start new thread",
)  # fmt: skip


def tells_of_no_memory(complaint: str) -> bool:
    return any(words in complaint for words in _NO_MEMORY)


def describe_crash(error: Exception) -> str:
    """One line for an exception that was not raised on purpose."""
    if isinstance(error, MemoryError) or tells_of_no_memory(str(error)):
        return "there is not enough memory"
    import traceback

    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{frame.filename.rpartition('wavefence')[2].lstrip('/')}:{frame.lineno}"
    return f"a bug in wavefence stopped this: {error!r} at {place}"


def did_you_mean(word: str, choices: list[str]) -> str:
    """The end of an error message that names the nearest choice, or nothing."""
    from difflib import get_close_matches

    bare = word.lower().lstrip("-")  # shared dashes would make any two options look similar
    by_bare = {choice.lower().lstrip("-"): choice for choice in choices}
    same_but_for_the_end = [each for each in by_bare if each[:-1] == bare[:-1]]
    nearest = get_close_matches(bare, same_but_for_the_end or by_bare, n=1)
    return f"; did you mean '{by_bare[nearest[0]]}'?" if nearest else ""
