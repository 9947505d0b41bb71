"""Code objects in offload binaries, archives of every kind, Windows files and bitcode."""

import os
import subprocess
from pathlib import Path

import pytest
from binary_files import assemble, bundle, compressed, function, host_object, programs
from command_line import END, FAULT, json_report, run, write

from wavefence.errors import InputError
from wavefence.llvm.tools import find_tool

pytestmark = pytest.mark.usefixtures("workdir", "llvm")


def faulty(gpu="gfx942"):
    return assemble(function("k", FAULT + END), gpu)


def errors(path):
    """By code object."""
    return {each["path"]: len(each["findings"]) for each in json_report(path)["files"]}


def in_section(triple, section, path, more=""):
    source = f'{more}.section {section}\n.incbin "{path}"\n'
    return find_tool("llvm-mc").output([f"-triple={triple}", "-filetype=obj"], source.encode())


@pytest.fixture
def offload_binary(llvm):
    images = [f"--image=file={write('k.cubin', 'not ours')},triple=nvptx64-nvidia-cuda,arch=sm_80"] + [
        f"--image=file={write(f'{gpu}.o', faulty(gpu))},triple=amdgcn-amd-amdhsa,arch={gpu}"
        for gpu in ("gfx90a", "gfx942")
    ]
    subprocess.run([llvm / "llvm-offload-binary", "-o", "images", *images], check=True)
    return "images"


@pytest.mark.parametrize("triple", ["", "x86_64-linux-gnu", "x86_64-windows-msvc"])
def test_offload_binaries_are_read(offload_binary, triple):
    path = write("h.o", in_section(triple, ".llvm.offloading", offload_binary)) if triple else offload_binary
    assert errors(path) == {f"{path}(gfx90a)": 1, f"{path}(gfx942)": 1}


def test_an_offload_binary_that_is_cut_off_or_newer_is_refused(offload_binary):
    content = Path(offload_binary).read_bytes()
    for size in (4, 40, len(content) - 9):
        with pytest.raises(InputError, match="cut off"):
            programs(content[:size])
    with pytest.raises(InputError, match="version 9"):
        programs(content[:4] + b"\x09" + content[5:])


@pytest.mark.parametrize("kind", ["gnu", "darwin", "coff"])
def test_bundles_in_an_archive_are_read(llvm, kind):
    plain = write("a.hipfb", bundle({"gfx942": faulty()}) + b"\0")
    packed = write("b.hipfb", compressed(bundle({"gfx90a": faulty("gfx90a")})))
    subprocess.run([llvm / "llvm-ar", "rc", f"--format={kind}", "k.a", plain, packed], check=True)
    assert errors("k.a") == {"k.a(gfx942)": 1, "k.a(gfx90a)": 1}


def test_a_thin_archive_leads_to_its_files(llvm):
    members = [write("d/obj/h.o", host_object(bundle({"gfx942": faulty()}))), write("d/k.o", faulty())]
    subprocess.run([llvm / "llvm-ar", "rcT", "d/t.a", *members], check=True)
    assert errors("d/t.a") == {"d/t.a(obj/h.o:gfx942)": 1, "d/t.a(k.o)": 1}
    assert "its own path" in run("check", "-", stdin=Path("d/t.a").read_bytes()).err
    os.remove("d/obj/h.o")
    status, out, err = run("check", "d/t.a")
    assert (status, err) == (
        2,
        "d/t.a(obj/h.o): error: the thin archive lists this file, but it is not there\n",
    )
    assert "wait-vmcnt" in out


def test_windows_objects_and_libraries_are_read(llvm):
    fat = write("fat", bundle({"gfx942": faulty()}))
    many = "".join(f'.section s{number},"dr"\n' for number in range(66_000))  # which takes /bigobj
    for name, more in (("big.obj", many), ("k.obj", "")):
        write(name, in_section("x86_64-windows-msvc", '.hip_fatbin,"dr"', fat, more))
    subprocess.run([llvm / "lld-link", "/dll", "/noentry", "/out:k.dll", "k.obj"], check=True)
    for name in ("big.obj", "k.obj", "k.dll"):
        assert errors(name) == {f"{name}(gfx942)": 1}


@pytest.mark.parametrize(
    ("module", "status"),
    [
        ('target triple = "amdgcn-amd-amdhsa"', 3),
        ('target triple = "x86_64-pc-linux-gnu"\n@fat = constant i8 0, section ".hip_fatbin"', 3),
        ("", 3),
        ('target triple = "x86_64-pc-linux-gnu"', 0),
    ],
)
def test_bitcode_that_may_hold_gpu_code_is_reported(module, status):
    write("d/k.o", find_tool("opt").output(["-o", "-"], f"{module}\n@x = global i8 0\n".encode()))
    write("d/ok.s", END)
    assert run("check", "d", "--mcpu=gfx942").status == status
