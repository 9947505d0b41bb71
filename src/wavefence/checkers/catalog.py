"""Every rule of every checker. Asking for them imports all checkers' rules."""

from wavefence.checkers.finding import Rule
from wavefence.checkers.registry import CHECKERS


def rules_by_kind() -> dict[str, list[Rule]]:
    kinds: dict[str, list[Rule]] = {}
    for checker in CHECKERS:
        kinds.setdefault(checker.heading, []).extend(checker.rules())
    return kinds


def all_rules() -> list[Rule]:
    return [rule for rules in rules_by_kind().values() for rule in rules]
