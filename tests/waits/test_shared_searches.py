"""What is worked out once and shared must equal what would be worked out each time."""

import random

from assembly_sources import functions

from wavefence.checkers.repeats import check_binary_function
from wavefence.checkers.waits.trace import NearestBefore
from wavefence.ir.kernel import KernelMetadata

FAULTY = b"global_load_dword v2, v[0:1], off\ns_cbranch_scc1 .L\nv_nop\n.L:\nv_mov_b32 v3, v2\ns_endpgm\n"
METADATA = KernelMetadata("k", 256, None, 0, 0, False, 8, 16, 4, 0, 64, ())


def is_nop(instruction):
    return instruction.opcode.name == "S_NOP"


def searched_afresh(block):
    queue = [block]
    for later in queue:
        for earlier in later.predecessors:
            if earlier not in queue:
                queue.append(earlier)
    return next((site for each in queue for site in each.sites[::-1] if is_nop(site.instruction)), None)


def test_the_nearest_instruction_is_the_one_that_a_search_backwards_meets_first():
    found = 0
    for seed in range(60):
        chance = random.Random(seed)
        lines = [
            f".L{number}:\n{'s_nop 0' * (chance.random() < 0.2)}\ns_cbranch_scc1 .L{chance.randrange(12)}"
            for number in range(12)
        ]
        (function,) = functions("\n".join([*lines, "s_endpgm\n"]).encode(), "gfx900")
        nearest = NearestBefore(function, is_nop)
        for block in function.blocks:
            expected = searched_afresh(block)
            assert nearest.find(block, len(block.sites)) is expected
            found += expected is not None
    assert found > 300


def test_a_repeat_needs_the_same_metadata_but_not_the_same_name():
    (function,) = functions(FAULTY, "gfx900")

    def checked_with(**changes):
        function.kernel.metadata = METADATA._replace(**changes)
        return check_binary_function(function, frozenset())

    first = checked_with()
    assert checked_with(name="other") is first
    assert checked_with(group_segment_fixed_size=1024) is not first


def test_stored_findings_keep_their_paths_when_the_function_is_freed():
    (function,) = functions(FAULTY, "gfx900")
    (finding,) = check_binary_function(function, frozenset())
    function.release()
    assert [[site.line for site in block.sites] for block in finding.path] == [[1], [5]]
