"""Compares wavefence's verdict on a program with the machine's."""

from typing import NamedTuple

import wavefence

from .machine import races
from .wave import UndefinedRegisterError

GROUPS = ("race-", "barrier-", "lds-")

CAUGHT = "race, error"
RACE_UNDECIDED = "race, warning"
MISSED = "missed race"
CLEAN = "safe, clean"
SAFE_UNDECIDED = "safe, warning"
BARRIER_ONLY = "safe, barrier error"  # waves may pass barriers unevenly and yet not race
FALSE_ERROR = "false error"
UNCHECKED = "not checked"
OUTCOMES = (CAUGHT, RACE_UNDECIDED, CLEAN, SAFE_UNDECIDED, BARRIER_ONLY, MISSED, FALSE_ERROR, UNCHECKED)
DISAGREEMENTS = (MISSED, FALSE_ERROR, UNCHECKED)


class Comparison(NamedTuple):
    outcome: str
    text: str
    races: list  # the machine's, from the first run that has any
    findings: list  # wavefence's errors and warnings of GROUPS

    @property
    def disagrees(self):
        return self.outcome in DISAGREEMENTS

    def __str__(self):
        """The program, which still assembles, and then both verdicts as comments."""
        notes = [self.outcome, *(f"machine: {race}" for race in self.races)]
        notes += [f"wavefence: line {each.line}: {each.severity}: {each.rule}" for each in self.findings]
        return self.text + "".join(f"; {note}\n" for note in notes)


def outcome_of(has_race, findings):
    errors = [each.rule for each in findings if each.severity == "error"]
    if has_race:
        return CAUGHT if errors else RACE_UNDECIDED if findings else MISSED
    if any(not rule.startswith("barrier-") for rule in errors):
        return FALSE_ERROR
    return BARRIER_ONLY if errors else SAFE_UNDECIDED if findings else CLEAN


def _options(program):
    return {"mattr": program.dialect.mattr} if program.dialect.mattr else {}


def compare(program, text=None):
    """`text` is an edited form of the program, such as `fix` gives."""
    text = text or program.text
    report = wavefence.check(text, **_options(program))
    findings = [each for each in report.findings if each.rule.startswith(GROUPS) and each.severity != "note"]
    found = races(text, program.inputs())
    if outcome_of(bool(found), findings) == FALSE_ERROR:
        found = races(text, program.inputs(is_thorough=True))
    return Comparison(
        UNCHECKED if report.unchecked else outcome_of(bool(found), findings), text, found, findings
    )


def compare_fixed(program):
    """The same for what `fix` makes of the program, or None if it refuses."""
    try:
        return compare(program, wavefence.fix(program.text, **_options(program)).text)
    except wavefence.FixError:
        return None


def shrink(program, keeps):
    """Takes out statements for as long as `keeps` holds of the rest."""

    def is_kept(smaller):
        try:
            return keeps(smaller)
        except UndefinedRegisterError:
            return False

    while smaller := next(filter(is_kept, program.smaller()), None):
        program = smaller
    return program
