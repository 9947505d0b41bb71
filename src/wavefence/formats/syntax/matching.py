"""From tokens to an instruction: which form of the mnemonic they match, and which slot each fills."""

from typing import Final

from wavefence.errors import InputError
from wavefence.formats.syntax import modifiers, tokens
from wavefence.formats.syntax.tokens import Token
from wavefence.ir.instruction import Instruction
from wavefence.ir.operand import BLOCK, IMMEDIATE, IMPLICIT, Operand, define, immediate, use
from wavefence.isa import kinds, registers, syntax
from wavefence.isa.constants import real_bits, signed
from wavefence.isa.opcodes import Opcode, find_opcode
from wavefence.isa.registers import NO_REGISTER
from wavefence.isa.syntax import Form, Place
from wavefence.isa.target import Target

NO_SLOT: Final = -1
_NAMED_OPERANDS: Final = syntax.EXPORT_TARGET | syntax.INTERPOLATION_SLOT | syntax.ATTRIBUTE
_ACCEPTED_AS: Final = {registers.VGPR: syntax.VGPRS, registers.AGPR: syntax.AGPRS}

EXPORT_TARGETS: Final = {
    **{f"mrt{number}": number for number in range(8)},
    **{f"pos{number}": 12 + number for number in range(5)},
    **{f"param{number}": 32 + number for number in range(32)},
    "mrtz": 8, "null": 9, "prim": 20, "dual_src_blend0": 21, "dual_src_blend1": 22,
}  # fmt: skip
INTERPOLATION_SLOTS: Final = {"p10": 0, "p20": 1, "p0": 2}
CHANNELS: Final = ("x", "y", "z", "w")

# What is done with a token.
_NOTHING: Final = 0
_READ: Final = 1
_WRITE: Final = 2
_CONSTANT: Final = 3
_SET: Final = 4
_ADD_BITS: Final = 5
_PER_SOURCE: Final = 6
_NAMED: Final = 7

_ZERO: Final = immediate(0)
_UNUSED: Final = use(NO_REGISTER)


class FormMatch:
    """How tokens fit a form: each operand has an entry in `places`, and each modifier one in `slots`."""

    def __init__(self, form: Form, count: int) -> None:
        self.form = form
        self.places: list[Place | None] = [None] * count
        self.slots = [NO_SLOT] * count


def modifiers_slot(opcode: Opcode, position: int) -> int:
    return opcode.positions.get(opcode.slots[position].name + "_modifiers", NO_SLOT)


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


def _fits(token: Token, place: Place, opcode: Opcode) -> bool:
    register = token.operand.register
    if place.fixed:
        names = (token.word, register.name, register.name.removesuffix("_lo"))
        return place.fixed in names and not token.source_bits
    if token.source_bits and modifiers_slot(opcode, place.position) == NO_SLOT:
        return False
    if place.accepts & _NAMED_OPERANDS:
        return token.kind != tokens.REGISTER or register is registers.NULL
    if token.kind == tokens.REGISTER:
        return _register_fits(register, place)
    if token.word == "off" and place.accepts & syntax.OFF:
        return True
    if token.kind == tokens.LIST or not place.accepts & syntax.CONSTANTS:
        return False
    if token.kind == tokens.REAL:
        return place.number_type != "" or opcode.slots[place.position].name == "imm"
    return not place.accepts & syntax.BYTES_ONLY or 0 <= token.operand.value < 256


def _place_operands(match: FormMatch, given: list[Token], operands: list[int]) -> bool:
    opcode = match.form.opcode
    places = match.form.template.places
    if len(operands) < len(places):  # vcc and a trailing offset may be omitted
        places = [each for each in places if each.fixed != "vcc" and not each.accepts & syntax.OPTIONAL]
    if len(operands) != len(places):
        return False
    for at, place in zip(operands, places, strict=True):
        if not _fits(given[at], place, opcode):
            return False
        match.places[at] = place
    return True


