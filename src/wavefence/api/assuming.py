"""The `assume` option, such as `gemm_*: K > 1`, and the kernels that each one is about."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from wavefence.api.sources import readable_name
from wavefence.checkers.assumptions.syntax import argument_comparisons
from wavefence.errors import InputError, UsageError
from wavefence.ir.check_options import CheckOptions
from wavefence.ir.function import Function


def read_assumptions(texts: Iterable[str]) -> tuple[tuple[str, str], ...]:
    """Each pattern with its fact. Raises UsageError."""
    found = []
    for text in texts:
        parts = re.fullmatch(r"\s*((?:[^:]|::)*?[^:\s])\s*:(?!:)(.*)", text, re.DOTALL)
        if parts is None:
            raise UsageError(f"assume takes a kernel's name and a fact, as in 'gemm_*: K > 1', not '{text}'")
        try:
            argument_comparisons(parts[2])
        except InputError as error:
            raise UsageError(error.message) from None
        found.append((parts[1], parts[2]))
    return tuple(dict.fromkeys(found))


def _names(function: Function) -> list[str]:
    """Its symbol, and the name that reports show, with and without its result and its parameters."""
    shown = readable_name(function.name, function.context) or function.name
    name = shown.removeprefix("void ")
    return [
        function.name,
        shown,
        name,
        re.sub(r"(?<=[\w>])\(.*", "", name),
        re.sub(r"(?<=\w)[<(].*", "", name),
    ]


def assumptions_for(function: Function, options: CheckOptions) -> tuple[tuple[str, str], ...]:
    names = _names(function) if function.is_entry and not function.is_mir else []
    return tuple(each for each in options.assumptions if any(fnmatchcase(name, each[0]) for name in names))
