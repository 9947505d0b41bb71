"""The shape of control flow: block orders, dominators, control dependence and natural loops."""

from wavefence.ir.function import Block, Function


def post_order(root: int, edges: list[list[int]]) -> list[int]:
    """The nodes that can be reached from the root."""
    order: list[int] = []
    next_edge = [-1] * len(edges)
    next_edge[root] = 0
    stack = [root]
    while stack:
        node = stack[-1]
        if next_edge[node] == len(edges[node]):
            order.append(stack.pop())
            continue
        target = edges[node][next_edge[node]]
        next_edge[node] += 1
        if next_edge[target] < 0:
            next_edge[target] = 0
            stack.append(target)
    return order


def successor_indexes(function: Function) -> list[list[int]]:
    return [[successor.index for successor in block.successors] for block in function.blocks]


def predecessor_indexes(function: Function) -> list[list[int]]:
    return [[predecessor.index for predecessor in block.predecessors] for block in function.blocks]


def reverse_post_order(function: Function) -> list[Block]:
    """The reachable blocks, each before its successors, back edges aside. LLVM's order is the same."""
    if len(function.blocks) < 2:
        return function.blocks.copy()
    return [function.blocks[index] for index in reversed(post_order(0, successor_indexes(function)))]


class DominatorTree:
    """Built as in Cooper, Harvey and Kennedy, "A Simple, Fast Dominance Algorithm"."""

    def __init__(self, root: int, edges: list[list[int]]) -> None:
        order = post_order(root, edges)
        rank = [-1] * len(edges)
        sources: list[list[int]] = [[] for _ in edges]
        for position, node in enumerate(order):
            rank[node] = position
            for target in edges[node]:
                sources[target].append(node)
        self._parent = [-1] * len(edges)
        self._parent[root] = root
        changed = True
        while changed:
            changed = False
            for node in reversed(order[:-1]):
                parent = self._common_ancestor(sources[node], rank)
                changed |= parent != self._parent[node]
                self._parent[node] = parent
        # A subtree is a run of the tree's post order, which makes each query two comparisons.
        children: list[list[int]] = [[] for _ in edges]
        for node in order[:-1]:
            children[self._parent[node]].append(node)
        self.post_order = post_order(root, children)
        self._last = [-1] * len(edges)
        self._first = [-1] * len(edges)
        for position, node in enumerate(self.post_order):
            self._last[node] = position
            self._first[node] = self._first[children[node][0]] if children[node] else position

    def _common_ancestor(self, nodes: list[int], rank: list[int]) -> int:
        common = -1
        for node in nodes:
            if self._parent[node] < 0:
                continue
            while common >= 0 and node != common:
                if rank[node] < rank[common]:
                    node = self._parent[node]
                else:
                    common = self._parent[common]
            common = node
        return common

    def parent(self, index: int) -> int:
        """The immediate dominator: -1 for a node that is not reached, and the root for the root."""
        return self._parent[index]

    def reaches(self, block: Block) -> bool:
        return self._last[block.index] >= 0

    def dominates(self, upper: Block, lower: Block) -> bool:
        position = self._last[lower.index]
        return position >= 0 and self._first[upper.index] <= position <= self._last[upper.index]


def dominators(function: Function) -> DominatorTree:
    return DominatorTree(0, successor_indexes(function))


def post_dominators(function: Function) -> DominatorTree:
    """The root is a virtual exit, numbered `len(function.blocks)`.

    An endless loop counts as leaving from the block furthest into it, as in LLVM.
    """
    blocks = function.blocks
    edges = predecessor_indexes(function)
    exits = [block.index for block in blocks if not block.successors]
    edges.append(exits)
    leaves = set(post_order(len(blocks), edges))
    for block in blocks:
        if block.index not in leaves:
            exits.append(_furthest_from(block, leaves).index)
            leaves.update(post_order(exits[-1], edges))
    return DominatorTree(len(blocks), edges)


def _furthest_from(start: Block, barred: set[int]) -> Block:
    seen: set[int] = set()
    stack = [start]
    furthest = start
    while stack:
        block = stack.pop()
        if block.index not in seen and block.index not in barred:
            seen.add(block.index)
            furthest = block
            stack += sorted(block.successors, key=lambda successor: successor.index)
    return furthest


def control_dependences(function: Function) -> tuple[DominatorTree, list[list[Block]]]:
    """The post-dominator tree, and for each block those on whose branch it directly depends.

    A loop's latch that can leave the loop depends on itself. After Ferrante, Ottenstein and Warren,
    "The Program Dependence Graph and Its Use in Optimization".
    """
    tree = post_dominators(function)
    dependences: list[list[Block]] = [[] for _ in function.blocks]
    for block in function.blocks:
        if len(block.successors) < 2:
            continue
        join = tree.parent(block.index)
        for successor in block.successors:
            index = successor.index
            while index != join and not (dependences[index] and dependences[index][-1] is block):
                dependences[index].append(block)
                index = tree.parent(index)
    return tree, dependences


class Loop:
    def __init__(self, header: Block) -> None:
        self.header = header
        self.parent: Loop | None = None
        self.blocks: list[Block] = []  # in reverse post order, those of inner loops included

    def preheader(self) -> Block | None:
        """The one block that enters the loop, if it leads nowhere else."""
        inside = {block.index for block in self.blocks}
        outside = {block for block in self.header.predecessors if block.index not in inside}
        if len(outside) != 1:
            return None
        block = outside.pop()
        return block if len(block.successors) == 1 else None


def innermost_loops(function: Function) -> list[Loop | None]:
    """For each block, the smallest natural loop that holds it."""
    loops: list[Loop | None] = [None] * len(function.blocks)
    tree = dominators(function)
    for index in tree.post_order:  # inner headers come first
        header = function.blocks[index]
        stack = [block for block in header.predecessors if tree.dominates(header, block)]
        if not stack:
            continue
        loop = loops[index] = Loop(header)
        while stack:
            block = stack.pop()
            inner = loops[block.index]
            if inner is None:
                if tree.reaches(block):
                    loops[block.index] = loop
                    stack += block.predecessors
                continue
            while inner.parent is not None:
                inner = inner.parent
            if inner is not loop:
                inner.parent = loop
                stack += inner.header.predecessors
    for block in reverse_post_order(function):
        holder = loops[block.index]
        while holder is not None:
            holder.blocks.append(block)
            holder = holder.parent
    return loops


def loops_first_order(function: Function) -> list[Block]:
    """A reverse post order in which each natural loop is contiguous, and so precedes its exits."""
    if not function.blocks:
        return []
    loops = innermost_loops(function)
    order: list[Block] = []
    is_placed = [False] * len(function.blocks)
    pending = reverse_post_order(function)[::-1]
    while pending:
        block = pending.pop()
        if not is_placed[block.index]:
            is_placed[block.index] = True
            order.append(block)
            loop = loops[block.index]
            # A loop is entered only at its header, so its body can move up past all other blocks.
            if loop is not None and loop.header is block:
                pending += loop.blocks[::-1]
    return order
