"""Our passes by their llc names, and what a pass is: a frozen dataclass whose fields are its llc options."""

from dataclasses import Field, field, fields
from typing import Any, ClassVar, Final, Protocol, cast

from wavefence.errors import InputError, UsageError
from wavefence.ir.function import Function
from wavefence.lazy import load

# In the order of llc's pipeline.
_PASSES: Final = {
    "si-post-ra-bundler": "bundler.PostRaBundler",
    "si-memory-legalizer": "legalizer.MemoryLegalizer",
    "si-insert-waitcnts": "waits.InsertWaits",
    "si-insert-hard-clauses": "clauses.InsertHardClauses",
    "post-RA-hazard-rec": "hazards.ResolveHazards",
    "amdgpu-wait-sgpr-hazards": "sgpr_hazards.WaitSgprHazards",
    "amdgpu-insert-delay-alu": "delay_alu.InsertDelayAlu",
}
PASS_NAMES: Final = list(_PASSES)


def option(flag: str, kind: type, default: int | None) -> Any:
    """A field that `-flag` sets. `kind` is bool or int. A default of None means "not given"."""
    return field(default=default, metadata={"flag": flag, "kind": kind})


class Pass(Protocol):
    """A protocol, because mypyc cannot compile a dataclass whose base class is uncompiled."""

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    def run(self, function: Function) -> None:
        """Edit the function in place. Raise InputError, with a line, for what it cannot handle."""


def flags_of(kind: type[Pass]) -> dict[str, type]:
    return {each.metadata["flag"]: each.metadata["kind"] for each in fields(kind) if each.metadata}


def _parse(flag: str, kind: type, text: str) -> Any:
    if kind is bool and text.lower() in ("", "1", "true", "0", "false"):
        return text.lower() not in ("0", "false")
    if kind is int and text.isascii() and text.isdigit():
        return int(text)
    raise UsageError(f"-{flag} takes {'true or false' if kind is bool else 'a whole number'}, not '{text}'")


def configured(kind: type[Pass], given: dict[str, str]) -> Pass:
    """The pass with those of the given options that are its own."""
    values = {
        each.name: _parse(each.metadata["flag"], each.metadata["kind"], given[each.metadata["flag"]])
        for each in fields(kind)
        if each.metadata.get("flag") in given
    }
    return kind(**values)


def require_allocated(function: Function, pass_name: str) -> None:
    """Refuse virtual registers."""
    if function.mir.setting("noVRegs") == "true":
        return
    for block in function.blocks:
        for site in block.sites:
            for operand in site.instruction.operands:
                if operand.register.is_virtual:
                    message = f"{pass_name} needs allocated registers, but {operand.register.name} is virtual"
                    raise InputError(message, "", site.line)


def pass_class(name: str) -> type[Pass]:
    """Import the pass's module only now, so that a run pays for no pass that it does not use."""
    module, _, attribute = _PASSES[name].rpartition(".")
    return cast(type[Pass], load("llc.passes." + module, attribute))
