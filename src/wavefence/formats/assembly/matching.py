"""Which form of a mnemonic some tokens are, and which slot each of them fills."""

from typing import Final

from wavefence.formats.assembly import modifiers, tokens
from wavefence.formats.assembly.tokens import Token
from wavefence.isa import kinds, registers, syntax
from wavefence.isa.opcodes import Opcode
from wavefence.isa.syntax import Form, Place

NO_SLOT: Final = -1
_WORDS: Final = syntax.EXPORT_TARGET | syntax.INTERPOLATION_SLOT | syntax.ATTRIBUTE
_ACCEPTED_AS: Final = {registers.VGPR: syntax.VGPRS, registers.AGPR: syntax.AGPRS}


class Match:
    """For each token, its place if it is an operand, or else the slot that it fills as a modifier."""

    def __init__(self, form: Form, count: int) -> None:
        self.form = form
        self.places: list[Place | None] = [None] * count
        self.slots = [NO_SLOT] * count


def modifiers_slot(code: Opcode, position: int) -> int:
    return code.positions.get(code.slots[position].name + "_modifiers", NO_SLOT)


def _register_fits(register: registers.Register, place: Place) -> bool:
    accepts = place.accepts
    if register.name == "lds_direct":
        return accepts & syntax.VGPRS != 0
    if not accepts & _ACCEPTED_AS.get(register.file, syntax.SGPRS):
        return False
    if register.is_vector:
        return register.count * 16 == place.bits and not (
            accepts & syntax.LOW_VGPRS_ONLY and register.index >= 128
        )
    if register is registers.NULL or register.name.startswith("src_"):
        return True
    if accepts & syntax.LANE_MASK:
        return register.count in (2, 4)
    return register.count * 16 == max(place.bits, 32)


def _fits(token: Token, place: Place, code: Opcode) -> bool:
    register = token.operand.register
    if place.fixed:
        names = (token.word, register.name, register.name.removesuffix("_lo"))
        return place.fixed in names and not token.source_bits
    if token.source_bits and modifiers_slot(code, place.position) == NO_SLOT:
        return False
    if place.accepts & _WORDS:
        return token.kind != tokens.REGISTER or register is registers.NULL
    if token.kind == tokens.REGISTER:
        return _register_fits(register, place)
    if token.word == "off" and place.accepts & syntax.OFF:
        return True
    if token.kind == tokens.LIST or not place.accepts & syntax.CONSTANTS:
        return False
    if token.kind == tokens.REAL:
        return place.number_type != "" or code.slots[place.position].name == "imm"
    return not place.accepts & syntax.BYTES_ONLY or 0 <= token.operand.value < 256


def _place_operands(match: Match, given: list[Token], operands: list[int]) -> bool:
    code = match.form.opcode
    places = match.form.template.places
    if len(operands) < len(places):  # vcc may go unsaid, as may a last offset
        places = [each for each in places if each.fixed != "vcc" and not each.accepts & syntax.OPTIONAL]
    if len(operands) != len(places):
        return False
    for at, place in zip(operands, places, strict=True):
        if not _fits(given[at], place, code):
            return False
        match.places[at] = place
    return True


def _has_no_slot_for(word: str, code: Opcode) -> bool:
    """Whether the encoding takes this modifier, though MIR's opcode keeps it nowhere or elsewhere."""
    if word in modifiers.PER_SOURCE:
        return code.kind & (kinds.VOP3 | kinds.VOP3P | kinds.VINTERP) != 0
    return word.startswith("no") or (word == "fi" and code.kind & kinds.DPP != 0)


def _place_modifiers(match: Match, given: list[Token]) -> bool:
    code, template = match.form.opcode, match.form.template
    written = [place.position for place in template.places]
    missing = template.words.copy()
    cache_policy = 0
    for at, token in enumerate(given):
        if match.places[at] is not None:
            continue
        slots = [code.positions[name] for name in modifiers.slots_of(token.word) if name in code.positions]
        if slots and slots[0] not in written and not code.slots[slots[0]].register_class:
            match.slots[at] = slots[0]
            if code.slots[slots[0]].name == "cpol":
                cache_policy |= token.setting.value
        elif token.word not in missing and not _has_no_slot_for(token.word, code):
            return False
        if token.word in missing:
            missing.remove(token.word)
    if not code.kind & (kinds.VOP3 | kinds.VOP3P) and "dpp8" in [token.word for token in given]:
        missing += ["_e64" for token in given if token.source_bits]  # the short DPP8 has no bits for them
    control = code.positions.get("dpp_ctrl", code.positions.get("dpp8", NO_SLOT))
    if missing or (control != NO_SLOT and control not in match.slots):
        return False
    # An atomic returns a value if the first bit of its cache policy is set.
    if "cpol" in code.positions and code.kind & kinds.ATOMIC and not code.kind & kinds.IMAGE:
        return (code.kind & kinds.ATOMIC_RETURN != 0) == (cache_policy & 1 != 0)
    return True


def find_match(forms: list[Form], given: list[Token]) -> Match | None:
    """A word such as `done` or `lds` is a modifier if it can be, and otherwise a symbol."""
    candidates = [at for at, token in enumerate(given) if token.kind != tokens.MODIFIER]
    count = len(candidates)
    while count and given[candidates[count - 1]].word not in ("", "off"):
        count -= 1
    for taken in range(count, len(candidates) + 1):
        for form in forms:
            if taken <= len(form.template.places):
                match = Match(form, len(given))
                if _place_operands(match, given, candidates[:taken]) and _place_modifiers(match, given):
                    return match
    return None
