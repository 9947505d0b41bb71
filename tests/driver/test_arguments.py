import pytest
from support import mir

from wavefence.cli.main import main
from wavefence.errors import UsageError
from wavefence.llc.driver.arguments import LlcArguments
from wavefence.llc.driver.pipeline import make_plan


@pytest.mark.parametrize(
    "words",
    ["-mcpu=gfx900 -O1", "--mcpu=gfx900 --O1", "-mcpu gfx900 -O=1", "-mcpu=gfx600 -O3 -mcpu=gfx900 -O1"],
)
def test_llcs_spellings(words):
    arguments = LlcArguments(words.split())
    assert (arguments.get("mcpu"), arguments.level, arguments.input) == ("gfx900", 1, "-")


def test_an_option_that_only_llc_knows_keeps_its_value():
    arguments = LlcArguments(["-global-isel-abort", "2", "-global-isel", "a.ll"])
    assert [word for _, word in arguments.spellings] == ["-global-isel-abort=2", "-global-isel"]
    assert arguments.input == "a.ll"


def test_response_files_are_read(tmp_path):
    (tmp_path / "flags").write_text("-mcpu=gfx900\n'my file.ll'")
    arguments = LlcArguments([f"@{tmp_path}/flags"])
    assert (arguments.get("mcpu"), arguments.input) == ("gfx900", "my file.ll")


@pytest.mark.parametrize(
    ("words", "output"),
    [
        ("", "-"),
        ("d/a.ll", "d/a.s"),
        ("a.bc -filetype=obj", "a.o"),
        ("a.mir", "a.s"),
        ("a.s", "a.s.s"),
        ("a.ll -filetype=null", "-"),
        ("a.ll -o b", "b"),
        ("-- -a.ll", "-a.s"),
    ],
)
def test_the_output_is_named_as_llc_names_it(words, output):
    assert LlcArguments(words.split()).output == output


def steps(words):
    return [step.name for step in make_plan(LlcArguments(words.split())).steps]


def test_levels_and_switches_choose_the_steps():
    assert "amdgpu-insert-delay-alu" in steps("-O1")
    assert "amdgpu-insert-delay-alu" not in steps("-amdgpu-enable-delay-alu=0")
    assert not {"amdgpu-insert-delay-alu", "si-insert-hard-clauses", "postmisched"} & set(steps("-O0"))
    assert "amdgpu-insert-delay-alu" in steps("-O0 -amdgpu-enable-delay-alu")


def test_start_and_stop_cut_the_steps():
    assert steps("-start-after=si-memory-legalizer -stop-after=si-mode-register,0") == [
        "si-insert-waitcnts",
        "si-mode-register",
    ]
    assert steps("-stop-before=postmisched") == ["si-post-ra-bundler"]
    assert steps("-stop-after=greedy,1") == steps("-start-after=branch-relaxation") == []


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-O4", "-O takes"),
        ("-x c", "-x takes ir or mir"),
        ("-filetype=exe", "-filetype takes"),
        ("-enable-new-pm", "not supported"),
        ("-o", "needs a value"),
        ("-stop-before=greedy -stop-after=greedy", "give either"),
        ("-stop-after=si-insert-waitcnts,1", "runs si-insert-waitcnts once"),
        ("-O0 -stop-after=si-insert-hard-clauses", "does not run at -O0"),
        ("-start-before=si-insert-waitcnts -stop-before=postmisched", "comes before"),
    ],
)
def test_nonsense_is_refused(words, message):
    with pytest.raises(UsageError, match=message):
        steps(words)


@pytest.fixture
def llc(tmp_path, monkeypatch, capsys):
    """Run `wavefence llc` on a small MIR file, with no LLVM at hand."""
    monkeypatch.setenv("WAVEFENCE_LLVM", str(tmp_path))
    (tmp_path / "a.mir").write_text(mir("S_ENDPGM 0"))

    def run(words):
        status = main(["llc", str(tmp_path / "a.mir"), "-o", "-", "-mcpu=gfx1100", *words.split()])
        return status, *capsys.readouterr()

    return run


def test_a_misspelt_option_gets_a_warning(llc):
    status, _, errors = llc("-run-pass=si-insert-waitcnts -amdgpu-waitcnt-forcezer0")
    assert status == 0
    assert errors.endswith("did you mean 'amdgpu-waitcnt-forcezero'?\n")


def test_a_stretch_that_is_all_ours_needs_no_llvm(llc):
    status, output, errors = llc("-start-before=si-memory-legalizer -stop-after=si-insert-waitcnts")
    assert (status, errors) == (0, "")
    assert "S_ENDPGM 0" in output


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-run-pass=si-insert-waitcnt", "did you mean 'si-insert-waitcnts'?"),
        ("-run-pass=none -x ir", "take MIR"),
        ("-run-pass=none -stop-after=greedy", "does not go with"),
        ("-start-before=si-insert-waitcnts -x ir", "needs MIR"),
        ("-start-before=si-insert-waitcnts", "install LLVM 22"),
        ("-mcpu=gfx9420", "unknown GPU"),
    ],
)
def test_bad_usage_gets_one_line(llc, words, message):
    status, output, errors = llc(words)
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert message in errors
