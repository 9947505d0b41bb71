"""Every test here runs on a program's text and on what llvm-mc makes of it, which must read alike."""

import textwrap

import pytest
from binary_files import assemble

from wavefence.formats.load import Unit, open_unit, units_of
from wavefence.formats.program import ReadOptions


@pytest.fixture(params=["text", "binary"])
def read(request):
    def functions(source, gpu="gfx900", unreached=False):
        if request.param == "text":
            unit = Unit("test.s", textwrap.dedent(source).encode())
        else:
            (unit,) = units_of("test.o", assemble(source, gpu))
        found = open_unit(unit, ReadOptions(mcpu=gpu)).functions()
        return [each for each in found if unreached or not each.is_unreached]

    return functions
