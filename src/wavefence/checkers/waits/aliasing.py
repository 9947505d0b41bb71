"""Whether two MIR memory accesses can meet, as far as LLVM's alias analyses would tell."""

from wavefence.ir import memory
from wavefence.ir.instruction import Instruction
from wavefence.ir.memory import UNKNOWN_SIZE, MemoryAccess
from wavefence.ir.mir_info import IrView


def has_alias_facts(access: MemoryAccess) -> bool:
    return len(access.metadata) > int("range" in access.metadata)


def _scopes_by_domain(ir: IrView, node: str) -> dict[str, set[str]]:
    domains: dict[str, set[str]] = {}
    for scope in ir.metadata(node):
        fields = ir.metadata(scope)
        if len(fields) > 1:
            domains.setdefault(fields[1], set()).add(scope)
    return domains


def _is_ruled_out_by(access: MemoryAccess, other: MemoryAccess, ir: IrView) -> bool:
    """Whether, in some domain, the other is declared apart from all scopes of the first."""
    apart = _scopes_by_domain(ir, other.metadata.get("noalias", ""))
    for domain, scopes in _scopes_by_domain(ir, access.metadata.get("alias.scope", "")).items():
        if scopes <= apart.get(domain, set()):
            return True
    return False


def _values_are_apart(first: MemoryAccess, second: MemoryAccess, ir: IrView) -> bool:
    spaces = (first.address_space, second.address_space)
    if spaces.count(memory.LDS) == 1 and memory.FLAT not in spaces:
        return True
    if _is_ruled_out_by(first, second, ir) or _is_ruled_out_by(second, first, ir):
        return True
    one, other = ir.underlying_object(first.value), ir.underlying_object(second.value)
    return one != other and ir.is_distinct_object(one) and ir.is_distinct_object(other)


def _may_meet(first: MemoryAccess, second: MemoryAccess, ir: IrView | None) -> bool:
    if not first.stores and not second.stores:
        return False
    place = first.value or first.pseudo_value
    if place and place == (second.value or second.pseudo_value):
        lower, upper = (first, second) if first.offset <= second.offset else (second, first)
        return UNKNOWN_SIZE in (first.size, second.size) or lower.offset + lower.size > upper.offset
    return ir is None or not (first.value and second.value and _values_are_apart(first, second, ir))


def may_alias(first: Instruction, second: Instruction, ir: IrView | None) -> bool:
    """Without `ir`, as at -O0, only offsets from one and the same pointer are told apart."""
    if not first.memory or not second.memory:
        return True
    return any(_may_meet(one, other, ir) for one in first.memory for other in second.memory)
