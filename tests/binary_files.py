"""Small code objects, bundles and libraries, made with LLVM or by hand."""

import functools
import struct
import textwrap
import zlib

import zstandard
from shared_context import CONTEXT

from wavefence.formats.binary.containers import find_code_objects
from wavefence.formats.binary.reader import CodeObject
from wavefence.formats.program import ReadOptions
from wavefence.llvm.tools import find_tool


@functools.cache
def assemble(source, gpu="gfx942", *flags):
    arguments = ["-triple=amdgcn-amd-amdhsa", f"-mcpu={gpu}", "-filetype=obj", *flags]
    return find_tool("llvm-mc").output(arguments, textwrap.dedent(source).encode())


def function(name, body):
    body = textwrap.dedent(body)
    return f".text\n.p2align 8\n.type {name},@function\n{name}:\n{body}\n.size {name}, .-{name}\n"


def kernel(name, body, *settings):
    """A function with a kernel descriptor. Each setting is a directive without its `.amdhsa_`."""
    lines = "".join(f".amdhsa_{each}\n" for each in ("next_free_vgpr 32", "next_free_sgpr 64", *settings))
    descriptor = f".rodata\n.p2align 6\n.amdhsa_kernel {name}\n{lines}.end_amdhsa_kernel\n.text\n"
    return f".globl {name}\n{function(name, body)}{descriptor}"


def bundle(entries):
    """An offload bundle of {target: content}, after an empty entry for the host."""
    named = {"host-x86_64-unknown-linux-gnu-": b""}
    named.update({f"hipv4-amdgcn-amd-amdhsa--{target}": content for target, content in entries.items()})
    index = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(named))
    offset = len(index) + sum(24 + len(name) for name in named)
    for name, content in named.items():
        index += struct.pack("<QQQ", offset, len(content), len(name)) + name.encode()
        offset += len(content)
    return index + b"".join(named.values())


def compressed(content, version=3, method="zstd", claimed_size=None):
    packed = zstandard.compress(content) if method == "zstd" else zlib.compress(content)
    size = len(content) if claimed_size is None else claimed_size
    sizes = {
        1: lambda: struct.pack("<I", size),
        2: lambda: struct.pack("<II", 24 + len(packed), size),
        3: lambda: struct.pack("<QQ", 32 + len(packed), size),
    }[version]()
    return b"CCOB" + struct.pack("<HH", version, method == "zstd") + sizes + bytes(8) + packed


def host_object(*bundles):
    """An x86 object with these bundles in `.hip_fatbin`, aligned as a linker would."""
    source = "nop\n" + "".join(
        f'.section .hip_fatbin,"a"\n.p2align 12\n.byte {",".join(map(str, each))}\n' for each in bundles
    )
    return find_tool("llvm-mc").output(["-triple=x86_64-linux-gnu", "-filetype=obj"], source.encode())


def programs(content, **options):
    handles = find_code_objects("test.bin", content)
    return [CodeObject(handle, ReadOptions(**options), CONTEXT, content) for handle in handles]


def functions(content, **options):
    return [each for program in programs(content, **options) for each in program.functions()]


def texts(code):
    return [site.instruction.text for block in code.blocks for site in block.sites]
