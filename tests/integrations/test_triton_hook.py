"""`check_triton`, on kernels that Triton really compiles."""

import pickle
import shutil
from pathlib import Path

import pytest
from command_line import json_report

import wavefence

triton = pytest.importorskip("triton")
tl = triton.language


@triton.jit
def double(pointer, LOAD: tl.constexpr):
    places = pointer + tl.arange(0, 256)
    loaded = tl.inline_asm_elementwise(LOAD, "=&v,v", [places.to(tl.int64)], tl.float32, False, 1)
    tl.store(places, loaded * 2)


FAULTY = "global_load_dword $0, $1, off"
RIGHT = FAULTY + "\ns_waitcnt vmcnt(0)"


def compile_with(load):
    source = triton.compiler.ASTSource(double, {"pointer": "*fp32", "LOAD": "constexpr"}, {"LOAD": load})
    return triton.compile(source, target=triton.backends.compiler.GPUTarget("hip", "gfx942", 64))


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.getbasetemp() / "triton"
    monkeypatch.setenv("TRITON_CACHE_DIR", str(folder))
    return folder


def test_a_faulty_kernel_raises_also_when_it_comes_from_the_cache():
    with wavefence.check_triton() as checking:
        compile_with(RIGHT)
        for _ in range(2):
            with pytest.raises(wavefence.FaultError, match=r"(?s)kernel double .*\[wait-vmcnt\]") as raised:
                compile_with(FAULTY)
    assert [len(file.findings) for file in checking.report.files] == [0, 1]
    assert pickle.loads(pickle.dumps(raised.value)).report.findings[0].rule == "wait-vmcnt"
    assert triton.knobs.compilation.listener is None
    compile_with(FAULTY)


def test_warn_only_and_the_options_of_check():
    with wavefence.check_triton(warn_only=True), pytest.warns(RuntimeWarning, match="wait-vmcnt"):
        compile_with(FAULTY)
    with wavefence.check_triton(ignore=["wait-vmcnt"]) as checking:
        compile_with(FAULTY)
    assert checking.report.ok and len(checking.report.files) == 1
    with pytest.raises(wavefence.UsageError, match="unknown rule"):
        wavefence.check_triton(ignore=["no-such-rule"])
    assert triton.knobs.compilation.listener is None


@pytest.mark.filterwarnings("error:assume")
def test_an_assumption_about_another_kernel_gives_no_warning():
    with wavefence.check_triton(assume="gemm: arg[8] > 1") as checking:
        compile_with(RIGHT)
    assert checking.report.ok and len(checking.report.files) == 1


def test_an_earlier_listener_is_still_called(monkeypatch):
    events = []
    monkeypatch.setattr(triton.knobs.compilation, "listener", lambda **event: events.append(event))
    with wavefence.check_triton():
        compile_with(RIGHT)
    assert [event["metadata"]["name"] for event in events] == ["double"]


def test_a_cache_folder_counts_each_kernel_once(llvm, cache, tmp_path):
    compile_with(FAULTY)
    compile_with(RIGHT)

    def suffixes(*words):
        return [Path(file["path"]).suffix for file in json_report(*map(str, words))["files"]]

    report = wavefence.check(cache)
    assert (len(report.findings), len(report.skipped)) == (1, 2)
    assert suffixes(cache) == [".amdgcn"] * 2
    assert suffixes(cache, "--exclude=*.amdgcn") == [".hsaco"] * 2
    # Anywhere else, files of one name need not be one kernel.
    shutil.copytree(cache, tmp_path / "copy", ignore=shutil.ignore_patterns("__grp__*"))
    assert len(suffixes(tmp_path / "copy")) == 4


def test_a_cache_of_binaries_alone_is_checked(llvm, tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("TRITON_STORE_BINARY_ONLY", "1")
    with wavefence.check_triton(), pytest.raises(wavefence.FaultError, match="hsaco"):
        compile_with(FAULTY)
