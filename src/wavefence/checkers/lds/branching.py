"""The ways that a branch can go, given what the branches before it have said."""

from wavefence.checkers.lds.register_file import Value
from wavefence.checkers.lds.state import State, waves_in
from wavefence.isa import arithmetic as op
from wavefence.values import ranges
from wavefence.values.constraints import Facts, assuming, test_of
from wavefence.values.lanes import LaneTerms, TruthTable, is_same_in_all_lanes
from wavefence.values.terms import Term


class Outcome:
    def __init__(self, taken: int, facts: Facts) -> None:
        self.taken = taken  # a bit for each wave in which the condition holds
        self.facts = facts


def _cases(terms: LaneTerms, condition: Term, facts: Facts) -> list[tuple[bool, Facts]]:
    if condition.kind == op.CONSTANT:
        return [(condition.offset != 0, facts)]
    if isinstance(condition, TruthTable):
        return [
            case
            for holds, known in _cases(terms, condition.atoms[0], facts)
            for case in _cases(terms, terms.given(condition, holds), known)
        ]
    test = test_of(terms, condition)
    cases: list[tuple[bool, Facts]] = []
    for holds, each in ((True, test), (False, test.negated())):
        known = assuming(facts, each)
        if known is not None and test.subject.symbols & terms.counters:
            # Just what was tested, which stays true when the counter is no longer pinned to one trip.
            known = {
                **facts,
                test.subject: ranges.intersection(facts.get(test.subject, ranges.EVERY), each.passing),
            }
        if known is not None:
            cases.append((holds, known))
    return cases


def waves_by_term(value: Value, waves: int) -> dict[Term, int]:
    if len(value.terms) == 1:
        return {value.terms[0]: waves}
    groups: dict[Term, int] = {}
    for wave in waves_in(waves):
        groups[value.terms[wave]] = groups.get(value.terms[wave], 0) | 1 << wave
    return groups


class Decision:
    """A condition in some waves: those in which it is known to hold, or to fail, and the rest."""

    def __init__(self, terms: LaneTerms, condition: Value, waves: int, facts: Facts) -> None:
        self._terms = terms
        self._facts = facts
        self.holds = self.fails = 0
        self.open: dict[Term, int] = {}
        for term, group in waves_by_term(condition, waves).items():
            cases = _cases(terms, term, facts) if is_same_in_all_lanes(term) else []
            answers = {holds for holds, _ in cases}
            if len(answers) != 1:
                self.open[term] = group
            elif True in answers:
                self.holds |= group
            else:
                self.fails |= group

    @property
    def is_uniform(self) -> bool:
        """Whether the waves in which it is open all go the same way."""
        return len(self.open) == 1 and all(is_same_in_all_lanes(term) for term in self.open)

    def outcomes(self) -> list[Outcome]:
        """Every combination. None at all if the waves may go any way that they like."""
        found = [Outcome(self.holds, self._facts)]
        for term, group in self.open.items():
            if not is_same_in_all_lanes(term) or len(found) > 2 * len(self.open) + 6:
                return []
            found = [
                Outcome(each.taken | group * holds, facts)
                for each in found
                for holds, facts in _cases(self._terms, term, each.facts)
            ]
        return found

    def is_imprecise(self, state: State) -> bool:
        return any(term.symbols & (self._terms.imprecise | state.forgotten) for term in self.open)

    def is_related(self, outcome: Outcome) -> bool:
        """Whether it tests something that has a common origin with another thing that was tested before."""
        subjects = [subject for subject, known in outcome.facts.items() if self._facts.get(subject) != known]
        return any(new is not old and new.symbols & old.symbols for new in subjects for old in self._facts)
