"""The result cache, and checkers that are not selected."""

import os
import shutil
import subprocess
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from hashlib import sha256
from pathlib import Path

import pytest
from binary_files import assemble, bundle, compressed, function
from command_line import CLEAN, END, FAULT, FAULTY, MACRO, NOT_UNDERSTOOD, TARGET, TWO_RULES, run, write
from compiled_kernels import LOOSE_WAIT, hip

import wavefence
from wavefence.api import cache_store, checking
from wavefence.checkers.registry import CHECKERS

pytestmark = pytest.mark.usefixtures("workdir", "llvm")


@pytest.fixture
def opened(monkeypatch):
    """The names of the units that were really checked."""
    names, original = [], checking.open_unit
    monkeypatch.setattr(
        checking, "open_unit", lambda unit, *rest: names.append(unit.name) or original(unit, *rest)
    )
    return names


def code(body=FAULT, gpu="gfx942"):
    return assemble(function("_Z1kv", body + END), gpu)


def check(*words):
    """With the cache, which must make no difference."""
    result = run("check", "-j1", *words)
    assert result == run("check", "-j1", "--no-cache", *words)
    return result


def entries(folder):
    return [each for each in folder.rglob("*") if each.is_file()]


@pytest.mark.parametrize("form", ["text", "json", "sarif", "github", "html"])
def test_a_hit_gives_the_same_report_under_another_name(form, opened):
    run("check", "-j1", write("a.co", code()), write("a.s", TWO_RULES), write("m.s", MACRO))
    words = [f"--format={form}", "--mcpu=gfx90a", write("b.co", code()), "a.s", "m.s"]
    expected = run("check", "--no-cache", *words)
    run("check", "--mcpu=gfx90a", "a.co", "a.s", "m.s")
    opened.clear()
    assert run("check", *words) == expected
    assert expected.status == 1
    assert opened == (["b.co", "a.s", "m.s"] if form == "html" else [])


def test_a_rebuilt_library_pays_for_what_changed(opened):
    run("check", write("a.hipfb", bundle({"gfx942": code(), "gfx90a": code(gpu="gfx90a")})))
    opened.clear()
    check(write("a.hipfb", compressed(bundle({"gfx942": code(), "gfx90a": code("", "gfx90a")}))))
    assert opened == ["a.hipfb(gfx90a)", "a.hipfb(gfx942)", "a.hipfb(gfx90a)"]


