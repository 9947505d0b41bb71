"""How each GPU's instructions are written: the forms of a mnemonic, in the order that LLVM tries them."""

from typing import Final

from wavefence.isa.opcodes import Opcode, opcode
from wavefence.isa.tables import Table
from wavefence.isa.target import Target, get_target

_MNEMONICS: Final = Table("mnemonics")
_TEMPLATES: Final = Table("operand_templates")
_RENAMED: Final = Table("renamed_opcodes")
_GPUS: Final = Table("syntax_gpus")
_CONSTANTS: Final = Table("named_constants")
# LLVM's nameless GPUs have the instructions of these.
_GENERIC_GPUS: Final = {"generic": "gfx600", "generic-hsa": "gfx700"}
# By ISA version, what LLVM 22 reads and prints, and LLVM 23 no longer does.
_RETIRED_CONSTANTS: Final = {(12, 5): "MSG_SAVEWAVE_HAS_TDM=10"}

# MIR has copies of some opcodes, which end in these and are written as the original is.
_COPIES: Final = ("_soft", "_term", "_return", "_pseudo", "_mode", "_sideeffects", "_const", "_ec", "_gfx9")

# The suffix that asks for each of LLVM's assembler variants.
SUFFIXES: Final = ("_e32", "_e64", "_sdwa", "_sdwa", "_dpp", "_e64_dpp")

# What may be written in a place; the tables have a letter for each.
VGPRS: Final = 1
AGPRS: Final = 2
SGPRS: Final = 4  # and the special registers
CONSTANTS: Final = 8
LANE_MASK: Final = 16  # of either wave size
LOW_VGPRS_ONLY: Final = 32  # v0 to v127
BYTES_ONLY: Final = 64
OFF: Final = 128
OPTIONAL: Final = 256
LABEL: Final = 512
EXPORT_TARGET: Final = 1024
INTERPOLATION_SLOT: Final = 2048
ATTRIBUTE: Final = 4096
_LETTERS: Final = "vaskmLbo?jtpA"


class Place:
    """One operand as it is written. One that is always `vcc`, `off` or `m0` has no position."""

    def __init__(self, row: str) -> None:
        self.fixed = "" if ":" in row else row
        position, letters, bits, number_type = ("-1::0:" if self.fixed else row).split(":")
        self.position = int(position)  # among the opcode's slots
        self.accepts = 0
        for letter in letters:
            self.accepts |= 1 << _LETTERS.index(letter)
        self.bits = int(bits)  # of its register
        self.number_type = number_type  # such as `f32`, `i64` or the pair `2f16`; empty for a bit field


class Template:
    def __init__(self, row: str) -> None:
        places, words, size = row.split(";")
        self.places = [Place(each) for each in places.split()]
        self.words = words.split()  # that choose this opcode, such as `offen`
        self.size = int(size)  # in bytes, without a literal or scattered addresses


class Form:
    """One way to write one opcode."""

    def __init__(self, mnemonic: str, variant: int, name: str, template: str) -> None:
        self.mnemonic = mnemonic  # of a VOPD pair, both with `::` between
        self.variant = variant
        self.name = name
        self._template = template

    @property
    def opcode(self) -> Opcode:
        return opcode(self.name)

    @property
    def template(self) -> Template:
        found = _templates.get(self._template)
        if found is None:
            found = _templates[self._template] = Template(_TEMPLATES.row(self._template)[0])
        return found


_templates: Final[dict[str, Template]] = {}


class Syntax:
    """One target's part of the tables. Both wave sizes and both 16-bit modes are always taken."""

    def __init__(self, target: Target) -> None:
        self._target = target
        row = _GPUS.row(_GENERIC_GPUS.get(target.gpu, target.known_gpu))
        self._gpu_sets = frozenset(row[0].split())
        self._constants_row = row[1]
        self._constants: dict[str, int] = {}
        self._forms: dict[str, list[Form]] = {}
        self._forms_by_opcode: dict[Opcode, list[Form]] = {}

    def forms(self, mnemonic: str) -> list[Form]:
        """Of a mnemonic or an alias, without its suffix. Empty if this GPU lacks it."""
        found = self._forms.get(mnemonic)
        if found is None:
            found = self._read_forms(self._resolve_alias(mnemonic))
            if not found and mnemonic == "s_wait_bvhcnt" and self._target.generation >= 13:
                found = syntax_of(get_target("gfx1200")).forms(mnemonic)  # llc has it, and llvm-mc not yet
            self._forms[mnemonic] = found
        return found

    def _resolve_alias(self, mnemonic: str) -> str:
        row = _MNEMONICS.find(mnemonic)
        for alias in row[0].split() if row else []:
            gpus, _, aliased = alias.partition(":")
            if gpus in self._gpu_sets:
                return aliased
        return mnemonic

    def _read_forms(self, mnemonic: str) -> list[Form]:
        row = _MNEMONICS.find(mnemonic)
        if row is None:
            return []
        forms: list[Form] = []
        for each in row[2].split():
            gpus, variant, ending, template = each.split(":")
            if gpus in self._gpu_sets:
                forms.append(Form(mnemonic, int(variant), row[1] + ending, template))
        return sorted(forms, key=self._rank)

    def _rank(self, form: Form) -> int:
        """Of opcodes that are written alike, the one that the compiler would use here comes first."""
        target, name = self._target, form.name
        is_unusual = ("_fake16" if target.has("real-true16") else "_t16") in name
        is_unusual |= ("_w64" if target.wave32 else "_w32") in name
        is_unusual |= "_e96" in name  # the long VOPD is for when the other will not do
        return 2 * form.variant + int(is_unusual)

    def forms_of(self, code: Opcode) -> list[Form]:
        """The ways to write an opcode. Empty if this GPU lacks it, or only MIR has it."""
        found = self._forms_by_opcode.get(code)
        if found is None:
            found = self._forms_by_opcode[code] = self._find_forms(code)
        return found

    def _find_forms(self, code: Opcode) -> list[Form]:
        for name in (code.name, code.name + "_gfx9", code.name.rpartition("_")[0]):
            forms = (
                self._forms_named(name) if name.startswith(code.name) or code.name.endswith(_COPIES) else []
            )
            if forms:
                return forms
        return []

    def _forms_named(self, name: str) -> list[Form]:
        words = name.lower().split("_")
        renamed = _RENAMED.find(name)
        mnemonics = ["_".join(words[:count]) for count in range(len(words), 0, -1)]
        for mnemonic in (renamed[0].split() if renamed else []) + mnemonics:
            forms = [form for form in self.forms(mnemonic) if form.name == name]
            if forms:
                return forms
        return []

    def constants(self) -> dict[str, int]:
        """The names of hardware registers, messages and their operations."""
        if not self._constants:
            listed = _RETIRED_CONSTANTS.get(self._target.version[:2], "") + " "
            pairs = [
                each.partition("=") for each in (listed + _CONSTANTS.row(self._constants_row)[0]).split()
            ]
            self._constants = {name: int(value) for name, _, value in pairs}
        return self._constants


_syntaxes: Final[dict[Target, Syntax]] = {}


def syntax_of(target: Target) -> Syntax:
    found = _syntaxes.get(target)
    if found is None:
        found = _syntaxes[target] = Syntax(target)
    return found


def is_mnemonic(name: str) -> bool:
    """Whether any GPU has it."""
    return _MNEMONICS.find(name) is not None


def all_mnemonics() -> list[str]:
    return [name for name in _MNEMONICS.rows() if "::" not in name]
