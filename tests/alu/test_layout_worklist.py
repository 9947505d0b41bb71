"""The order of visits that the two ALU passes need in order to equal llc."""

from wavefence.ir.function import Block
from wavefence.llc.passes.layout_worklist import LayoutWorklist


def test_a_block_that_is_added_again_comes_before_the_rest_of_the_layout():
    first, second, third = blocks = [Block(index, "") for index in range(3)]
    worklist = LayoutWorklist(blocks)
    assert [worklist.take(), worklist.take()] == [first, second]
    worklist.add(first)
    worklist.add(third)  # still queued, so it keeps its place
    assert [worklist.take(), worklist.take(), worklist.take()] == [first, third, None]
