"""The clause checker, and the upkeep of clauses under other repairs."""

import random

import pytest
from memory_programs import memory_file
from support import mir, mir_function

from wavefence.checkers.clauses.check import check_clauses
from wavefence.formats.mir.reader import MirOptions, read_mir
from wavefence.ir.edit import INSERT_AFTER, INSERT_BEFORE, REPLACE, Edit
from wavefence.ir.instruction import Site, build
from wavefence.llc.passes.clauses import InsertHardClauses
from wavefence.repair.clause_upkeep import keep_clauses_true

# Programs are written as words. A number is an s_clause that covers so many instructions.
LINES = {
    "load": "$vgpr0 = GLOBAL_LOAD_DWORD $vgpr2_vgpr3, 0, 0, implicit $exec",
    "buffer": "$vgpr0 = BUFFER_LOAD_DWORD_OFFSET $sgpr0_sgpr1_sgpr2_sgpr3, 0, 0, 0, 0, implicit $exec",
    "flat": "$vgpr0 = FLAT_LOAD_DWORD $vgpr2_vgpr3, 0, 0, implicit $exec, implicit $flat_scr",
    "store": "GLOBAL_STORE_DWORD $vgpr2_vgpr3, $vgpr0, 0, 0, implicit $exec",
    "smem": "$sgpr4 = S_LOAD_DWORD_IMM $sgpr0_sgpr1, 0, 0",
    "read": "$vgpr0 = DS_READ_B32_gfx9 $vgpr1, 0, 0, implicit $exec",
    "write": "DS_WRITE_B32_gfx9 $vgpr1, $vgpr1, 0, 0, implicit $exec",
    "gds": "$vgpr0 = DS_READ_B32 $vgpr1, 0, 1, implicit $m0, implicit $exec",
    "valu": "V_NOP_e32 implicit $exec",
    "salu": "$sgpr0 = S_MOV_B32 0",
    "inv": "S_DCACHE_INV",
    "nop": "S_NOP 0",
    "delay": "S_DELAY_ALU 0",
    "sleep": "S_SLEEP 1",
    "trap": "S_TRAP 2",
    "wait": "S_WAITCNT 0",
    "depctr": "S_WAITCNT_DEPCTR 0",
    "meta": "$vgpr9 = IMPLICIT_DEF",
    "label": "bb.1:",
    "end": "S_ENDPGM 0",
}
WORDS = {line.rpartition(" = ")[2].split()[0]: word for word, line in LINES.items()}


def program(words, gpu):
    lines = [LINES.get(word) or f"S_CLAUSE {int(word, 0) - 1}" for word in words.split()]
    return mir_function(mir("\n".join(lines)), gpu)


def sites_of(function):
    return [site for block in function.blocks for site in block.sites]


def word_for(instruction):
    name = instruction.opcode.name
    return str(instruction.operands[0].value + 1) if name == "S_CLAUSE" else WORDS.get(name, name)


def apply(function, edits):
    def given(site, action):
        return [edit.instructions for edit in edits if edit.site is site and edit.action == action]

    for block in function.blocks:
        groups = []
        for site in block.sites:
            own = given(site, REPLACE) or [[site.instruction]]
            groups += given(site, INSERT_BEFORE) + own + given(site, INSERT_AFTER)
        block.sites = [Site(instruction) for group in groups for instruction in group]
    return " ".join(word_for(site.instruction) for site in sites_of(function))


@pytest.mark.parametrize(
    ("gpu", "words"),
    [
        ("gfx1010", "3 load buffer store salu"),
        ("gfx1030", "63" + " load" * 63),
        ("gfx1100", "32" + " load" * 32),
        ("gfx1100", "5 load nop meta sleep delay buffer"),
        ("gfx1100", "2 read write 2 valu valu 2 smem smem label end"),
        ("gfx1200", "4 load trap salu salu"),
        ("gfx1250", "2 load store"),
        ("gfx1100", "0x204 load load load nop"),
    ],
)
def test_what_the_manuals_allow_is_clean(gpu, words):
    assert check_clauses(program(words, gpu)) == []


