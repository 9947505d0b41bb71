"""Every rule of every kind."""

from wavefence.rules import clauses, lds, sgpr_hazards
from wavefence.rules.hazards.families import hazard_rules
from wavefence.rules.rule import Rule
from wavefence.rules.waits import catalog as waits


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
