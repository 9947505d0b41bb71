"""Dominators, loops and the solver against brute force, on random graphs."""

import random
import runpy
from pathlib import Path

import pytest

import wavefence
from wavefence.context import Context
from wavefence.graph.flow import dominators, innermost_loops, post_dominators, reverse_post_order
from wavefence.ir.function import Function
from wavefence.isa.target import get_target

# A compiled class cannot be subclassed from here, so the solver is taken from its source.
DATAFLOW = runpy.run_path(str(Path(wavefence.__file__).parent / "graph" / "dataflow.py"))
Problem, solve = DATAFLOW["Problem"], DATAFLOW["solve"]


def graph(edges):
    function = Function("f", get_target("gfx900"), Context())
    blocks = [function.add_block() for _ in edges]
    for block, targets in zip(blocks, edges, strict=True):
        for target in targets:
            block.link(blocks[target])
    return function


def random_graph(seed):
    """Irreducible loops, endless ones, doubled edges and unreachable blocks all occur."""
    chance = random.Random(seed)
    size = chance.randint(1, 9)
    return graph([chance.choices(range(size), k=chance.choice([0, 1, 1, 2, 2, 2, 3])) for _ in range(size)])


@pytest.fixture(scope="module")
def graphs():
    return [random_graph(seed) for seed in range(400)]


def reached(starts, avoiding=None, edges="successors"):
    found = set()
    stack = list(starts)
    while stack:
        block = stack.pop()
        if block not in found and block is not avoiding:
            found.add(block)
            stack += getattr(block, edges)
    return found


def dominates(function, upper, lower):
    return lower in reached(function.blocks[:1]) - reached(function.blocks[:1], upper)


def test_only_back_edges_go_against_the_order(graphs):
    for function in graphs:
        order = reverse_post_order(function)
        assert sorted(block.index for block in order) == sorted(b.index for b in reached(function.blocks[:1]))
        assert order[0] is function.blocks[0]
        for block in order:
            for successor in block.successors:
                assert order.index(successor) > order.index(block) or block in reached([successor])


def test_dominators(graphs):
    for function in graphs:
        tree = dominators(function)
        for lower in function.blocks:
            assert tree.reaches(lower) == (lower in reached(function.blocks[:1]))
            for upper in function.blocks:
                assert tree.dominates(upper, lower) == dominates(function, upper, lower)


def test_post_dominators(graphs):
    for function in graphs:
        tree = post_dominators(function)
        assert all(tree.reaches(block) for block in function.blocks)
        exits = [block for block in function.blocks if not block.successors]
        if len(reached(exits, edges="predecessors")) == len(function.blocks):
            for later in function.blocks:
                escape = reached(exits, later, "predecessors")
                for earlier in function.blocks:
                    assert tree.dominates(later, earlier) == (earlier not in escape)


def natural_loops(function):
    loops = {}
    for header in function.blocks:
        latches = [block for block in header.predecessors if dominates(function, header, block)]
        if latches:
            inside = reached(latches, header, "predecessors") & reached(function.blocks[:1])
            loops[header] = inside | {header}
    return loops


def test_loops(graphs):
    nested = 0
    for function in graphs:
        expected = natural_loops(function)
        for block, loop in zip(function.blocks, innermost_loops(function), strict=True):
            holders = [header for header, inside in expected.items() if block in inside]
            nested += len(holders) > 1
            for header in sorted(holders, key=lambda each: len(expected[each])):
                assert (loop.header, set(loop.blocks)) == (header, expected[header])
                loop = loop.parent
            assert loop is None
    assert nested > 50


@pytest.mark.parametrize(
    ("edges", "preheader"),
    [([[1], [2], [2, 3], []], 1), ([[1], [2, 3], [2, 3], []], None), ([[1, 2], [2], [2, 3], []], None)],
)
def test_a_preheader_is_the_one_way_in_and_leads_nowhere_else(edges, preheader):
    found = innermost_loops(graph(edges))[2].preheader()
    assert (found and found.index) == preheader


class PassedBlocks(Problem):
    """Which blocks may have run. Nothing gets past `barrier`."""

    def __init__(self, barrier=None):
        self.barrier = barrier
        self.runs = 0
        self.last_seen = {}

    def initial(self, block):
        return set()

    def transfer(self, block, state):
        self.runs += 1
        self.last_seen[block] = set(state)
        state.add(block)
        return None if block is self.barrier else state

    def copy(self, state):
        return set(state)

    def join(self, state, other):
        grows = not other <= state
        state |= other
        return grows


def test_the_solver_finds_the_least_fixpoint_and_runs_each_block_on_it(graphs):
    for function in graphs:
        problem = PassedBlocks()
        live = reached(function.blocks[:1])
        for block, state in zip(function.blocks, solve(function, problem), strict=True):
            expected = reached(block.predecessors, edges="predecessors") & live if block in live else None
            assert state == problem.last_seen.get(block) == expected


def test_a_block_may_hand_nothing_on():
    function = graph([[1], [2], []])
    assert solve(function, PassedBlocks(function.blocks[1])) == [set(), {function.blocks[0]}, None]


def test_code_without_loops_is_run_once():
    size = 200
    function = graph([[step for step in (index + 2, index + 1) if step < size] for index in range(size)])
    problem = PassedBlocks()
    solve(function, problem)
    assert problem.runs == size


def test_deep_graphs_need_no_recursion():
    size = 5000
    function = graph([[index + 1] for index in range(size - 1)] + [[0]])
    assert len(innermost_loops(function)[-1].blocks) == size
    assert post_dominators(function).dominates(function.blocks[-1], function.blocks[0])


def test_a_function_without_blocks():
    assert solve(graph([]), PassedBlocks()) == []
