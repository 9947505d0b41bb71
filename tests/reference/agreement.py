"""What must hold between wavefence and the machine, for a batch of programs for one GPU.

Each property yields `(index of the program, what is wrong)`.
"""

from collections import defaultdict
from functools import cached_property

import wavefence
from wavefence.isa.target import get_target

from . import starving
from .programs import source_of
from .run_files import functions_in
from .steps import BEST_CASE, INVALIDATE, WORST_CASE

# wait-write-back is about the order of memory, which the machine does not follow.
COMPARED = {"select": ["wait-*", "release-scratch"], "ignore": ["wait-write-back"]}


class Version:
    """One text of the batch, with the faults that the machine finds in it."""

    def __init__(self, text, gpu):
        self.text = text
        self.functions = functions_in(text, gpu)
        self._faults = {}

    def faults(self, index, hardware):
        key = (index, hardware)
        if key not in self._faults:
            self._faults[key] = starving.faults_of(self.functions[index], hardware)
        return self._faults[key]

    def sure_faults(self, index):
        """Whether loads must precede an invalidate is for the program's memory model to say."""
        return {fault for fault in self.faults(index, BEST_CASE) if fault.kind != INVALIDATE}

    def body(self, index):
        return [site.instruction.text for block in self.functions[index].blocks for site in block.sites]


class Batch:
    def __init__(self, programs):
        self.programs = programs
        self.gpu = programs[0].gpu
        self.indexes = range(len(programs))
        self.original = Version(source_of(programs), self.gpu)

    def listing(self, index):
        """One program, with the line numbers that it has in the batch."""
        first = source_of(self.programs[:index]).count("\n") + 1
        lines = self.programs[index].text(f"f{index}").splitlines()
        return "\n".join(f"{number:6} | {line}" for number, line in enumerate(lines, first))

    def findings_in(self, source, **options):
        report = wavefence.check(source, self.gpu, **COMPARED, **options)
        assert not report.unchecked, report.unchecked
        found = defaultdict(list)
        for finding in report.findings:
            found[int(finding.function[1:])].append(finding)
        return found

    @cached_property
    def findings(self):
        return self.findings_in(self.original.text)

    def fix(self, version, **options):
        text = wavefence.fix(version.text, self.gpu, **COMPARED, **options).text
        return version if text == version.text else Version(text, self.gpu)

    @cached_property
    def fixed(self):
        return self.fix(self.original)

    @cached_property
    def strictly_fixed(self):
        return self.fix(self.original, strict=True)


def _explains(finding, faults):
    producer = finding.producer.line if finding.producer else None
    return any(fault.line == finding.line and producer in (None, fault.producer) for fault in faults)


def check_agrees(batch):
    """Faults get findings, and each finding is a fault of that instruction and that producer."""
    original = batch.original
    for index in batch.indexes:
        findings = batch.findings[index]
        errors = [finding for finding in findings if finding.severity == "error"]
        if not errors and (faults := original.sure_faults(index)):
            yield index, f"no error for {min(faults)}"
        if not findings and (faults := original.faults(index, WORST_CASE)):
            yield index, f"no finding for {min(faults)}"
        for finding in findings:
            hardware = BEST_CASE if finding.severity == "error" else WORST_CASE
            machines = (hardware, hardware._replace(cautious=True))
            if not any(_explains(finding, original.faults(index, each)) for each in machines):
                yield index, f"no fault for the {finding.severity} at line {finding.line}: {finding.message}"


def fix_repairs(batch):
    """No fault is left, and a second `fix` changes nothing."""
    again = batch.fix(batch.fixed)
    for index in batch.indexes:
        if faults := batch.fixed.sure_faults(index):
            yield index, f"fix leaves {min(faults)}"
        if again.body(index) != batch.fixed.body(index):
            yield index, "a second fix changes it"


def strict_fix_repairs(batch):
    """All that is left is what `check` only makes a note of."""
    hardware = BEST_CASE._replace(flat_is_global=get_target(batch.gpu).generation < 9)
    for index in batch.indexes:
        if faults := batch.strictly_fixed.faults(index, hardware):
            yield index, f"fix --strict leaves {min(faults)}"


def tighten_is_safe(batch):
    """It brings in no fault, even on hardware that the program did not have to be right for."""
    for before in (batch.fixed, batch.strictly_fixed):
        after = batch.fix(before, tighten=True)
        for index in batch.indexes:
            if after.body(index) != before.body(index):
                faults = after.sure_faults(index)
                if not before.faults(index, WORST_CASE):
                    faults |= after.faults(index, WORST_CASE)
                if faults:
                    yield index, f"--tighten leaves {min(faults)}"


PROPERTIES = [check_agrees, fix_repairs, strict_fix_repairs, tighten_is_safe]