def test_an_edit_that_keeps_the_size_and_the_time_is_seen():
    assert check(write("a.s", CLEAN)).status == 0
    before = os.stat("a.s")
    write("a.s", CLEAN.replace("vmcnt(0)", "vmcnt(1)"))
    os.utime("a.s", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert check("a.s").status == 1


@pytest.mark.parametrize(
    "option",
    [
        "--select=hazard",
        "--ignore=wait",
        "--risk=high",
        "--mcpu=gfx90a",
        "--mattr=-xnack",
        "--compat=llvm22",
        "--defsym=A=1",
        "-DA",
        "-Ilib",
        "--workgroup-size=64",
        "--write-baseline=b.json",
    ],
)
def test_every_option_is_in_the_key(option, opened):
    run("check", write("a.s", TWO_RULES))
    check("a.s", option)
    assert opened == ["a.s"] * 3


def test_the_baseline_is_in_the_key():
    run("check", write("a.co", code()), "--write-baseline=b.json")
    for _ in range(2):
        assert "1 known from the baseline" in check("a.co", "--baseline=b.json").out
    assert check(write("b.co", code()), "--baseline=b.json").status == 1
    write("b.json", '{"version": 1, "findings": []}')
    assert check("a.co", "--baseline=b.json").status == 1


@pytest.mark.parametrize(("name", "line"), [("a.s", '.include "w.inc"'), ("a.S", '#include "w.inc"')])
def test_an_include_that_changes_or_appears_earlier_is_seen(name, line):
    words = [write(name, CLEAN.replace("s_waitcnt vmcnt(0)", line)), "-Ifirst", "-Isecond"]
    for path, count in [("second/w.inc", 0), ("second/w.inc", 1), ("first/w.inc", 0)]:
        write(path, f"s_waitcnt vmcnt({count})\n")
        assert check(*words).status == count


@pytest.mark.parametrize("is_binary", [False, True])
def test_an_ignore_comment_that_leaves_the_source_is_seen(is_binary):
    text = TARGET + function("k", '.file 1 "k.hip"\n.loc 1 1 1\n' + FAULT + END)
    path = str(hip(LOOSE_WAIT, "k.o", "-g")) if is_binary else write("a.s", text)
    for line, status in [("use(); // wavefence: ignore\n", 0), ("use();\n", 1)]:
        write("k.hip", line * 9)
        assert check(path).status == status


def test_another_llvm_is_another_key(llvm, monkeypatch, opened):
    path = write("a.s", MACRO)
    monkeypatch.setenv("WAVEFENCE_LLVM", os.path.abspath("bin"))
    for ending in ("", "", "# rebuilt\n"):
        script = f'#!/bin/sh\nexec {llvm}/llvm-mc "$@"\n{ending}'
        if ending or not os.path.exists("bin"):
            os.chmod(write("bin/llvm-mc", script), 0o755)
        assert run("check", path).status == 1
    assert opened == [path] * 2


def test_another_build_of_the_same_version_is_another_key(program, cache_folder):
    shutil.copytree(Path(wavefence.__file__).parent, "site/wavefence")
    command = [program, "check", write("a.s", CLEAN)]
    for count in (1, 1, 2):
        if count == 2:
            with open("site/wavefence/isa/data/gpus.tsv", "r+b") as table:
                table.write(Path(table.name).read_bytes())
        subprocess.run(command, env=os.environ | {"PYTHONPATH": "site"}, check=True, capture_output=True)
        assert len(entries(cache_folder)) == count


def test_what_was_not_fully_checked_is_not_kept(cache_folder):
    assert check(write("a.s", NOT_UNDERSTOOD), write("b.s", TARGET + "v_none\n")).status == 2
    assert entries(cache_folder) == []


def test_a_damaged_cache_changes_nothing(cache_folder):
    check(write("b.s", CLEAN))
    (other,) = entries(cache_folder)
    check(write("a.s", FAULTY))
    (entry,) = set(entries(cache_folder)) - {other}
    whole = entry.read_bytes()
    for damaged in (b"", whole[:-9], whole[:40] + b"?" + whole[41:], other.read_bytes()):
        entry.write_bytes(damaged)
        assert check("a.s").status == 1
        assert entry.read_bytes() == whole
    entry.unlink()
    entry.mkdir()
    assert check("a.s").status == 1
    shutil.rmtree(cache_folder)
    write(cache_folder, "not a folder")
    assert check("a.s").status == 1


def test_it_can_be_turned_off_and_the_api_must_ask(cache_folder, opened):
    run("check", "--no-cache", write("a.s", FAULTY))
    write("wavefence.toml", "no-cache = true\n")
    run("check", "a.s")
    expected = wavefence.check(Path("a.s"))
    assert not cache_folder.exists()
    with ProcessPoolExecutor(1) as executor:
        assert wavefence.sweep(["a.s"], executor=executor, cache=True) == expected
    opened.clear()
    assert wavefence.check(Path("a.s"), cache=True) == expected
    assert opened == []


def test_writers_side_by_side_stay_within_the_bound(cache_folder, monkeypatch):
    monkeypatch.setattr(cache_store, "SHARD_SIZE", 5 * 4096)

    def use(number):
        key = b"\0" + sha256(b"%d" % (number % 20)).digest()[1:]
        cache_store.write(str(cache_folder), key, key * 9)
        return cache_store.read(str(cache_folder), key) in (None, key * 9)

    with ThreadPoolExecutor(4) as executor:
        assert all(executor.map(use, range(200)))
    assert 0 < len(entries(cache_folder)) <= 5


@pytest.mark.parametrize("checker", CHECKERS, ids=lambda each: each.entry)
def test_a_checker_lists_the_first_words_of_its_rules(checker):
    assert set(checker.words) == {rule.name.partition("-")[0] for rule in checker.rules()}


def test_neither_a_checker_that_is_not_selected_nor_a_hit_imports_checkers(program):
    script = "import sys; from wavefence.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"
    source = CLEAN.replace("s_endpgm", "ds_write_b32 v0, v0\ns_endpgm")

    def checkers(*words):
        command = [program.with_name("python"), "-c", script, "check", write("a.s", source), *words]
        modules = subprocess.check_output(command, text=True).split()
        return {
            each.split(".")[2]
            for each in modules
            if each.startswith("wavefence.checkers.") and each.endswith(".check")
        }

    assert checkers("--select=wait") == {"waits"}
    assert "lds" not in checkers("--ignore=lds,race,barrier")
    assert "lds" in checkers()
    assert checkers() == set()
