"""What a sweep of a folder takes, skips and survives."""

import os
from pathlib import Path

import pytest
from binary_files import assemble, bundle, function
from command_line import CLEAN, END, FAULT, FAULTY, json_report, run, write
from support import mir

import wavefence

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
        ".gitignore": ".venv\nbuild/\nimage_cache\n",
        "header.h": "#include <a.h>\n" * 20 + "using\n  global_iterator it;\n",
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
    os.symlink("nowhere", "d/broken.txt")
    os.symlink("someone@editor", "d/.#lock.s")
    assert checked() == ["real/a.s", "broken.s", "more/b.s"]
    assert run("check", "d").err.startswith("d/broken.s: error: cannot read it")


def test_exclude_takes_names_and_paths_but_spares_what_was_named():
    for name in ("a.s", "old_b.s", "build/c.s", "sub/build/d.s"):
        write(f"d/{name}", FAULTY)
    assert checked("--exclude", "old_*", "--exclude=d/build") == ["a.s", "sub/build/d.s"]
    assert checked("--exclude=build", "--exclude=old_*", "d/old_b.s") == ["a.s", "old_b.s"]


def test_a_folder_without_code_does_not_pass():
    write("d/README", "nothing")
    result = run("check", "d")
    assert (result.status, result.err) == (2, "d: error: this folder holds no AMD GPU code\n")


def skipped(*words):
    return {
        os.path.relpath(each["path"], "d"): each["reason"] for each in json_report("d", *words)["skipped"]
    }


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("k.s", "k:\n.long 0xdc508000, 0x027f0000\n.long 0x68060502\n.long 0xbf810000\n"),
        ("k.S", '#include "elsewhere.h"\n'),
        ("k.s", "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n"),
        ("k.mir", "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n"),
        ("k.s", ".macro add\n.long 0xdc508000, 0x027f0000, 0x68060502, 0xbf810000\n.endm\nadd\n"),
        ("k.s", "/* never closed\n" + FAULTY),
        ("k.inc", FAULTY),
        ("k.txt", "# a comment\n" + FAULTY),
        ("k.txt", '.include "macros.inc"\nPROLOGUE\n' + FAULTY),
        pytest.param("k.txt", ".set a_long_name_for_a_symbol, 1\n" * 2100 + FAULTY, id="late"),
    ],
)
def test_what_may_be_gpu_code_is_not_passed_over(llvm, name, content):
    write("d/ok.s", CLEAN)
    write(f"d/{name}", content)
    assert checked("--mcpu=gfx942") == [name, "ok.s"]
    assert run("check", "d", "--mcpu=gfx942").status != 0


def test_sources_for_other_processors_are_counted():
    others = {
        "arm.S": "#include <asm/linkage.h>\nENTRY(f)\n\tstp x29, x30, [sp, #-16]!\n",
        "nasm.asm": "section .text\r\nstart: MOV eax, 1\r\n",
        "riscv.s": "f:\n\taddi sp, sp, -16\n",
        "x86.mir": "---\nname: f\nbody: |\n  bb.0:\n    RET 0, $eax\n",
        "x86.s": "f:\n\tpushq %rbp\n",
    }
    for name, content in (others | {"ok.s": CLEAN, "z.s": "; to do\n", "README": "text"}).items():
        write(f"d/{name}", content)
    assert skipped() == dict.fromkeys(others, "it is for another processor") | {"z.s": "it is empty"}
    assert json_report("d")["summary"]["skipped"] == 6
    summary = "nothing found in 1 file (4 instructions); 6 skipped"
    assert run("check", "d") == (0, summary + "\n", "")
    assert str(wavefence.check(Path("d"))) == summary
    assert [each.path for each in wavefence.sweep(["d"]).skipped] == [f"d/{name}" for name in skipped()]


def test_what_a_checked_source_includes_is_checked_only_there(llvm):
    write("d/main.s", '.include "body.s"\n; .include "old.s"\n.if 0\n.include "other.s"\n.endif\n' + END)
    write("d/inc/body.s", '.include "load.inc"\nv_add_u32 v3, v2, v2\n')
    write("d/inc/load.inc", FAULT.splitlines()[0])
    write("d/old.s", CLEAN)
    write("d/other.s", CLEAN)
    flags = ["--mcpu=gfx942", "-Id/inc"]
    assert checked(*flags) == ["main.s", "old.s", "other.s"]
    assert skipped(*flags) == dict.fromkeys(["inc/body.s", "inc/load.inc"], "it is included by d/main.s")
    assert json_report("d", *flags)["summary"]["findings"]["error"] == 1
    assert "inc/body.s" in checked(*flags, "--exclude=main.s")
    assert "inc/body.s" in checked(*flags, "d/inc/body.s")


def test_sources_that_include_each_other_are_not_all_skipped(llvm):
    write("d/a.s", '.include "b.s"\n' + CLEAN)
    write("d/b.s", '.include "a.s"\n' + END)
    assert checked() == ["a.s"]
