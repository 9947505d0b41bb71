"""Every rule of every kind."""

from wavefence.checkers.clauses import rules as clauses
from wavefence.checkers.hazards.rules.families import hazard_rules
from wavefence.checkers.lds import rules as lds
from wavefence.checkers.rule import Rule
from wavefence.checkers.sgpr_hazards import rules as sgpr_hazards
from wavefence.checkers.waits import rules as waits


def rules_by_kind() -> dict[str, list[Rule]]:
    return {
        "waits": waits.RULES,
        "LDS": lds.RULES,
        "clauses": [clauses.LENGTH_RULE, clauses.CLASS_RULE, clauses.MEMBER_RULE, clauses.EXTENT_RULE],
        "pipeline hazards": hazard_rules(),
        "SGPR hazards": sgpr_hazards.RULES,
    }


def all_rules() -> list[Rule]:
    return [rule for rules in rules_by_kind().values() for rule in rules]