def _has_no_slot_for(word: str, opcode: Opcode) -> bool:
    """Whether the modifier is legal, although the opcode has no operand of that name."""
    if word in modifiers.PER_SOURCE:
        return opcode.kind & (kinds.VOP3 | kinds.VOP3P | kinds.VINTERP) != 0
    return word.startswith("no") or (word == "fi" and opcode.kind & kinds.DPP != 0)


def _place_modifiers(match: FormMatch, given: list[Token]) -> bool:
    opcode, template = match.form.opcode, match.form.template
    written = [place.position for place in template.places]
    missing = template.words.copy()
    cache_policy = 0
    for at, token in enumerate(given):
        if match.places[at] is not None:
            continue
        slots = [
            opcode.positions[name] for name in modifiers.slots_of(token.word) if name in opcode.positions
        ]
        if slots and slots[0] not in written and not opcode.slots[slots[0]].register_class:
            match.slots[at] = slots[0]
            if opcode.slots[slots[0]].name == "cpol":
                cache_policy |= token.setting.value
        elif token.word not in missing and not _has_no_slot_for(token.word, opcode):
            return False
        if token.word in missing:
            missing.remove(token.word)
    if not opcode.kind & (kinds.VOP3 | kinds.VOP3P) and "dpp8" in [token.word for token in given]:
        missing += ["_e64" for token in given if token.source_bits]  # the short DPP8 has no bits for them
    control = opcode.positions.get("dpp_ctrl", opcode.positions.get("dpp8", NO_SLOT))
    if missing or (control != NO_SLOT and control not in match.slots):
        return False
    # An atomic returns a value if the first bit of its cache policy is set.
    if "cpol" in opcode.positions and opcode.kind & kinds.ATOMIC and not opcode.kind & kinds.IMAGE:
        return (opcode.kind & kinds.ATOMIC_RETURN != 0) == (cache_policy & 1 != 0)
    return True


def find_match(forms: list[Form], given: list[Token]) -> FormMatch | None:
    """The first form that the tokens fit. A word such as `done` is tried as a modifier, then as a symbol."""
    candidates = [at for at, token in enumerate(given) if token.kind != tokens.MODIFIER]
    count = len(candidates)
    while count and given[candidates[count - 1]].word not in ("", "off"):
        count -= 1
    for taken in range(count, len(candidates) + 1):
        for form in forms:
            if taken <= len(form.template.places):
                match = FormMatch(form, len(given))
                if _place_operands(match, given, candidates[:taken]) and _place_modifiers(match, given):
                    return match
    return None


class _TokenStep:
    """How to put one token into the operand list."""

    def __init__(self, action: int, position: int) -> None:
        self.action = action
        self.position = position
        self.modifiers = NO_SLOT  # the slot for its `-` or `|...|`
        self.accepts = 0
        self.number_type = ""


def _constant(token: Token, step: _TokenStep) -> Operand:
    """A constant as MIR stores it: signed if it has up to 32 bits, and a double with all 64."""
    operand, number_type = token.operand, step.number_type
    if token.kind == tokens.REAL:
        return immediate(real_bits(token.real, number_type))
    if token.kind == tokens.SYMBOLIC:
        return Operand(BLOCK, NO_REGISTER, 0, 0, operand.text) if step.accepts & syntax.LABEL else operand
    value = operand.value
    if 0 <= value <= 64:
        return operand
    if number_type.endswith("64"):
        is_high_half = number_type == "f64" and -(1 << 31) <= value < 1 << 32 and not -16 <= value < 0
        return immediate(signed(value << 32, 64)) if is_high_half else operand
    bits = 16 if number_type in ("simm16", "uimm16") else 32
    if not -(1 << bits - 1) <= value < 1 << bits:
        raise InputError(f"{value} does not fit in {bits} bits")
    held = value & 0xFFFF if number_type == "uimm16" else signed(value, bits)
    return operand if held == value else immediate(held)


