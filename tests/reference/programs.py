"""Random programs: branches, loops, calls, mixed events, halves, and counters that fill up."""

import re
from typing import NamedTuple

from wavefence.isa.target import get_target

from . import vocabulary

_CHOICES = {
    "v": ["v0", "v1", "v2", "v3"],
    "vv": ["v[0:1]", "v[2:3]"],
    "a": ["v10", "v10", "v10", "v10", "v0", "v3"],
    "aa": ["v[10:11]", "v[10:11]", "v[10:11]", "v[10:11]", "v[2:3]"],
    "s": ["s0", "s1", "s2"],
    "ss": ["s[4:5]", "s[4:5]", "s[0:1]"],
    "n": ["0", "0", "0", "1", "1", "1", "2", "2", "3"],
}
_PLACEHOLDER = re.compile(r"\{(\w+)\}")


class Program(NamedTuple):
    """The lines of one function. `@` stands for its name."""

    gpu: str
    lines: tuple[str, ...]

    @property
    def has_subroutine(self):
        return ".L@_subroutine:" in self.lines

    def text(self, name="f"):
        return "\n".join([".type @,%function", "@:", *self.lines, ""]).replace("@", name).replace("%", "@")


def _on_registers(template, number):
    """With its data in the registers of this number, and its addresses in some that nothing writes."""
    fields = {name: choices[0] for name, choices in _CHOICES.items()} | {"n": "7"}
    fields |= {"v": f"v{number}", "vv": f"v[{number}:{number + 1}]", "s": f"s{number}"}
    return template.format(**fields)


