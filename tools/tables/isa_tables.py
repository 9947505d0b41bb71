"""Pack the records of dump_isa.cpp into the opcode, register and GPU tables."""

import re

from dumper import HERE, Dump, Pool, Record, write_table

# Bits of TSFlags (SIDefines.h). Capitals become `isa.kinds` flags, the rest become traits.
TARGET_FLAGS = {
    0: "SALU", 1: "VALU", 2: "SOP1", 3: "SOP2", 4: "SOPC", 5: "SOPK", 6: "SOPP", 7: "VOP1",
    8: "VOP2", 9: "VOPC", 10: "VOP3", 12: "VOP3P", 13: "VINTRP", 14: "SDWA", 15: "DPP",
    16: "TRANS", 17: "MUBUF", 18: "MTBUF", 19: "SMEM", 20: "MIMG", 21: "VIMAGE", 22: "VSAMPLE",
    23: "EXPORT", 24: "FLAT", 25: "DS", 26: "spill", 28: "LDSDIR", 29: "VINTERP", 30: "vopd3",
    32: "VM_CNT", 33: "EXP_CNT", 34: "LGKM_CNT", 37: "gather4", 38: "TENSOR_CNT",
    39: "SCALAR_STORE", 41: "ASYNC_CNT", 42: "op-sel", 43: "MAYBE_ATOMIC", 49: "packed",
    50: "d16-buffer", 51: "FLAT_GLOBAL", 53: "fp-atomic", 54: "MAI", 55: "DOT",
    56: "FLAT_SCRATCH", 57: "ATOMIC_NO_RETURN", 58: "ATOMIC_RETURN", 59: "WMMA",
    60: "tied-source-not-read", 62: "GWS", 63: "SWMMAC",
}  # fmt: skip

# LLVM numbers MIMGEncoding in the order of these names.
IMAGE_ENCODINGS = ["gfx10", "gfx10-nsa", "gfx11", "gfx11-nsa", "gfx12", "gfx13", "gfx6", "gfx8", "gfx90a"]

# The bit numbers and row layouts above come from no header, so a new LLVM must still agree here.
SPOT_CHECKS = {
    "S_LOAD_DWORD_IMM": {"SMEM", "LGKM_CNT"},
    "GLOBAL_ATOMIC_ADD_RTN": {"FLAT_GLOBAL", "ATOMIC_RETURN", "MAYBE_ATOMIC"},
    "DS_GWS_INIT": {"DS", "GWS"},
    "IMAGE_SAMPLE_V1_V2_nsa_gfx11": {"MIMG", "sampler", "point-sample", "image-encoding=gfx11-nsa"},
    "IMAGE_BVH_INTERSECT_RAY_sa_gfx10": {"bvh"},
}

NUMBERED_REGISTER = re.compile(r"(sgpr|vgpr|agpr|ttmp)\d")
ENCODING_ONLY_REGISTER = re.compile(r"_(ci|vi|gfxpre11|gfx11plus)(_|$)")


def write_all(dump: Dump) -> None:
    write_opcodes(dump)
    write_registers(dump)
    write_gpus(dump)


def operand_names(dump: Dump) -> dict[int, str]:
    """Spell LLVM's operand name numbers."""
    opcodes = {opcode["name"]: opcode for opcode in dump["opcodes"]}
    names = {-1: ""}
    for line in (HERE / "operand_names.tsv").read_text().splitlines():
        if not line.startswith("#"):
            name, example, position = line.split("\t")
            names[opcodes[example]["operands"][int(position)]["name"]] = name
    return names


def properties_of(opcode: Record) -> list[str]:
    found = [name for bit, name in TARGET_FLAGS.items() if opcode["flags"] >> bit & 1]
    for name, value in sorted(opcode["traits"].items()):
        if name == "image-encoding":
            found.append(f"{name}={IMAGE_ENCODINGS[int(value)]}")
        elif value:
            found.append(name if value is True else f"{name}={value}")
    missing = SPOT_CHECKS.get(opcode["name"], set()) - set(found)
    if missing:
        raise SystemExit(f"{opcode['name']} lacks {missing}: LLVM's flag layout has changed")
    return found


def write_opcodes(dump: Dump) -> None:
    names = operand_names(dump)
    bits = {each["name"]: each["bits"] for each in dump["classes"]}
    layouts, profiles = Pool(), Pool()

    def slot(operand: Record) -> str:
        fields = [names[operand["name"]], operand["class"], bits.get(operand["class"], 0)]
        return ":".join(map(str, [*fields, operand["tied"], int(operand["early_clobber"])]))

    rows = {}
    for opcode in dump["opcodes"]:
        profile = [
            " ".join(properties_of(opcode)),
            " ".join(opcode["implicit_defs"]),
            " ".join(opcode["implicit_uses"]),
            f"{opcode['defs']}\t{opcode['size']}\t{opcode['schedule']}",
        ]
        layout = " ".join(map(slot, opcode["operands"]))
        rows[opcode["name"]] = f"{profiles.number(chr(9).join(profile))}\t{layouts.number(layout)}"
    write_table("opcodes", rows)
    write_table("opcode_profiles", profiles.rows())
    write_table("operand_layouts", layouts.rows())


def write_registers(dump: Dump) -> None:
    named = [
        each
        for each in dump["registers"]
        if not NUMBERED_REGISTER.match(each["name"]) and not ENCODING_ONLY_REGISTER.search(each["name"])
    ]
    # Widest first, so that the parts of a pair lie side by side; each starts on a 32-bit boundary.
    position: dict[int, int] = {}
    free = 0
    for each in sorted(named, key=lambda each: (-len(each["units"]), each["name"])):
        if each["units"][0] not in position:
            position.update(zip(each["units"], range(free, free + len(each["units"])), strict=True))
            free += len(each["units"]) + len(each["units"]) % 2
    write_table(
        "special_registers",
        {
            each["name"]: f"{position[each['units'][0]]}\t{len(each['units'])}\t{int(each['allocatable'])}"
            for each in named
        },
    )
    single = {each["name"] for each in dump["registers"] if len(each["units"]) == 2}
    single |= {"scc", "mode"}
    write_table(
        "register_masks",
        {
            mask["name"]: " ".join(
                name
                for name in mask["preserved"]
                if name in single and not ENCODING_ONLY_REGISTER.search(name)
            )
            for mask in dump["masks"]
        },
    )


def write_gpus(dump: Dump) -> None:
    models = Pool()
    rows = {}
    for gpu in dump["gpus"]:
        model = " ".join(",".join(map(str, each)) for each in gpu["schedule"])
        version = ".".join(map(str, gpu["version"]))
        fields = [gpu["canonical"] or gpu["name"], version, models.number(model), " ".join(gpu["features"])]
        rows[gpu["name"]] = "\t".join(fields)
    write_table("gpus", rows)
    write_table("schedules", models.rows())
    write_table("features", {each["name"]: " ".join(each["implies"]) for each in dump["features"]})
