"""`--workgroup-size`, from the command line, the settings and the API to the checkers."""

import pytest
from binary_files import assemble, function
from command_line import END, FAULT, FAULTY, run, write

import wavefence
from wavefence.checkers.registry import Checker

pytestmark = pytest.mark.usefixtures("workdir")


@pytest.fixture
def sizes(monkeypatch):
    """The sizes that checkers get."""
    seen, original = set(), Checker.run

    def record(self, code, waivers):
        seen.update([code.options.workgroup_size, code.with_callees().options.workgroup_size])
        return original(self, code, waivers)

    monkeypatch.setattr(Checker, "run", record)
    return seen


@pytest.fixture
def uncompiled():
    if not wavefence.checkers.registry.__file__.endswith(".py"):
        pytest.skip("compiled classes cannot be patched")


@pytest.mark.parametrize("words", ["check a.s", "fix a.s", "explain a.s:3"])
@pytest.mark.parametrize(("text", "size"), [("64", (64, 1, 1)), ("16,4", (16, 4, 1)), ("8,8,16", (8, 8, 16))])
def test_the_flag_reaches_the_checkers(uncompiled, sizes, words, text, size):
    write("a.s", FAULTY)
    write("wavefence.toml", "workgroup-size = [2, 2]")
    run(*words.split(), "--workgroup-size", text)
    assert sizes == {size}


@pytest.mark.parametrize(
    ("value", "size"), [("128", (128, 1, 1)), ("[16, 4]", (16, 4, 1)), ('"16,4,2"', (16, 4, 2))]
)
def test_the_setting_reaches_the_checkers(uncompiled, sizes, value, size):
    write("wavefence.toml", f"workgroup-size = {value}")
    run("check", write("a.s", FAULTY))
    assert sizes == {size}


def test_a_repeated_function_is_checked_again_at_another_size(llvm, uncompiled, sizes):
    binary = assemble(function("repeated", "v_mov_b32 v77, 77\n" + FAULT + END))
    for size in (None, 64, (16, 16)):
        wavefence.check(binary, workgroup_size=size)
    assert sizes == {None, (64, 1, 1), (16, 16, 1)}


@pytest.mark.parametrize("text", ["0", "1025", "32,32,2", "64,0", "1,1,1,1", "-1", "16x16", "", "64,", "1.5"])
def test_a_size_that_cannot_be_launched_is_refused(text):
    status, out, err = run("check", write("a.s", FAULTY), f"--workgroup-size={text}")
    assert (status, out) == (2, "")
    assert "workgroup-size" in err


@pytest.mark.parametrize("value", ["0", "[]", "true", "[1.5]", "[64, 64]", "{ x = 1 }"])
def test_a_wrong_setting_names_its_file(value):
    write("wavefence.toml", f"workgroup-size = {value}")
    status, _, err = run("check", write("a.s", FAULTY))
    assert status == 2
    assert "wavefence.toml: error: " in err
    assert "workgroup-size" in err


@pytest.mark.parametrize("size", [0, True, 1.5, (), (1, 2, 3, 4), (64, None)])
def test_a_wrong_keyword_is_a_usage_error(size):
    with pytest.raises(wavefence.UsageError, match="workgroup-size"):
        wavefence.fix(FAULTY, workgroup_size=size)
