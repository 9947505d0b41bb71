"""Pack the records of dump_syntax.cpp into the tables that `wavefence.isa.syntax` reads."""

import re
from collections import defaultdict

from dumper import Dump, Pool, Record, write_table
from isa_tables import operand_names

# What number an operand holds, by its OperandType (SIDefines.h) from the first of the target's own.
FIRST_TARGET_TYPE = 13
NUMBER_TYPES = [
    "i32", "i64", "i16", "f32", "f64", "bf16", "f16", "2bf16", "2f16", "2f16", "2i16", "i64", "2f16", "i32",
    "f32", "f64", "i16", "i32", "i64", "bf16", "f16", "f32", "f64", "2i16", "2bf16", "2f16",
    "i32", "f32", "f16", "f64", "i32", "f32", "f64",
]  # fmt: skip
BRANCH_TYPE = 4

TOKEN = re.compile(r"\w+:\[[^\]]*\]|\w+:\S+|[a-z]+\[\d+:\d+\]|[\w.]+(?:\([^)]*\))?")
MODIFIER = re.compile(r"\w+:")
VALUE = re.compile(r"0|\w+\(|mrt0|p10|attr0")
SPELLED_VALUES = {"mrt0": "t", "p10": "p", "attr0.x": "A"}
FIXED_OPERANDS = {"vcc": "vcc", "vcc_lo": "vcc", "off": "off", "m0": "m0"}

# The matcher's row layout and the operand types come from no header, so a new LLVM must agree here.
SPOT_CHECKS = {
    "V_ADD_F64_vi": "0:v:64: 2:vsk:64:f64 4:vsk:64:f64;",
    "V_MADAK_F16_vi": "0:v:32: 1:vsk:32:f16 2:v:32: 3:k:0:f16;",
    "S_BRANCH_vi": "0:jk:0:;",
}


class Templates:
    """Turns the way that LLVM prints an opcode into a row of `operand_templates`."""

    def __init__(self, isa: Dump, syntax: Dump) -> None:
        self.opcodes = isa["opcodes"]
        self.by_name = {each["name"]: each for each in self.opcodes}
        self.names = operand_names(isa)
        self.classes = {each["id"]: each for each in isa["classes"]}
        self.files = {
            each["class"]: "".join(file for file in "vas" if f"{file}gpr0" in each["members"])
            for each in syntax["members"]
        }
        self.pseudos: dict[str, list[Record]] = defaultdict(list)
        for each in syntax["pseudos"]:
            self.pseudos[self.opcodes[each["real"]]["name"]].append(self.opcodes[each["pseudo"]])
        self.lane_masks = {
            operand["by_mode"]
            for each in syntax["spellings"]
            if self.opcodes[each["opcode"]]["name"] in ("V_CMP_EQ_U32_e64_vi", "V_CNDMASK_B32_e64_vi")
            for operand in each["operands"]
            if operand.get("register", "").startswith("s[")
        }

    def pseudo(self, real: Record) -> Record:
        """The opcode that MIR has for this encoding. Of several, the plainest that ties nothing."""
        name = real["name"]
        if name not in self.pseudos:  # a copy that differs only in how it spells vcc
            name = re.sub(r"_w(32|64)(?=_gfx)", "", name)
        if name.replace("dpp8", "dpp") in self.pseudos:  # DPP8 has none, and lacks flags such as TRANS
            name = name.replace("dpp8", "dpp")
        choices = self.pseudos.get(name, [self.by_name.get(name, real)])
        return min(
            choices,
            key=lambda each: (
                "twoaddr" in each["name"],
                -len(each["name"]) if name.startswith(each["name"]) else 0,
                len(each["name"]),
            ),
        )

    def position(self, real: Record, at: int) -> int:
        """Where the pseudo opcode has an operand of the real one."""
        name = real["operands"][at]["name"]
        names = [each["name"] for each in self.pseudo(real)["operands"]]
        return names.index(name) if name >= 0 else at

    def place(self, real: Record, at: int, operand: Record, token: str) -> str:
        kind = operand["type"] - FIRST_TARGET_TYPE
        number = NUMBER_TYPES[kind] if 0 <= kind < len(NUMBER_TYPES) else ""
        accepts, bits = "", 0
        if "class" in operand:
            holder = self.classes[operand["class"]]
            accepts, bits = self.files[operand["class"]], holder["bits"]
            accepts += "m" * (operand["by_mode"] in self.lane_masks) + "L" * ("Lo128" in holder["name"])
            accepts += "k" * bool(number) + "o" * real["name"].startswith("EXP")
            bits = 32 if token == "v0" else bits
        else:
            accepts = SPELLED_VALUES.get(token, "jk" if operand["type"] == BRANCH_TYPE else "k")
            if self.names[real["operands"][at]["name"]] == "offset":  # of a scalar load
                accepts += "b?" if real["name"].endswith("_si") else "?"
            accepts += "?" * real["name"].startswith("S_ENDPGM")
        return f"{self.position(real, at)}:{accepts}:{bits}:{number}"

    def template(self, spelling: Record) -> str:
        """Its operands in the order written, then the words that must follow them."""
        real, operands = self.opcodes[spelling["opcode"]], spelling["operands"]
        tokens = tokens_of(spelling["text"])
        if len(operands) == 1 and "changed" in operands[0] and real["name"].startswith("S_"):
            return self.place(real, 0, operands[0], "") + ";"
        unprinted = {at: each["register"] for at, each in enumerate(operands) if "register" in each}
        places, words = [], []
        for index, token in enumerate(tokens):
            found = [at for at, name in unprinted.items() if name == token]
            if not found and token == "v0":  # GWS takes a pair on gfx90a, but only to be aligned
                found = list(unprinted)
            if not found and VALUE.match(token):
                changed = [
                    (at, tokens_of(each["changed"])) for at, each in enumerate(operands) if "changed" in each
                ]
                found = [at for at, other in changed if other[index] != token]
            if found:
                unprinted.pop(found[0], None)
                places.append(self.place(real, found[0], operands[found[0]], token))
            elif token in FIXED_OPERANDS:
                places.append(FIXED_OPERANDS[token])
            else:
                words.append(token)
        template = f"{' '.join(places)};{' '.join(words)}"
        if SPOT_CHECKS.get(real["name"], template) != template:
            raise SystemExit(f"{real['name']} reads as {template}: LLVM's layouts have changed")
        return template


