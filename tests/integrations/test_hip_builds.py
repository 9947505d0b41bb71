"""The CMake function, and the manual's way back into a HIP build, with the real tools."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from command_line import NOT_UNDERSTOOD, ROOT, found, run, write

HIP = """
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
extern "C" __attribute__((global)) void twice(float *p) {
  float x;
  asm volatile("global_load_dword %0, %1, off" : "=&v"(x) : "v"(p) : "memory");
  // wait
  *p = x + x;
}
"""
WAITING = HIP.replace("// wait", 'asm volatile("s_waitcnt vmcnt(0)" : "+v"(x));')
NO_ROCM = "-nogpuinc -nogpulib"
PROJECT = f"""
cmake_minimum_required(VERSION 3.20)
project(kernels CXX)
find_package(Wavefence REQUIRED)
add_library(kernels KIND kernels.cpp host.cpp)
set_source_files_properties(kernels.cpp PROPERTIES COMPILE_FLAGS "-xhip --offload-arch=gfx942 -O2 {NO_ROCM}")
"""


@pytest.fixture
def shell(llvm, program, workdir):
    if not (llvm / "clang++").exists():
        pytest.skip("needs clang")
    path = os.pathsep.join([str(program.parent), str(llvm), os.environ["PATH"]])

    def call(*command):
        environment = os.environ | {"PATH": path, "HIPFLAGS": NO_ROCM, "CXX": "clang++"}
        return subprocess.run(
            command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )

    return call


@pytest.fixture
def configure(shell):
    def call(text, generator="Unix Makefiles"):
        for tool in ("cmake", "ninja" if "Ninja" in generator else "make"):
            if not shutil.which(tool):
                pytest.skip(f"needs {tool}")
        write("my source/CMakeLists.txt", text)
        package = run("--cmake-dir").out.strip()
        flags = [f"-DWavefence_DIR={package}", "-DCMAKE_CXX_COMPILER_WORKS=1", "-G", generator]
        return shell("cmake", "-S", "my source", "-B", "my build", *flags)

    return call


@pytest.fixture
def build(shell):
    return lambda: shell("cmake", "--build", "my build")


@pytest.mark.parametrize(
    ("generator", "kind"), [("Unix Makefiles", "SHARED"), ("Ninja Multi-Config", "OBJECT")]
)
def test_a_fault_fails_each_build_until_it_is_mended(configure, build, generator, kind):
    write("my source/kernels.cpp", HIP)
    write("my source/host.cpp", "int answer() { return 42; }")
    assert configure(PROJECT.replace("KIND", kind) + "wavefence_check(kernels)", generator).returncode == 0
    for _ in range(2):
        done = build()
        assert done.returncode and "[wait-vmcnt]" in done.stdout
    assert kind == "OBJECT" or Path("my build/libkernels.so").exists()
    write("my source/kernels.cpp", WAITING)
    done = build()
    assert done.returncode == 0 and "nothing found" in done.stdout
    assert "nothing found" not in build().stdout


def imported(text, arguments=""):
    """A project that needs no compiler: what it checks is assembly."""
    write("my source/k.s", text)
    return f"""
    cmake_minimum_required(VERSION 3.20)
    project(kernels NONE)
    find_package(Wavefence REQUIRED)
    add_library(their::kernels UNKNOWN IMPORTED)
    set_target_properties(their::kernels PROPERTIES IMPORTED_LOCATION "${{CMAKE_SOURCE_DIR}}/k.s")
    wavefence_check(their::kernels {arguments})
    """


@pytest.mark.parametrize(
    ("source", "arguments", "passes"),
    [
        ("gemm", "WARN_ONLY", True),
        ("gemm", "ALLOW_UNCHECKED", False),
        ("gemm", "OPTIONS --ignore wait-vmcnt --jobs 1", True),
        (NOT_UNDERSTOOD, "", False),
        (NOT_UNDERSTOOD, "ALLOW_UNCHECKED", True),
        ("s_endpgm\n", "WARN_ONLY", False),  # it names no GPU
    ],
)
def test_what_lets_the_build_go_on(configure, build, source, arguments, passes):
    text = (ROOT / "examples/gemm.s").read_text() if source == "gemm" else source
    assert configure(imported(text, arguments)).returncode == 0
    done = build()
    assert (done.returncode == 0) == passes, done.stdout
    assert passes or "wavefence check ended with" in done.stdout


def test_new_settings_call_for_a_new_check(configure, build):
    write("my source/wavefence.toml", 'ignore = ["wait-vmcnt"]')
    configure(imported((ROOT / "examples/gemm.s").read_text()))
    assert build().returncode == 0
    write("my source/wavefence.toml", "")
    assert "[wait-vmcnt]" in build().stdout


def test_a_flag_outside_options_is_an_error(configure):
    done = configure(imported("", "--strict"))
    assert done.returncode and "unknown argument '--strict'" in done.stdout


def test_the_manuals_script_puts_repaired_code_into_the_host_object(shell):
    script = re.search(r'title="rebuild.sh"\n(.*?)```', (ROOT / "docs/builds.md").read_text(), re.DOTALL)[1]
    write("kernels.hip", HIP)
    done = shell("sh", "-c", script)
    assert done.returncode == 0, done.stdout
    assert [rule for rule, _ in found("kernels.s")] == ["wait-vmcnt"]
    assert Path("kernels.hsaco").read_bytes() in Path("kernels.o").read_bytes()
    assert "__hipRegisterFatBinary" in shell("llvm-nm", "kernels.o").stdout
