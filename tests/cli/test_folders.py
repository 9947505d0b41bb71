"""What a sweep of a folder takes, skips and survives."""

import os

import pytest
from binary_files import assemble, bundle, function
from command_line import CLEAN, END, FAULT, FAULTY, json_report, run, write
from support import mir

pytestmark = pytest.mark.usefixtures("workdir")


def checked(*words):
    return [os.path.relpath(file["path"], "d") for file in json_report("d", *words)["files"]]


def test_code_is_told_by_its_content_and_comes_in_order(llvm):
    ours = {
        "a.s": FAULTY,
        "b/kernel": FAULTY,
        "b/object.txt": assemble(function("f", END)),
        "c.asm": '.include "macros.inc"\nKERNEL one\n',
        "c.mir": mir("S_ENDPGM 0"),
        "elsewhere.s": '.include "from_another_folder.inc"\n',
        "wide.s": FAULTY.encode("utf-16"),
    }
    others = {
        "notes.md": "Try this:\n\n" + FAULT,
        "generator.py": f'TEXT = """\n{FAULT}"""\n',
        "x86.s": '.include "x86.s"\nmovl %eax, %ebx\nret\n',
        "macros.inc": FAULT,
        "picture.png": b"\x89PNG\0\0",
        "empty.s": "",
        ".git/a.s": FAULTY,
    }
    for name, content in (others | ours).items():
        write(f"d/{name}", content)
    os.mkfifo("d/pipe.s")
    assert checked("--mcpu=gfx942") == list(ours)


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_bad_files_are_named_and_stop_nothing(llvm, jobs):
    whole = assemble(function("f", FAULT + END))
    bad = {
        "cut.co": whole[:100],
        "cut_bundle.bin": bundle({"gfx942": whole})[:60],
        "empty.hsaco": "",
        "no_gpu.s": FAULT,
        "pointer.co": "version 1 of some large-file store\n",
        "zeroed.s": bytes(64),
    }
    for name, content in (bad | {"z.s": FAULTY}).items():
        write(f"d/{name}", content)
    status, out, err = run("check", "d", "-j", jobs)
    assert status == 2
    assert [line.partition(": error: ")[0] for line in err.splitlines()] == [f"d/{name}" for name in bad]
    assert out.startswith("d/z.s:3: error: ")
    assert out.endswith("1 error in 1 file (3 instructions); 6 more could not be read\n")


def test_links_are_followed_once():
    write("d/real/a.s", CLEAN)
    write("outside/b.s", CLEAN)
    os.symlink("real/a.s", "d/again.s")
    os.symlink("..", "d/real/loop")
    os.symlink("../outside", "d/more")
    os.symlink("nowhere", "d/broken.s")
    assert checked() == ["real/a.s", "more/b.s"]


def test_exclude_takes_names_and_paths_but_spares_what_was_named():
    for name in ("a.s", "old_b.s", "build/c.s", "sub/build/d.s"):
        write(f"d/{name}", FAULTY)
    assert checked("--exclude", "old_*", "--exclude=d/build") == ["a.s", "sub/build/d.s"]
    assert checked("--exclude=build", "--exclude=old_*", "d/old_b.s") == ["a.s", "old_b.s"]


def test_a_folder_without_code_does_not_pass():
    write("d/README", "nothing")
    result = run("check", "d")
    assert (result.status, result.err) == (2, "d: error: this folder holds no AMD GPU code\n")