def tokens_of(text: str) -> list[str]:
    tokens = TOKEN.findall(re.sub(r"/\*.*?\*/", "", text))
    return [token for token in tokens[1:] if not MODIFIER.match(token) and not token.startswith("v_dual_")]


def shared_start(names: list[str]) -> str:
    stem = min(names, default="")
    while not max(names, default="").startswith(stem):
        stem = stem[:-1]
    return stem


def write_all(isa: Dump, syntax: Dump) -> None:
    templates = Templates(isa, syntax)
    spellings = {(each["opcode"], each["mode"]): each for each in syntax["spellings"]}
    shapes = {
        key: f"{templates.template(each)};{isa['opcodes'][key[0]]['size']}" for key, each in spellings.items()
    }
    # For each mnemonic, its forms in the order that LLVM tries them, with the GPUs that have each.
    forms: dict[str, dict[tuple[int, str, str], int]] = defaultdict(lambda: defaultdict(int))
    for match in syntax["matches"]:
        real, key = isa["opcodes"][match["opcode"]], (match["opcode"], match["mode"])
        if "_pad_s_nop" not in real["name"]:
            second = re.search(r" :: (\w+)", spellings[key]["text"])
            mnemonic = match["mnemonic"] + (f"::{second[1]}" if second else "")
            forms[mnemonic][match["variant"], templates.pseudo(real)["name"], shapes[key]] |= match["gpus"]
    aliases: dict[str, dict[str, int]] = defaultdict(dict)
    for alias in syntax["aliases"]:
        aliases[alias["mnemonic"]][alias["meaning"]] = alias["gpus"]
    sets = write_mnemonics(forms, aliases)
    write_renamed(forms, aliases)
    write_gpus(syntax, sets)


def write_mnemonics(
    forms: dict[str, dict[tuple[int, str, str], int]], aliases: dict[str, dict[str, int]]
) -> Pool:
    sets, templates = Pool(), Pool()
    rows = {}
    for mnemonic in sorted({*forms, *aliases}):
        own = forms.get(mnemonic, {})
        stem = shared_start([name for _, name, _ in own])
        listed = [
            f"{sets.number(str(gpus))}:{variant}:{name[len(stem) :]}:{templates.number(template)}"
            for (variant, name, template), gpus in own.items()
        ]
        meanings = [f"{sets.number(str(gpus))}:{name}" for name, gpus in aliases.get(mnemonic, {}).items()]
        rows[mnemonic] = f"{' '.join(meanings)}\t{stem}\t{' '.join(listed)}"
    write_table("mnemonics", rows)
    write_table("operand_templates", templates.rows())
    return sets


def write_renamed(
    forms: dict[str, dict[tuple[int, str, str], int]], aliases: dict[str, dict[str, int]]
) -> None:
    """The mnemonics of each opcode, but for those that its name starts with or leads to."""
    renamed: dict[str, set[str]] = defaultdict(set)
    for mnemonic, own in forms.items():
        for (_, name, _), gpus in own.items():
            words = name.lower().split("_")
            starts = ["_".join(words[:count]) for count in range(1, len(words) + 1)]
            for start in starts:
                gpus &= ~aliases.get(start, {}).get(mnemonic, 0)
            if gpus and mnemonic not in starts:
                renamed[name].add(mnemonic)
    write_table("renamed_opcodes", {name: " ".join(sorted(each)) for name, each in renamed.items()})


def write_gpus(syntax: Dump, sets: Pool) -> None:
    constants = Pool()
    rows = {}
    for index, gpu in enumerate(syntax["gpus"]):
        member_of = [number for number, gpus in sets.rows().items() if int(gpus) >> index & 1]
        named = " ".join(f"{name}={value}" for name, value in gpu["constants"].items())
        rows[gpu["name"]] = f"{' '.join(member_of)}\t{constants.number(named)}"
    write_table("syntax_gpus", rows)
    write_table("named_constants", constants.rows())
