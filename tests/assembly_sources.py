"""Short ways to write, check and fix small assembly sources."""

import subprocess

from shared_context import CONTEXT

import wavefence
from wavefence.formats.load import open_unit, units_of
from wavefence.formats.program import ReadOptions

LOAD = "global_load_dword v1, v0, s[0:1]"
USE = "v_mov_b32 v2, v1"
WAIT = "s_waitcnt vmcnt(0)"


def source(*parts):
    """Each part is one line, or several joined with ` / `."""
    return " / ".join(parts).replace(" / ", "\n") + "\n"


def faults(text, gpu="gfx942", **options):
    """The errors and warnings of a source that must be fully checked."""
    (report,) = wavefence.check(text, gpu, **options).files
    assert [each.reason for each in report.unchecked] == []
    return [each for each in report.findings if each.severity != "note"]


def fault_lines(text, gpu="gfx942", **options):
    return [each.line for each in faults(text, gpu, **options)]


def fixed(text, gpu="gfx942", **options):
    """The repaired text, which must be clean and stay as it is."""
    content = wavefence.fix(text, gpu, **options).content
    if isinstance(text, str | bytes):
        assert wavefence.fix(content, gpu, **options).content == content
    return content if isinstance(text, bytes) else content.decode()


def functions(content, gpu, mattr=""):
    (unit,) = units_of("test", content if isinstance(content, bytes) else content.encode())
    return list(open_unit(unit, ReadOptions(gpu, mattr), CONTEXT).functions())


def instructions(content, gpu, mattr=""):
    blocks = [block for function in functions(content, gpu, mattr) for block in function.blocks]
    return [site.instruction for block in blocks for site in block.sites]


def assemble(llvm, text, gpu, mattr=""):
    flags = ["-triple=amdgcn-amd-amdhsa", f"-mcpu={gpu}", f"-mattr={mattr}", "-filetype=obj", "-o", "-"]
    done = subprocess.run([llvm / "llvm-mc", *flags], input=text.encode(), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout
