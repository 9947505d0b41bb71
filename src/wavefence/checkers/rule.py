"""The public face of a rule: what findings name and `wavefence rules` lists."""

from collections.abc import Callable

from wavefence.isa.target import Target


class Rule:
    def __init__(self, name: str, applies: Callable[[Target], bool], summary: str, source: str) -> None:
        self.name = name  # such as `wait-vmcnt`; users store it, so it never changes
        self.applies = applies
        self.summary = summary  # one sentence on what the hardware needs
        self.source = source  # where that is stated

    def __repr__(self) -> str:
        return f"<rule {self.name}>"
