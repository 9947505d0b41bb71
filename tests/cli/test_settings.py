"""`wavefence.toml` and pyproject.toml."""

import pytest
from command_line import END, FAULT, FAULTY, TWO_RULES, WARNED, found, json_report, run, write

pytestmark = pytest.mark.usefixtures("workdir")


def gpu(*words):
    return json_report(*words)["files"][0]["mcpu"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("wavefence.toml", 'version = 1\nmcpu = "gfx90a"'),
        ("wavefence.toml", '\ufeff[tool.wavefence]\r\nmcpu = "gfx90a"'),
        ("pyproject.toml", '[project]\nname = "x"\n[tool.wavefence]\nmcpu = "gfx90a"'),
        ("pyproject.toml", '[tool."wavefence"]\nmcpu = "gfx90a"'),
        ("pyproject.toml", '[tool]\nwavefence = { mcpu = "gfx90a" }'),
    ],
)
def test_settings_are_found_above_the_input(name, content):
    write(f"project/{name}", content)
    assert gpu(write("project/src/a.s", FAULT + END)) == "gfx90a"


def test_the_nearest_file_counts_and_the_command_line_wins():
    write("wavefence.toml", 'mcpu = "gfx908"')
    write("sub/wavefence.toml", 'mcpu = "gfx90a"')
    write("sub/pyproject.toml", '[tool.wavefence]\nmcpu = "gfx950"')
    write("sub/deep/pyproject.toml", "not even TOML")
    path = write("sub/deep/a.s", FAULT + END)
    assert gpu(path) == "gfx90a"
    assert gpu(path, "--config=wavefence.toml") == "gfx908"
    assert gpu(path, "--mcpu=gfx942") == "gfx942"
    assert gpu(path, "--no-config") is None


def test_every_command_on_assembly_takes_them():
    write("wavefence.toml", 'mcpu = "gfx90a"\njobs = 1\nmax-findings = 5')
    assert "+s_waitcnt vmcnt(0)" in run("fix", write("a.s", FAULT + END)).out
    assert "on gfx90a" in run("explain", "a.s:2").out


def test_ignore_adds_up_and_select_starts_afresh():
    write("wavefence.toml", 'ignore = ["wait-vmcnt"]')
    assert [line for _, line in found(write("a.s", TWO_RULES))] == [5]
    assert found("a.s", "--ignore=hazard") == []
    assert found("a.s", "--select=wait") == [("wait-vmcnt", 3)]


def test_strict():
    assert run("check", write("a.s", WARNED)).status == 0
    write("wavefence.toml", "strict = true")
    assert run("check", "a.s").status == 1


def test_paths_are_relative_to_the_settings(llvm):
    settings = 'include = ["inc"]\nexclude = ["src/old"]\nbaseline = "known.json"\ndefsym = { LEFT = 1 }'
    write("p/wavefence.toml", settings)
    write("p/inc/wait.inc", "s_waitcnt vmcnt(LEFT)\n")
    write("p/src/a.s", FAULTY.replace("v_add", '.include "wait.inc"\nv_add'))
    write("p/src/old/b.s", FAULTY)
    assert run("check", "p", "--write-baseline=p/known.json").status == 0
    assert json_report("p")["summary"].items() >= {"files": 1, "in_baseline": 1}.items()
    assert json_report("p", "--defsym=LEFT=0")["summary"]["in_baseline"] == 0


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("mcpu = ", "this is not TOML"),
        (b"# \xff", "this is not TOML"),
        ("version = 2\nnovelty = 1", "these settings are version 2, and need a newer wavefence"),
        ("stricct = true", "unknown setting 'stricct'; did you mean 'strict'?"),
        ('ignore = "wait"', "'ignore' takes a list of strings"),
        ("jobs = -1", "'jobs' takes a whole number"),
        ('defsym = { N = "1" }', "'defsym' takes a table of whole numbers"),
        ('mcpu = "gfx924"', "unknown GPU 'gfx924'; did you mean 'gfx942'?"),
        ('select = ["wait-vmcn"]', "unknown rule 'wait-vmcn'; did you mean 'wait-vmcnt'?"),
        ('compat = "llvm21"', "compat takes llvm22"),
    ],
)
def test_bad_settings_are_refused_by_name(content, complaint):
    write("wavefence.toml", content)
    status, out, err = run("check", write("a.s", FAULTY))
    assert (status, out) == (2, "")
    assert f"wavefence.toml: error: {complaint}" in err


@pytest.mark.parametrize("jobs", ["-j1", "-j2"])
@pytest.mark.parametrize("paths", [["p"], ["p/a.s", "p/sub/deep/b.s"]])
def test_each_file_takes_its_nearest_settings_and_no_others(paths, jobs):
    write("p/wavefence.toml", 'mcpu = "gfx90a"\nignore = ["wait"]\nexclude = ["b.s"]')
    write("p/sub/pyproject.toml", '[tool.wavefence]\nmcpu = "gfx942"\nexclude = ["c.s"]')
    for name in ("a.s", "b.s", "sub/c.s", "sub/deep/b.s"):
        write(f"p/{name}", FAULT + END)
    files = json_report(*paths, jobs)["files"]
    assert [(each["path"], each["mcpu"], len(each["findings"])) for each in files] == [
        ("p/a.s", "gfx90a", 0),
        ("p/sub/deep/b.s", "gfx942", 1),
    ]


def test_strict_and_the_baseline_are_those_of_the_file():
    write("p/lax/a.s", WARNED)
    write("p/strict/wavefence.toml", 'strict = true\nbaseline = "known.json"')
    write("p/strict/old.s", FAULTY)
    assert run("check", "p/strict", "--write-baseline=p/strict/known.json").status == 0
    assert run("check", "p").status == 0
    write("p/strict/a.s", WARNED)
    assert run("check", "p").status == 1


def test_bad_settings_further_down_stop_the_run_before_its_report():
    write("p/a.s", FAULTY)
    write("p/sub/wavefence.toml", "mcpu = ")
    status, out, err = run("check", "p", "--format=json")
    assert (status, out) == (2, "")
    assert "sub/wavefence.toml: error: this is not TOML" in err


def test_a_gpu_that_is_overruled_is_named_once():
    paths = [write(f"{name}.s", FAULTY) for name in "abc"]
    warning = "a.s: warning: it is for gfx942, which overrules mcpu=gfx90a"
    assert run("check", *paths, "--mcpu=gfx90a:xnack-").err == warning + " (likewise 2 more files)\n"
    assert run("check", *paths, "--mcpu=gfx942:xnack-").err == ""
    write("wavefence.toml", 'mcpu = "gfx90a"')
    assert run("check", "a.s").err == run("explain", "a.s:3").err == warning + "\n"


def test_a_setting_beside_a_tool_table_is_not_dropped_silently():
    write("wavefence.toml", 'strict = true\n[tool.wavefence]\nmcpu = "gfx942"\n')
    status, _, error = run("check", write("a.s", WARNED))
    assert status == 2
    assert "'strict' is outside [tool.wavefence]" in error
