import ast

import pytest

from .planted_breaks import GROUP, PACKAGE, Break, all_breaks, main
from .vocabulary import FAMILIES


def test_every_break_still_fits_the_source():
    breaks = all_breaks()
    assert len(breaks) >= 40
    for each in breaks:
        assert each.family in (*FAMILIES, GROUP)
        ast.parse(each.applied(PACKAGE))


def test_a_break_that_no_longer_fits_is_an_error():
    with pytest.raises(LookupError, match="'stale' needs `no such text` once"):
        Break("stale", "checkers/waits/events.py", "gfx9", "no such text", "").applied(PACKAGE)


def test_a_break_is_caught(capsys):
    assert main(["waits-retire-one-more", "--programs=60"]) == 0
    assert capsys.readouterr().out.endswith("1 of 1 caught\n")