class _Writer:
    def __init__(self, gpu, random, bursts, loops):
        self.gpu = gpu
        self.target = get_target(gpu)
        self.random = random
        self.lines = []
        self.subroutine = []
        self.labels = 0
        self.free_sgprs = list(range(40, 100))
        topics = vocabulary.topics_of(gpu)
        self.topics = [random.choice(list(topics.values())) for _ in range(random.randint(1, 4))]
        self.operations = [template for topic in self.topics for template in topic]
        self.is_expert = self.target.generation >= 12 and self._chance(4)
        self.waits = vocabulary.waits_of(gpu) + vocabulary.EXPERT_WAITS * 4 * self.is_expert
        self.may_loop = loops
        self.may_burst = bursts

    def _chance(self, one_in):
        return self.random.randrange(one_in) == one_in - 1

    def _filled(self, template):
        return _PLACEHOLDER.sub(lambda match: self.random.choice(_CHOICES[match[1]]), template)

    def _add(self, templates):
        self.lines.append(self._filled(self.random.choice(templates)))

    def _label(self):
        self.labels += 1
        return f".L@_{self.labels}"

    def _branch(self, label):
        """Each has a random sequence of its own, so nothing relates it to another or to its last outcome."""
        state = f"s{self.free_sgprs.pop()}"
        self.lines += [
            f"s_mul_i32 {state}, {state}, 0x19660d",
            f"s_cmp_lt_i32 {state}, 0",
            f"s_cbranch_scc1 {label}",
        ]

    def _straight(self):
        """Often some operations, a wait and a use, since that is where a count decides."""
        for _ in range(self.random.randint(0, 3)):
            self._add(self.operations)
        for _ in range(self.random.randint(0, 2)):
            self._add(self.waits)
        for _ in range(self.random.randint(0, 2)):
            self._add(vocabulary.arithmetic_of(self.gpu))

    def _probe(self):
        """One operation, younger ones that leave it alone, and a use behind a count that may just do."""
        younger = self.random.randint(0, 3)
        for number in [0, 28, 36, 38][: younger + 1]:
            self.lines.append(_on_registers(self.random.choice(self.operations), number))
        count = self.random.randint(0, younger)
        self.lines += vocabulary.wait_for_all(self.gpu, count)
        others = ["s_wait_xcnt {n}"] * self.target.has("wait-xcnt") + vocabulary.EXPERT_WAITS * self.is_expert
        self.lines += [template.format(n=count) for template in others if self._chance(2)]
        self.lines.append("v_add_f32 v0, s0, v0")

    def _clash(self):
        """Two instructions on the same registers, and nothing else in flight to hide their fault."""
        topic = self.random.choice(self.topics)
        self.lines += vocabulary.wait_for_all(self.gpu) + ["s_wait_xcnt 0"] * self.target.has("wait-xcnt")
        self.lines.append(_on_registers(self.random.choice(topic), 0))
        self.lines += [wait for wait in vocabulary.wait_for_all(self.gpu) if self._chance(3)]
        followers = self.random.choice([topic, vocabulary.OVERWRITES])
        self.lines.append(_on_registers(self.random.choice(followers), 0))

    def _burst(self):
        """About as many operations as some counter holds."""
        template = self.random.choice(self.operations)
        count = self.random.choice([7, 7, 15, 15, 63]) + self.random.randint(-2, 1)
        self.lines += [_on_registers(template, 0)] + [_on_registers(template, 28)] * count
        self.lines.append("v_add_f32 v0, s0, v0")

    def _choice(self, depth):
        other, end = self._label(), self._label()
        self._branch(other)
        self._region(depth)
        if self._chance(2):
            self.lines += [f"s_branch {end}", f"{other}:"]
            self._region(depth)
            other = end
        self.lines.append(f"{other}:")

    def _loop(self, depth):
        head, middle = self._label(), self._label()
        has_two_entries = self._chance(4)
        if has_two_entries:
            self._branch(middle)
        self.lines.append(f"{head}:")
        self._region(depth)
        if has_two_entries:
            self.lines.append(f"{middle}:")
            self._straight()
        self._branch(head)

    def _call(self):
        if self.target.generation < 9 or self._chance(2):
            if self._chance(2):
                self.lines.append("s_load_dwordx2 s[20:21], s[8:9], 0")
                self._add(self.waits)
            self.lines.append("s_swappc_b64 s[30:31], s[20:21]")
            return
        if not self.subroutine:
            outside, self.lines = self.lines, self.subroutine
            self.lines.append(".L@_subroutine:")
            self._straight()
            self.lines.append("s_setpc_b64 s[34:35]")
            self.lines = outside
        self.lines.append("s_call_b64 s[34:35], .L@_subroutine")

    def _region(self, depth, pieces=1):
        for _ in range(pieces):
            roll = self.random.randrange(40)
            if roll < 10:
                self._probe()
            elif roll < 15:
                self._clash()
            elif roll < 25 or (roll < 36 and depth == 2):
                self._straight()
            elif roll < (32 if self.may_loop else 36):
                self._choice(depth + 1)
            elif roll < 36:
                self._loop(depth + 1)
            elif roll < 38:
                self._call()
            elif roll == 38 and self.may_burst:
                self._burst()
            elif self.is_expert:
                self._add([vocabulary.EXPERT_OFF, vocabulary.EXPERT_ON])

    def _some_of(self, lines):
        self.lines += [line for line in lines if not self._chance(2 * len(lines))]

    def write(self, pieces):
        is_callee = self._chance(6)
        if is_callee:
            self._some_of(vocabulary.wait_for_all(self.gpu))
            if self._chance(4):
                self._add(self.waits)
        elif self.target.has("wait-xcnt"):
            self.lines += ["global_wb", "v_nop"]
        if self.is_expert:
            self.lines.append(vocabulary.EXPERT_ON)
        self._region(0, self.random.randint(1, pieces))
        if is_callee:
            self._some_of(vocabulary.wait_for_all(self.gpu))
            self.lines.append("s_setpc_b64 s[30:31]")
        else:
            if self.target.generation >= 11 and self._chance(3):
                self.lines += ["s_nop 0", "s_sendmsg 3"]
            self.lines.append("s_endpgm")
        return Program(self.gpu, tuple(self.lines + self.subroutine))


def random_program(gpu, random, pieces=4, bursts=True, loops=True):
    """`random` is a `random.Random`, or one that Hypothesis drives and shrinks."""
    return _Writer(gpu, random, bursts, loops).write(pieces)


def source_of(programs):
    """One file with them all, as f0, f1 and so on."""
    return "".join(program.text(f"f{number}") for number, program in enumerate(programs))
