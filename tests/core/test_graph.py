"""The solver, the path searches, cloning and block orders, against their definitions on random graphs."""

import random
from itertools import pairwise

import pytest

from wavefence.context import Context
from wavefence.graph import flow
from wavefence.graph.cloning import clone_blocks
from wavefence.graph.dataflow import solve_bits
from wavefence.graph.paths import shortest_path
from wavefence.ir.function import Function
from wavefence.isa.target import get_target


def random_function(seed):
    chance = random.Random(seed)
    function = Function("f", get_target("gfx942"), Context())
    blocks = [function.add_block() for _ in range(chance.randint(2, 12))]
    for block in blocks[:-1]:
        for successor in {block.index + 1, chance.randrange(len(blocks))}:
            block.link(blocks[successor])
    return function


@pytest.fixture
def functions():
    return [random_function(seed) for seed in range(60)]


def test_control_dependences_meet_their_definition(functions):
    for function in functions:
        tree, dependences = flow.control_dependences(function)
        for block in function.blocks:
            assert dependences[block.index] == [
                branch
                for branch in function.blocks
                if any(tree.dominates(block, successor) for successor in branch.successors)
                and (branch is block or not tree.dominates(block, branch))
            ]


def test_loops_are_contiguous_and_forward_edges_stay_forward(functions):
    for function in functions:
        plain, order = flow.reverse_post_order(function), flow.loops_first_order(function)
        assert sorted(order, key=plain.index) == plain
        for loop in filter(None, flow.innermost_loops(function)):
            start = order.index(loop.header)
            assert set(order[start : start + len(loop.blocks)]) == set(loop.blocks)
        for block in plain:
            for successor in block.successors:
                if plain.index(successor) > plain.index(block):
                    assert order.index(successor) > order.index(block)


def test_a_backward_problem_finds_what_the_path_search_reaches(functions):
    for function in functions:
        blocks = function.blocks
        edges = flow.predecessor_indexes(function)
        reached = solve_bits(edges, list(range(len(blocks))), lambda node, bits: bits | 1 << node)
        for start in blocks:
            for goal in blocks:
                has_path = start is goal or bool(shortest_path(start, {goal}.__contains__))
                assert reached[start.index] >> goal.index & 1 == has_path


def test_the_search_finds_a_shortest_path_round_a_barred_block(functions):
    found = 0
    for function in functions:
        last = function.blocks[-1]
        path = shortest_path(last, lambda block: block.index == 0, lambda block: block.index != 3, True)
        rings = [{last}]
        while function.blocks[0] not in rings[-1] and len(rings) <= len(function.blocks):
            rings.append({each for block in rings[-1] for each in block.predecessors if each.index != 3})
        assert len(path) == (len(rings) if function.blocks[0] in rings[-1] else 0)
        assert all(earlier in later.predecessors for later, earlier in pairwise(path))
        found += bool(path)
    assert 0 < found < len(functions)


def test_a_block_can_be_cloned_twice():
    function = random_function(0)
    first, second = function.blocks[:2]
    clone = function.without_blocks()
    copies = clone_blocks(clone, [first, second, second], [[2, 1], [], [1]])
    assert flow.successor_indexes(clone) == [[2, 1], [], [1]]
    assert copies[1].sites is copies[2].sites is second.sites
