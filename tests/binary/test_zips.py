"""Wheels and zip files, and code objects whose GPU is only in a note."""

import io
import struct
import zipfile
from pathlib import Path

import pytest
from binary_files import assemble, bundle, compressed, function, host_object
from command_line import END, FAULT, FAULTY, found, run, write

import wavefence
from wavefence.errors import InputError
from wavefence.formats.binary import containers

pytestmark = pytest.mark.usefixtures("workdir", "llvm")


def zipped(members, method=zipfile.ZIP_DEFLATED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def faulty(gpu="gfx942"):
    return assemble(function("k", FAULT + END), gpu)


def outcomes(content):
    report = wavefence.sweep([write("k.whl", content)])
    return {file.path: file.error or len(file.findings) for file in report.files}


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_STORED])
def test_every_kind_of_member_is_found_and_named(method):
    library = host_object(compressed(bundle({"gfx90a": faulty("gfx90a"), "gfx942": faulty()})))
    members = {
        "p/__init__.py": "import os", "p/empty/": "", "p/x86.s": "mov %eax, %ebx", "__MACOSX/p/._k.co": "x",
        "p/lib.so": library, "../k.co": faulty(), "p/k.s": FAULTY,
        "p/more.zip": zipped({"in.hsaco": faulty()}),
    }  # fmt: skip
    names = ["p/lib.so:gfx90a", "p/lib.so:gfx942", "../k.co", "p/k.s", "p/more.zip:in.hsaco"]
    assert outcomes(zipped(members, method)) == {f"k.whl({name})": 1 for name in names}
    assert len(wavefence.check(zipped(members, method)).findings) == len(names)


def test_a_member_goes_through_the_preprocessor_too():
    text = FAULTY.replace("v_add", "; the next line is a part of this comment \\\ns_waitcnt vmcnt(0)\nv_add")
    assert outcomes(zipped({"k.S": text})) == {"k.whl(k.S)": 1}


def test_a_library_is_not_unzipped_again_for_each_code_object(monkeypatch):
    content = zipped({"lib.so": host_object(*[bundle({"gfx942": faulty()})] * 20)})
    opened, original = [], zipfile.ZipFile.open
    monkeypatch.setattr(zipfile.ZipFile, "open", lambda *given: opened.append(1) or original(*given))
    assert (len(outcomes(content)), len(opened)) == (20, 3)


def test_a_wheel_that_is_built_again_is_read_again():
    assert outcomes(zipped({"k.co": faulty()})) == {"k.whl(k.co)": 1}
    assert outcomes(zipped({"k.co": assemble(function("k", END))})) == {"k.whl(k.co)": 0}


def test_a_damaged_member_spoils_no_other():
    content = zipped({"a.co": faulty(), "b.co": faulty(), "c.co": "text"}, zipfile.ZIP_STORED)
    first, second, third = outcomes(content.replace(b".text", b".txet", 1)).values()
    assert ("CRC" in first, second, "named like a code object" in third) == (True, 1, True)


def test_what_cannot_be_unzipped_is_an_error():
    content = zipped({"k.co": faulty()})
    flags = content.index(b"PK\1\2") + 8
    for damaged, words in [
        (content[:-30], "cut off"),
        (content[:flags] + b"\1" + content[flags + 1 :], "encrypted"),
        (zipped({"k.co": faulty()}, zipfile.ZIP_BZIP2), "another method"),
        (zipped({}), "no AMD GPU code"),
    ]:
        with pytest.raises(InputError, match=words):
            wavefence.check(damaged)


def test_no_damaged_byte_gives_a_crash_or_a_clean_result():
    content = zipped({"k.co": faulty()})
    for at in range(4, len(content), 3):
        report = wavefence.sweep([write("k.whl", content[:at] + b"\xf7" + content[at + 1 :])])
        assert report.exit_status() in (1, 2) and "a bug" not in str(report)


def test_nesting_is_limited():
    content = faulty()
    for _ in range(containers.DEEPEST_NESTING + 1):
        content = zipped({"a.zip": content, "b.zip": content})
    (error,) = outcomes(content).values()
    assert "nested more than the limit" in error


@pytest.mark.parametrize("limit", ["MAX_UNZIPPED", "MAX_ZIPPED_SOURCES", "MAX_ZIP_MEMBERS"])
def test_sizes_are_limited(monkeypatch, limit):
    monkeypatch.setattr(containers, limit, 1)
    assert "more than the limit" in list(outcomes(zipped({"k.co": faulty(), "k.s": FAULTY})).values())[-1]


def test_a_folder_has_its_wheels_read_but_not_its_documents():
    write("dist/k.whl", zipped({"k.s": FAULTY}))
    write("dist/notes.docx", b"PK\3\4 damaged")
    assert (found("dist"), run("check", "dist").status) == ([("wait-vmcnt", 3)], 1)


def test_fix_does_not_write_a_member_over_its_zip_file():
    content = zipped({"k.s": FAULTY})
    assert run("fix", "--in-place", write("k.zip", content)).status == 2
    assert [each.read_bytes() for each in Path().iterdir()] == [content]


def test_a_code_object_of_version_2_may_name_its_gpu_in_a_note():
    note = '.section .note,"a",@note\n.long 4, 28, 3\n.asciz "AMD"\n.short 4, 7\n.long 9, 0, 7\n'
    code = bytearray(assemble(function("k", FAULT + END) + note + '.ascii "AMD\\0AMDGPU\\0\\0"', "gfx906"))
    code[8] = 0
    struct.pack_into("<I", code, 48, 0)
    (file,) = wavefence.check(bytes(code)).files
    assert (file.mcpu, len(file.findings)) == ("gfx906", 1)