def _with_or_without_m0(opcode: Opcode, target: Target, given: list[Token]) -> Opcode:
    """From gfx9 on, only an access to GDS reads m0."""
    if not opcode.kind & kinds.DS:
        return opcode
    name = opcode.name.removesuffix("_gfx9")
    reads_m0 = target.generation < 9 or "gds" in [token.word for token in given]
    return find_opcode(name if reads_m0 else name + "_gfx9") or opcode


class InstructionBuilder:
    """Builds instructions from token lists of one shape, so that the form is matched only once."""

    def __init__(self, match: FormMatch, given: list[Token], target: Target) -> None:
        opcode = self.opcode = _with_or_without_m0(match.form.opcode, target, given)
        self.wave_size = 32 if "_w32" in opcode.name else 64 if "_w64" in opcode.name else 0  # 0 for either
        self.has_symbol = False
        self._steps = [self._step(match, at, token) for at, token in enumerate(given)]
        for token, place in zip(given, match.places, strict=True):  # `a16` is also a modifier
            if place and token.operand.register.file == registers.AGPR and not target.has("mai-insts"):
                raise InputError(f"{target.gpu} has no accumulation registers")
        self._blank = self._blank_operands(target)
        self._sources = [
            opcode.positions.get(name + "_modifiers", NO_SLOT) for name in ("src0", "src1", "src2")
        ]
        self._source_count = len([name for name in ("src0", "src1", "src2") if name in opcode.positions])
        written = [place.position for place in match.form.template.places]
        # A source that the syntax omits is tied to a result, and has its register.
        self._copies = [
            [position, max(slot.tied_to, 0)]
            for position, slot in enumerate(opcode.slots)
            if slot.register_class and position >= opcode.results and position not in written
        ]
        if "packed" in opcode.traits and "op_sel_hi" not in [token.word for token in given]:
            self._spread(self._blank, "op_sel_hi", 7 if "op_sel_hi" in opcode.positions else 0)

    def _step(self, match: FormMatch, at: int, token: Token) -> _TokenStep:
        place = match.places[at]
        if place is not None:
            return self._operand_step(place, token)
        position = match.slots[at]
        if token.word in modifiers.PER_SOURCE:
            return _TokenStep(_PER_SOURCE, position)
        if position == NO_SLOT:
            return _TokenStep(_NOTHING, position)
        return _TokenStep(_ADD_BITS if match.slots.index(position) < at else _SET, position)

    def _operand_step(self, place: Place, token: Token) -> _TokenStep:
        opcode, register = self.opcode, token.operand.register
        if (place.fixed == "vcc" or place.accepts & syntax.LANE_MASK) and register is not registers.NULL:
            self.wave_size = 16 * register.count or self.wave_size
        if place.fixed or (token.word == "off" and place.accepts & syntax.OFF):
            return _TokenStep(_NOTHING, NO_SLOT)
        step = _TokenStep(_CONSTANT, place.position)
        step.accepts = place.accepts
        step.number_type = place.number_type
        if place.accepts & _NAMED_OPERANDS:
            step.action = _NAMED
        elif token.kind == tokens.REGISTER:
            step.action = _WRITE if place.position < opcode.results else _READ
        elif opcode.slots[place.position].name == "simm16":
            is_signed = place.accepts & syntax.LABEL != 0 or opcode.name.endswith("_I32")
            step.number_type = "simm16" if is_signed else "uimm16"
        self.has_symbol |= step.action == _CONSTANT and token.kind == tokens.SYMBOLIC
        if token.source_bits:
            step.modifiers = modifiers_slot(opcode, place.position)
        return step

    def _blank_operands(self, target: Target) -> list[Operand]:
        opcode = self.opcode
        blank: list[Operand] = []
        for position, slot in enumerate(opcode.slots):
            if not slot.register_class:
                default = modifiers.DEFAULTS.get(slot.name, 0)
                blank.append(immediate(default) if default else _ZERO)
            else:  # SDWA's comparisons on gfx8 have a slot for vcc
                blank.append(define(target.vcc) if position < opcode.results else _UNUSED)
        for register in opcode.implicit_defs:
            blank.append(define(target.vcc if register is registers.VCC else register, IMPLICIT))
        for register in opcode.implicit_uses:
            blank.append(use(target.vcc if register is registers.VCC else register, IMPLICIT))
        return blank

    def build(self, given: list[Token]) -> Instruction:
        operands = self._blank.copy()
        for at, step in enumerate(self._steps):
            token, action = given[at], step.action
            if action == _READ:
                operands[step.position] = token.operand
            elif action == _WRITE:
                operands[step.position] = token.result
            elif action == _CONSTANT:
                operands[step.position] = _constant(token, step)
            elif action == _SET:
                operands[step.position] = token.setting
            elif action == _ADD_BITS:
                _add_bits(operands, step.position, token.setting.value)
            elif action == _PER_SOURCE:
                self._spread(operands, token.word, token.setting.value)
            elif action == _NAMED:
                _set_named(operands, step, token)
            if step.modifiers != NO_SLOT:
                _add_bits(operands, step.modifiers, token.source_bits)
        for copy in self._copies:
            operands[copy[0]] = use(operands[copy[1]].register)
        if self.opcode.kind & (kinds.EXPORT | kinds.SDWA):
            self._finish(operands)
        return Instruction(self.opcode, operands)

    def _spread(self, operands: list[Operand], name: str, bits: int) -> None:
        """A list such as `op_sel:[0,1]` has an element for each source, and then one for the result."""
        opcode = self.opcode
        if name in opcode.positions:
            operands[opcode.positions[name]] = immediate(bits)
        for number, position in enumerate(self._sources):
            if position != NO_SLOT and bits >> number & 1:
                _add_bits(operands, position, modifiers.PER_SOURCE[name])
        selects_result = name == "op_sel" and not opcode.kind & kinds.VOP3P and self._sources[0] != NO_SLOT
        if selects_result and bits >> self._source_count & 1:
            _add_bits(operands, self._sources[0], modifiers.OP_SEL_HI)

    def _finish(self, operands: list[Operand]) -> None:
        positions = self.opcode.positions
        if self.opcode.kind & kinds.EXPORT:
            first = positions["src0"]
            is_compressed = operands[positions["compr"]].value != 0
            used = [number for number in range(4) if operands[first + number] is not _UNUSED]
            operands[positions["en"]] = immediate(sum([1 << number for number in used]))
            if is_compressed:  # each register is written twice
                operands[first + 1 : first + 4] = [operands[first + 2], _UNUSED, _UNUSED]
        elif "dst_sel" in positions:
            is_partial = operands[positions["dst_sel"]].value != modifiers.WHOLE_DWORD
            if is_partial and operands[positions["dst_unused"]].value == modifiers.PRESERVE_UNUSED:
                operands.append(use(operands[0].register, IMPLICIT))


def _add_bits(operands: list[Operand], position: int, bits: int) -> None:
    if operands[position].kind == IMMEDIATE:
        operands[position] = immediate(operands[position].value | bits)


def _set_named(operands: list[Operand], step: _TokenStep, token: Token) -> None:
    text = "null" if token.kind == tokens.REGISTER else repr(token.operand)
    if step.accepts & syntax.ATTRIBUTE:
        number, _, channel = text.removeprefix("attr").partition(".")
        if not (text.startswith("attr") and number.isdigit() and len(number) < 3 and channel in CHANNELS):
            raise InputError(f"expected an attribute such as attr0.x, not '{text}'")
        operands[step.position] = immediate(int(number))
        operands[step.position + 1] = immediate(CHANNELS.index(channel))
        return
    is_export = step.accepts & syntax.EXPORT_TARGET != 0
    value = (EXPORT_TARGETS if is_export else INTERPOLATION_SLOTS).get(text)
    if value is None:
        raise InputError(f"'{text}' is no {'export target' if is_export else 'interpolation slot'}")
    operands[step.position] = immediate(value)