@pytest.mark.parametrize(
    ("gpu", "words", "rule", "severity", "place", "repaired"),
    [
        ("gfx1100", "33" + " load" * 33, "length", "error", 0, "32"),
        ("gfx1100", "33" + " valu" * 33, "length", "warning", 0, "32"),
        ("gfx1250", "64" + " load" * 64, "length", "error", 0, "63"),
        ("gfx1030", "1 load", "length", "error", 0, "load"),
        ("gfx1250", "3 load load flat", "class", "error", 3, "2"),
        ("gfx1030", "3 load load store", "class", "error", 3, "2"),
        ("gfx1200", "4 load load nop store", "class", "error", 4, "2"),
        ("gfx1100", "3 load valu load", "class", "error", 2, "load"),
        ("gfx1100", "3 load load salu", "member", "error", 3, "2"),
        ("gfx1100", "3 smem smem inv", "member", "error", 3, "2"),
        ("gfx1100", "3 read read gds", "member", "error", 3, "2"),
        ("gfx1100", "3 load load end", "member", "error", 3, "2"),
        ("gfx1100", "5 load load 2 load load", "member", "error", 3, "2"),
        ("gfx1200", "3 load load sleep", "member", "error", 3, "2"),
        ("gfx1200", "3 nop load load", "member", "error", 1, "nop"),
        ("gfx1100", "0x204 load load nop load", "member", "error", 3, str(0x202)),
        ("gfx1100", "4 valu valu delay valu", "member", "warning", 3, "2"),
        ("gfx1030", "4 load load wait load", "member", "error", 3, "2"),
        ("gfx1100", "4 load load wait load", "member", "warning", 3, "2"),
        ("gfx1200", "4 load load wait load", "member", "note", 3, "2"),
        ("gfx1200", "5 load load wait load salu", "member", "error", 5, "4"),
        ("gfx1010", "2 depctr smem smem", "member", "note", 1, "depctr"),
        ("gfx1100", "3 load load label load", "extent", "error", 3, "2"),
        ("gfx1100", "3 load load", "extent", "error", 0, "2"),
    ],
)
def test_a_fault_is_one_finding_whose_repair_ends_the_clause_before_it(
    gpu, words, rule, severity, place, repaired
):
    function = program(words, gpu)
    (finding,) = check_clauses(function)
    assert (finding.rule.name, finding.severity) == ("clause-" + rule, severity)
    assert finding.site is sites_of(function)[place]
    assert apply(function, finding.edits).split()[0] == repaired
    assert [each for each in check_clauses(function) if each.severity != "note"] == []


def test_a_clause_in_a_bundle_is_checked():
    body = f"BUNDLE {{\n S_CLAUSE 1\n {LINES['load']}\n {LINES['flat']}\n}}"
    assert [each.rule.name for each in check_clauses(mir_function(mir(body), "gfx1100"))] == ["clause-class"]


NEW = {"nop": build("S_NOP", 0), "wait": build("S_WAITCNT", 0), "valu": build("V_NOP_e32")}


@pytest.mark.parametrize(
    ("words", "changes", "expected"),
    [
        ("2 load load", [(INSERT_BEFORE, 1, "wait")], "wait 2 load load"),
        ("2 load load", [(INSERT_AFTER, 0, "valu")], "valu 2 load load"),
        ("2 load load salu", [(INSERT_AFTER, 2, "wait")], "2 load load wait salu"),
        ("2 load load", [(INSERT_BEFORE, 2, "nop")], "3 load nop load"),
        ("2 load load", [(INSERT_BEFORE, 2, "wait")], "load wait load"),
        ("4 load load load load", [(INSERT_BEFORE, 3, "wait")], "2 load load wait 2 load load"),
        ("3 load load load", [(INSERT_AFTER, 1, "valu")], "load valu 2 load load"),
        ("3 load nop load", [(REPLACE, 2, "")], "2 load load"),
        ("3 load nop load", [(REPLACE, 2, "nop")], "3 load nop load"),
        ("3 load nop load", [(REPLACE, 2, "nop nop")], "4 load nop nop load"),
        ("2 valu valu", [(INSERT_BEFORE, 2, "valu")], "3 valu valu valu"),
        (
            "32" + " load" * 32,
            [(INSERT_BEFORE, 2, "nop nop")],
            "32 load nop nop" + " load" * 29 + " 2 load load",
        ),
        ("0x204 load load load load", [(INSERT_BEFORE, 3, "nop")], "514 load load nop 514 load load"),
    ],
)
def test_upkeep(words, changes, expected):
    function = program(words, "gfx1100")
    sites = sites_of(function)
    edits = [Edit(action, sites[at], [NEW[word] for word in new.split()]) for action, at, new in changes]
    assert apply(function, keep_clauses_true(function, edits)) == expected


def test_upkeep_builds_on_the_repair_of_the_clause_itself():
    function = program("5 load load load salu load", "gfx1100")
    edits = check_clauses(function)[0].edits + [Edit(INSERT_BEFORE, sites_of(function)[3], [NEW["wait"]])]
    assert apply(function, keep_clauses_true(function, edits)) == "2 load load wait load salu load"


@pytest.mark.parametrize("gpu", ["gfx1010", "gfx1030", "gfx1100", "gfx1200", "gfx1250"])
def test_our_clauses_are_clean_and_stay_so_under_random_edits(gpu):
    chance = random.Random(gpu)
    for each in read_mir(memory_file(gpu, functions=30), "random.mir", MirOptions(gpu)).functions:
        function = each.code
        InsertHardClauses().run(function)
        assert check_clauses(function) == []
        edits = [
            Edit(action, site, chance.sample(list(NEW.values()), chance.randrange(action != REPLACE, 3)))
            for site in sites_of(function)
            for action in (INSERT_BEFORE, INSERT_AFTER, REPLACE)
            if chance.random() < 0.1 and (action != REPLACE or site.instruction.opcode.name == "S_NOP")
        ]
        apply(function, keep_clauses_true(function, edits))
        assert check_clauses(function) == []
