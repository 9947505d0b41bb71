"""Finding code objects in bundles and libraries, and refusing damaged ones."""

import pickle
import struct
import subprocess

import pytest
from binary_files import assemble, bundle, compressed, function, functions, host_object, programs, texts
from shared_context import CONTEXT

from wavefence.errors import InputError
from wavefence.formats.binary.containers import find_code_objects
from wavefence.formats.binary.identify import is_binary
from wavefence.formats.binary.reader import CodeObject
from wavefence.formats.program import ReadOptions


def code_object(gpu, count=1):
    return assemble(function("f", f"s_nop {count}\ns_endpgm"), gpu)


def two_gpus(count=1):
    return bundle({gpu: code_object(gpu, count) for gpu in ("gfx90a", "gfx1100")})


def summary(content):
    return [(each.name, each.gpu, texts(next(each.functions()))[0]) for each in programs(content)]


BOTH = [("test.bin(gfx90a)", "gfx90a", "s_nop 1"), ("test.bin(gfx1100)", "gfx1100", "s_nop 1")]


def test_binaries_are_told_by_their_first_bytes():
    assert all(is_binary(each[:24]) for each in (code_object("gfx942"), two_gpus(), compressed(two_gpus())))
    assert not any(is_binary(each) for each in (b"", b"s_endpgm\n", b"CCOB: s_branch CCOB\n"))


def test_a_bare_code_object_has_the_name_of_its_file():
    assert summary(code_object("gfx942")) == [("test.bin", "gfx942", "s_nop 1")]


def test_a_bundle_gives_one_program_for_each_gpu():
    assert summary(two_gpus()) == BOTH


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize("method", ["zlib", "zstd"])
def test_compressed_bundles_follow_one_another_in_a_library(version, method):
    library = host_object(
        compressed(two_gpus(1), version, method), two_gpus(2), compressed(two_gpus(3), version, method)
    )
    assert summary(library) == [
        (f"test.bin({gpu}#{count})", gpu, f"s_nop {count}")
        for count in (1, 2, 3)
        for gpu in ("gfx90a", "gfx1100")
    ]


@pytest.mark.parametrize("flags", [[], ["--compress"]])
def test_what_clang_bundles_is_read(llvm, tmp_path, flags):
    arguments = ["--type=o", f"--output={tmp_path / 'out'}", "--input=/dev/null", "--bundle-align=4096"]
    for gpu in ("gfx90a", "gfx1100"):
        (tmp_path / gpu).write_bytes(code_object(gpu))
        arguments.append(f"--input={tmp_path / gpu}")
    targets = (
        "host-x86_64-unknown-linux-gnu-,hipv4-amdgcn-amd-amdhsa--gfx90a,hipv4-amdgcn-amd-amdhsa--gfx1100"
    )
    subprocess.run([llvm / "clang-offload-bundler", f"--targets={targets}", *arguments, *flags], check=True)
    assert summary((tmp_path / "out").read_bytes()) == BOTH


def test_a_handle_survives_pickling_and_opens_from_its_path(tmp_path):
    (tmp_path / "lib.so").write_bytes(host_object(compressed(two_gpus())))
    handles = pickle.loads(pickle.dumps(find_code_objects(str(tmp_path / "lib.so"))))
    assert [CodeObject(each, ReadOptions(), CONTEXT).gpu for each in reversed(handles)] == [
        "gfx1100",
        "gfx90a",
    ]


def test_a_program_for_the_host_alone_has_no_code_objects():
    assert programs(host_object()) == []


def test_bitcode_in_a_bundle_is_unchecked():
    (program,) = programs(bundle({"gfx942": b"BC\xc0\xde" + bytes(20)}))
    assert [gap.reason for gap in program.gaps] == ["this is LLVM bitcode, not machine code"]


def test_a_damaged_bundle_leaves_those_before_it_to_be_checked():
    library = host_object(two_gpus(), two_gpus()[:40])
    *sound, damaged = find_code_objects("lib.so", library)
    assert [CodeObject(each, ReadOptions(), CONTEXT, library).gpu for each in sound] == [
        "gfx90a",
        "gfx1100",
    ]
    with pytest.raises(InputError, match=r"^lib\.so: cut off or corrupt: the bundle's header"):
        CodeObject(damaged, ReadOptions(), CONTEXT, library)


def nested(content, depth):
    return nested(compressed(content), depth - 1) if depth else content


def patched(content, offset, layout, value):
    changed = bytearray(content)
    struct.pack_into(layout, changed, offset, value)
    return bytes(changed)


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda plain: plain[:-1], "cut off or corrupt: the bundle's entry for .*gfx1100"),
        (lambda plain: plain + b"\0\0junk", "does not start like one"),
        (lambda plain: patched(plain, 24, "<Q", 1 << 60), "limit of 65,536 bundle entries"),
        (lambda plain: patched(plain, 48, "<Q", 1 << 60), "the name of an entry"),
        (lambda plain: patched(plain, 86, "<Q", 8), "entries overlap"),
        (lambda plain: compressed(plain)[:-3], "cut off or corrupt: the compressed bundle"),
        (lambda plain: compressed(plain, 1)[:-3], "ends early"),
        (lambda plain: compressed(plain, 1, "zlib")[:-1] + b"?", "incorrect data check"),
        (lambda plain: compressed(plain, claimed_size=1 << 40), "limit of 16 GiB"),
        (lambda plain: compressed(plain, claimed_size=len(plain) + 1), "ends early"),
        (
            lambda plain: compressed(plain + bytes(1 << 20), claimed_size=len(plain)),
            "more than its header says",
        ),
        (lambda plain: patched(compressed(plain), 4, "<H", 9), "version 9"),
        (lambda plain: patched(compressed(plain), 6, "<H", 7), "unknown method"),
        (lambda plain: nested(plain, 20), "limit of 8 deep"),
        (lambda plain: bundle({"gfx942": b"not code at all"}), "not a 64-bit ELF code object"),
    ],
)
def test_damage_and_excess_are_named(damage, complaint):
    with pytest.raises(InputError, match=complaint):
        functions(damage(two_gpus()))


def test_a_file_past_the_size_limit_is_refused_unread(tmp_path):
    with open(tmp_path / "huge.so", "wb") as file:
        file.truncate(65 << 30)  # a hole, which takes no space
    with pytest.raises(InputError, match="limit of 64 GiB"):
        find_code_objects(str(tmp_path / "huge.so"))


@pytest.mark.parametrize("kind", ["gnu", "bsd"])
def test_a_static_library_is_searched(llvm, tmp_path, kind):
    code = assemble(function("k", "s_endpgm"))
    members = {
        "odd.txt": b"abc",
        "host-with-a-long-name.o": host_object(bundle({"gfx942": code})),
        "k.o": code,
    }
    for name, content in members.items():
        (tmp_path / name).write_bytes(content)
    subprocess.run([llvm / "llvm-ar", "rc", f"--format={kind}", "lib.a", *members], cwd=tmp_path, check=True)
    library = (tmp_path / "lib.a").read_bytes()
    assert [each.name for each in programs(library)] == ["test.bin(gfx942)", "test.bin(member)"]
    assert [each.name for each in functions(library)] == ["k", "k"]
    with pytest.raises(InputError, match="cut off"):
        programs(library[:-40])
