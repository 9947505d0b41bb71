import random

import pytest
from alu_programs import apply_edits
from support import mir, mir_function

from wavefence.formats.mir.writer import spell
from wavefence.ir.edit import INSERT_AFTER, INSERT_BEFORE, REPLACE, Edit
from wavefence.ir.instruction import build
from wavefence.isa import kinds
from wavefence.isa.delay_fields import unpack_delay
from wavefence.llc.passes.delay_alu import InsertDelayAlu
from wavefence.repair.delay_upkeep import keep_delays_true

SHORT = {
    "valu": "$vgpr0 = V_MOV_B32_e32 $vgpr0, implicit $exec",
    "trans": "$vgpr0 = V_RCP_F32_e32 $vgpr0, implicit $mode, implicit $exec",
    "salu": "$sgpr0 = S_MOV_B32 $sgpr0",
    "nop": "S_NOP 0",
    "vnop": "V_NOP_e32 implicit $exec",
    "clause": "S_CLAUSE 7",
    "meta": "$vgpr5 = IMPLICIT_DEF",
    "fork": "S_CBRANCH_SCC1 %bb.2, implicit $scc",
}
NEW = {"nop": build("S_NOP", 0), "vnop": build("V_NOP_e32"), "clause": build("S_CLAUSE", 7)}


def edited(words):
    """`+x` is to be inserted before the next word, `>x` after the last one, and `-x` is to be removed."""
    lines, plan = [], []
    position = 0
    for word in words.split():
        name = word.lstrip("+>-")
        if word[0] in "+>":
            action = INSERT_BEFORE if word[0] == "+" else INSERT_AFTER
            plan.append((action, position - (word[0] == ">"), [NEW[name]]))
            continue
        if word[0] == "-":
            plan.append((REPLACE, position, []))
        lines.append(name if name.startswith("bb.") else SHORT.get(name, f"S_DELAY_ALU .id0_{name}"))
        position += not name.startswith("bb.")
    function = mir_function(mir("\n".join(lines)), "gfx1100")
    sites = [site for block in function.blocks for site in block.sites]
    apply_edits(function, keep_delays_true(function, [Edit(how, sites[at], new) for how, at, new in plan]))
    names = {line: name for name, line in SHORT.items()}
    texts = [spell(site.instruction) for block in function.blocks for site in block.sites]
    return " ".join(names.get(text, text.removeprefix("S_DELAY_ALU .id0_")) for text in texts)


def pair(skip, first="VALU_DEP_1"):
    return f"{first}_skip_{skip}_id1_VALU_DEP_1"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        # Nothing comes between a hint and its instruction.
        ("valu VALU_DEP_1 +nop valu", "valu nop VALU_DEP_1 valu"),
        ("valu VALU_DEP_1 >nop meta +nop valu", "valu nop nop VALU_DEP_1 meta valu"),
        ("valu VALU_DEP_1 bb.1: +nop valu", "valu nop valu"),
        ("valu VALU_DEP_1 +clause valu", "valu clause valu"),
        # Distances to producers.
        ("valu VALU_DEP_1 +vnop valu", "valu vnop VALU_DEP_2 valu"),
        ("+vnop valu VALU_DEP_1 valu", "vnop valu VALU_DEP_1 valu"),
        ("valu >vnop >vnop >vnop VALU_DEP_1 valu", "valu vnop vnop vnop VALU_DEP_4 valu"),
        ("valu >vnop >vnop >vnop >vnop VALU_DEP_1 valu", "valu vnop vnop vnop vnop valu"),
        ("valu -vnop VALU_DEP_2 valu", "valu VALU_DEP_1 valu"),
        ("valu >vnop trans VALU_DEP_1 valu", "valu vnop trans VALU_DEP_2 valu"),
        ("trans >vnop TRANS32_DEP_1 valu", "trans vnop TRANS32_DEP_1 valu"),
        ("trans -trans TRANS32_DEP_2 valu", "trans TRANS32_DEP_1 valu"),
        ("salu >vnop SALU_CYCLE_1 salu", "salu vnop SALU_CYCLE_1 salu"),
        ("valu -valu VALU_DEP_1 valu", "valu valu"),
        ("valu VALU_DEP_1 -valu salu", "valu salu"),
        ("valu +vnop fork bb.1: nop bb.2: VALU_DEP_1 valu", "valu vnop fork nop VALU_DEP_2 valu"),
        ("valu fork bb.1: +vnop nop bb.2: VALU_DEP_1 valu", "valu fork vnop nop VALU_DEP_1 valu"),
        # The second of a pair.
        (f"valu {pair('NEXT')} valu +nop valu", f"valu {pair('SKIP_1')} valu nop valu"),
        (f"valu {pair('SKIP_1')} valu -nop valu", f"valu {pair('NEXT')} valu valu"),
        (f"valu {pair('NEXT')} valu valu >nop", f"valu {pair('NEXT')} valu valu nop"),
        (f"valu {pair('NEXT')} valu -valu", "valu VALU_DEP_1 valu"),
        (f"valu {pair('NEXT')} -salu valu", "valu VALU_DEP_1 valu"),
        (
            f"valu {pair('SKIP_4')} valu nop nop nop nop +nop valu",
            f"valu VALU_DEP_1 valu{' nop' * 5} VALU_DEP_1 valu",
        ),
        (
            f"valu {pair('SKIP_4')} valu clause valu valu valu +nop valu",
            "valu VALU_DEP_1 valu clause valu valu valu nop valu",
        ),
        (
            f"trans valu {pair('SAME', 'TRANS32_DEP_1')} +vnop valu",
            "trans valu vnop TRANS32_DEP_1_skip_SAME_id1_VALU_DEP_2 valu",
        ),
        (f"{pair('SKIP_1')} valu +nop SALU_CYCLE_1 valu", f"{pair('SKIP_1')} valu nop SALU_CYCLE_1 valu"),
    ],
)
def test_hints_follow_the_edits(before, after):
    assert edited(before) == after


