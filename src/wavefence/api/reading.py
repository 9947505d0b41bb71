"""The options for reading, from what a person or a program gave."""

from collections.abc import Iterable, Mapping

from wavefence.errors import InputError, UsageError
from wavefence.formats.program import ReadOptions
from wavefence.isa.compat import VERSIONS
from wavefence.isa.target import get_target


def make_options(
    mcpu: str | None,
    mattr: Iterable[str] = (),
    include: Iterable[str] = (),
    defsym: Mapping[str, int] | None = None,
    compat: str | None = None,
) -> ReadOptions:
    """`mcpu` may be a target ID, such as `gfx90a:xnack-`. Raises UsageError."""
    if compat not in (None, *VERSIONS):
        raise UsageError(f"compat takes {' or '.join(VERSIONS)}, not '{compat}'")
    gpu, *modes = (mcpu or "").split(":")
    if not all(mode.endswith(("+", "-")) for mode in modes):
        raise UsageError(f"each mode in '{mcpu}' must end in + or -")
    try:
        if gpu:
            get_target(gpu)
    except InputError as error:
        raise UsageError(error.message) from None
    features = [mode[-1] + mode[:-1] for mode in modes] + [each for each in mattr if each]
    symbols = tuple((defsym or {}).items())
    return ReadOptions(gpu, ",".join(features), tuple(include), symbols, VERSIONS.get(compat or "", 0))
