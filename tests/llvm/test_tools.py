import pytest

from wavefence.errors import LlvmError
from wavefence.llvm import tools
from wavefence.llvm.tools import describe_llvm, file_argument, find_tool


def install(folder, version, name="llc", script=""):
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / name
    path.write_text(f"#!/bin/sh\n{script or f'echo LLVM version {version}'}\n")
    path.chmod(0o755)
    return str(path)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A machine on which only what a test installs can be found."""
    monkeypatch.delenv("WAVEFENCE_LLVM", raising=False)
    monkeypatch.setenv("ROCM_PATH", str(tmp_path / "rocm"))
    monkeypatch.setenv("PATH", str(tmp_path / "path"))
    monkeypatch.setattr(tools, "INSTALL_PATTERNS", [f"{tmp_path}/llvm-*/bin"])
    return tmp_path


@pytest.mark.parametrize("newest", ["path", "rocm/llvm/bin", "llvm-23/bin"])
def test_the_newest_wins_wherever_it_is(machine, newest):
    for folder in ("path", "rocm/llvm/bin", "llvm-14/bin"):
        install(machine / folder, "14.0.6")
    path = install(machine / newest, "23.0.0")
    assert find_tool("llc").path == path


def test_a_version_can_be_insisted_on(machine):
    install(machine / "path", "23.1.0")
    wanted = install(machine / "path", "22.1.8", "llc-22")
    assert find_tool("llc", 22).path == wanted
    with pytest.raises(LlvmError, match=r"llc from LLVM 21, but .* is version 23\.1\.0; install"):
        find_tool("llc", 21)


def test_the_variable_is_the_only_place_looked_in(machine, monkeypatch):
    install(machine / "path", "22.1.8")
    monkeypatch.setenv("WAVEFENCE_LLVM", str(machine / "chosen"))
    with pytest.raises(LlvmError, match=r"chosen has none; install LLVM 22"):
        find_tool("llc")
    assert describe_llvm() == "LLVM not found"
    install(machine / "chosen", "20.1.0")
    assert describe_llvm() == f"LLVM 20.1.0 in {machine / 'chosen'}"


def test_a_tool_with_a_longer_name_is_another_tool(machine):
    install(machine / "path", "22.1.8", "llvm-mca")
    with pytest.raises(LlvmError, match="none was found"):
        find_tool("llvm-mc")


def test_a_failure_quotes_the_error(machine):
    install(machine / "path", "", script="echo 'note: a' >&2; echo 'error: b' >&2; exit 1")
    with pytest.raises(LlvmError, match="llc failed: error: b"):
        find_tool("llc").output([])


def test_a_tool_that_hangs_is_stopped(machine):
    install(machine / "path", "", script="exec /bin/sleep 60")
    with pytest.raises(LlvmError, match="did not finish"):
        find_tool("llc").run([], timeout=0.05)


@pytest.mark.parametrize("name", ["-o.s", "@list.s", "a b;c.s"])
def test_odd_file_names_stay_file_names(llvm, tmp_path, monkeypatch, name):
    monkeypatch.setenv("WAVEFENCE_LLVM", str(llvm))
    (tmp_path / name).write_text("s_endpgm\n")
    (tmp_path / "list.s").write_text("--version\n")
    result = find_tool("llvm-mc").run(["-triple=amdgcn", file_argument(name)], cwd=str(tmp_path))
    assert b"s_endpgm" in result.stdout


def test_the_shared_library_lies_beside_the_tools(machine):
    install(machine / "llvm-22/bin", "22.1.8")
    assert find_tool("llc").shared_library() == ""
    library = install(machine / "llvm-22/lib", "", "libLLVM.so.22.1")
    assert find_tool("llc").shared_library() == library


def test_the_shared_library_is_the_one_that_the_tool_is_linked_to(machine):
    install(machine / "llvm-22/bin", "", script="\0libc.so.6\0libLLVM.so.22.1\0")
    install(machine / "llvm-22/lib", "", "libLLVM.so.19.1")
    assert find_tool("llc").shared_library() == "libLLVM.so.22.1"
    library = install(machine / "llvm-22/lib64", "", "libLLVM.so.22.1")
    assert find_tool("llc").shared_library() == library