def test_edits_far_from_any_hint_come_back_as_they_are():
    function = mir_function(mir(f"{SHORT['valu']}\nS_DELAY_ALU 1\n{SHORT['valu']}\nS_ENDPGM 0"), "gfx1100")
    edits = [Edit(INSERT_BEFORE, function.blocks[0].sites[-1], [NEW["vnop"]])]
    assert keep_delays_true(function, edits) == edits


def meanings(sites):
    """Each (producer, consumer) that the hints name, read as the hardware reads them."""
    named = set()
    for position, site in enumerate(sites):
        if site.instruction.opcode.name == "S_DELAY_ALU":
            first, skip, second = unpack_delay(site.instruction.operands[0].value)
            for dependency, consumer in ((first, position + 1), (second, position + 1 + skip)):
                if 1 <= dependency <= 7:
                    pipe = kinds.VALU | (kinds.TRANS if dependency > 4 else 0)
                    earlier = [
                        s for s in sites[:consumer] if s.instruction.kind & (kinds.VALU | kinds.TRANS) == pipe
                    ]
                    named.add((earlier[-(dependency - 4 if dependency > 4 else dependency)], sites[consumer]))
    return named


@pytest.mark.parametrize("seed", range(30))
def test_hints_name_the_same_instructions_after_random_edits(seed):
    chance = random.Random(seed)
    lines = [SHORT[chance.choice(["valu", "valu", "valu", "trans", "nop"])] for _ in range(40)]
    lines = [line.replace("vgpr0", "vgpr{}").format(*chance.choices(range(5), k=2)) for line in lines]
    function = mir_function(mir("\n".join(lines)), "gfx1100")
    InsertDelayAlu().run(function)
    (block,) = function.blocks
    before = meanings(block.sites)
    edits = [Edit(REPLACE, site, []) for site in block.sites if site.instruction.opcode.name == "S_NOP"][::2]
    for site in chance.sample(block.sites, 12):
        edits.append(
            Edit(chance.choice([INSERT_BEFORE, INSERT_AFTER]), site, [NEW[chance.choice(["nop", "vnop"])]])
        )
    apply_edits(function, keep_delays_true(function, edits))

    def valus_between(producer, consumer):
        run = block.sites[block.sites.index(producer) : block.sites.index(consumer)]
        return sum(site.instruction.kind & (kinds.VALU | kinds.TRANS) == kinds.VALU for site in run)

    in_reach = {
        each for each in before if each[0].instruction.kind & kinds.TRANS or valus_between(*each) <= 4
    }
    assert in_reach
    assert meanings(block.sites) == in_reach
