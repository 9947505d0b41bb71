"""The legalizer, the bundler and hard clauses give llc's result on random programs."""

import subprocess

import pytest
from memory_programs import memory_file

from wavefence.llc.driver.arguments import LlcArguments
from wavefence.llc.driver.run_passes import run_passes

LEGALIZER, BUNDLER, CLAUSES = "si-memory-legalizer", "si-post-ra-bundler", "si-insert-hard-clauses"


def bodies(text):
    documents = text.split("---\nname:")[1:]
    return [[line.strip() for line in each.partition("\nbody:")[2].splitlines()[1:]] for each in documents]


def llc(llvm, text, *flags):
    command = [llvm / "llc", *flags, "-o", "-"]
    return subprocess.run(command, input=text, text=True, capture_output=True, check=True).stdout


@pytest.mark.parametrize(
    ("name", "gpu", "system", "more"),
    [
        (LEGALIZER, "gfx600", "amdhsa", ""),
        (LEGALIZER, "gfx803", "amdpal", ""),
        (LEGALIZER, "gfx900", "amdhsa", "-amdgcn-skip-cache-invalidations"),
        (LEGALIZER, "gfx90a", "amdhsa", ""),
        (LEGALIZER, "gfx90a", "mesa3d", "-mattr=+tgsplit"),
        (LEGALIZER, "gfx942", "amdhsa", ""),
        (LEGALIZER, "gfx950", "amdhsa", "-mattr=+tgsplit"),
        (LEGALIZER, "gfx1010", "amdhsa", ""),
        (LEGALIZER, "gfx1030", "amdhsa", "-mattr=+cumode"),
        (LEGALIZER, "gfx1100", "amdhsa", ""),
        (LEGALIZER, "gfx1151", "amdpal", "-mattr=+cumode"),
        (LEGALIZER, "gfx1200", "amdhsa", ""),
        (LEGALIZER, "gfx1201", "amdhsa", "-mattr=+cumode"),
        (LEGALIZER, "gfx1250", "amdhsa", ""),
        (BUNDLER, "gfx900", "amdhsa", ""),
        (BUNDLER, "gfx1200", "amdhsa", "-O0"),
        (CLAUSES, "gfx1010", "amdhsa", ""),
        (CLAUSES, "gfx1030", "amdhsa", "-amdgpu-hard-clause-length-limit=4"),
        (CLAUSES, "gfx1100", "amdhsa", ""),
        (CLAUSES, "gfx1200", "amdhsa", "-O0"),
        (CLAUSES, "gfx1250", "amdhsa", ""),
    ],
)
def test_random_programs(llvm, name, gpu, system, more):
    text = memory_file(f"{name} {gpu} {more}", functions=16)
    flags = [f"-mtriple=amdgcn-amd-{system}", f"-mcpu={gpu}", *more.split()]
    expected = bodies(llc(llvm, text, "-x=mir", f"-run-pass={name}", *flags))
    assert len(expected) == 16
    assert (
        bodies(run_passes(text, "random.mir", [name], LlcArguments([*flags, "--compat=llvm22"]))) == expected
    )


def test_fences_keep_their_scopes_when_a_name_has_left_the_ir(llvm):
    """llc lowers the private atomic to a plain store, after its scope has taken a number."""
    source = """
        define void @f(ptr addrspace(5) %own) {
          store atomic i32 0, ptr addrspace(5) %own syncscope("wavefront") monotonic, align 4
          fence syncscope("agent") acq_rel
          fence syncscope("workgroup") acq_rel
          ret void
        }
    """
    flags = ["-mtriple=amdgcn-amd-amdhsa", "-mcpu=gfx1100"]
    before = llc(llvm, source, *flags, f"-stop-before={LEGALIZER}")
    assert "wavefront" not in before.replace("wavefrontsize", "")
    after = llc(llvm, source, *flags, f"-stop-after={LEGALIZER}")
    assert bodies(run_passes(before, "f.mir", [LEGALIZER], LlcArguments(flags))) == bodies(after)
