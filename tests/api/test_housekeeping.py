"""Dropping the caches in the middle of a long sweep."""

from command_line import TWO_RULES

import wavefence
from wavefence.api import engine


def test_dropped_caches_change_no_result(monkeypatch):
    expected = wavefence.check(TWO_RULES)
    drops = []
    forget_all = engine.forget_all
    monkeypatch.setattr(engine, "forget_all", lambda: drops.append(forget_all()))
    monkeypatch.setattr(engine, "_INSTRUCTIONS_PER_LOOK", 1)
    monkeypatch.setattr(engine, "_MOST_NEW_OBJECTS", -(10**9))
    assert [wavefence.check(TWO_RULES) for _ in range(2)] == [expected] * 2
    assert len(drops) == 2
