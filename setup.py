"""Compiles the hot modules with mypyc. Without a C compiler, the same source installs as it is.

WAVEFENCE_COMPILE=0 skips compiling, and WAVEFENCE_COMPILE=1 makes a missing compiler an error.
"""

import os
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py

SOURCE = Path("src/wavefence")
HOT_PACKAGES = ["isa", "ir", "graph", "values", "checkers", "formats", "repair", "llc"]
# These are tables, or run once for each file, finding or repair. Compiling them would double the build's
# time for no gain. A class and its base class must be on the same side.
COLD_MODULES = {
    "ir": "kernel",
    "checkers": "catalog order/model order/tables waits/rules wave_access",
    "checkers/hazards": "windows rules/exports rules/families rules/shift64",
    "formats": "debug_lines files gpu_names load program recognition",
    "formats/assembly": "assembled directives evaluation flat_editing instrumented listing_builder llvm_mc "
    "offsets loc missing_symbols objdump placement preprocessor reader rewriting target_id variants",
    "formats/binary": "containers dwarf elf identify layout raw reader sources wrappers zips",
    "formats/mir": "program",
    "repair": "*_upkeep borders edits stalls tighten",
    "llc": "driver/* passes/base reserved_registers",
}
WANTED = os.environ.get("WAVEFENCE_COMPILE", "")


def hot_modules() -> list[str]:
    patterns = [f"{folder}/{name}.py" for folder, names in COLD_MODULES.items() for name in names.split()]
    cold = {path for pattern in patterns for path in SOURCE.glob(pattern)}
    paths = [path for package in HOT_PACKAGES for path in (SOURCE / package).rglob("*.py")]
    paths.append(SOURCE / "context.py")
    return sorted(str(path) for path in paths if path not in cold and path.name != "__init__.py")


def has_c_compiler() -> bool:
    compiler = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC") or "cc")
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "probe.c").write_text("#include <Python.h>\n")
        command = [*compiler, "-I", sysconfig.get_path("include"), "-c", "probe.c"]
        try:
            subprocess.run(command, cwd=scratch, capture_output=True, check=True)
        except (OSError, subprocess.CalledProcessError):
            return False
        return Path(scratch, "probe.o").exists()


def extensions() -> list[Extension]:
    builds_wheel = "bdist_wheel" in sys.argv or "build_ext" in sys.argv
    if not builds_wheel or WANTED == "0" or sys.implementation.name != "cpython":
        return []
    if WANTED != "1" and not has_c_compiler():
        print("wavefence: no C compiler, so the modules stay uncompiled and run slower", file=sys.stderr)
        return []
    from mypyc.build import mypycify

    # The build has none of the run-time dependencies, and judging our types is CI's job.
    flags = ["--config-file=", "--ignore-missing-imports", "--follow-imports=silent"]
    flags.append("--disable-error-code=import-untyped")
    built = mypycify(
        [*flags, *hot_modules()], opt_level="2", debug_level="0", multi_file=True, group_name="wavefence._hot"
    )
    for extension in built:
        extension.include_dirs.append("build/wavefence")  # where mypyc puts the library's header
        # A newer compiler's warning about generated code is no reason to fail an install.
        extension.extra_compile_args = [flag for flag in extension.extra_compile_args if flag != "-Werror"]
        if sys.platform == "linux":
            # Most calls go into libpython, and most loops are over the digits of long integers.
            extension.extra_compile_args += ["-fno-plt", "-ftree-vectorize"]
    return built


class FreshBuild(build_py):
    """Drops what an earlier version left in `build`, which would otherwise go into the wheel."""

    def run(self) -> None:
        extensions = self.get_finalized_command("build_ext").get_outputs()
        built = {Path(path) for path in extensions}
        package = Path(self.build_lib, "wavefence")
        for path in package.rglob("*"):
            if path.is_file() and path not in built and not (SOURCE / path.relative_to(package)).exists():
                path.unlink()
        super().run()


class ParallelBuild(build_ext):
    """All modules go into one library, whose files setuptools would compile one after another."""

    def build_extensions(self) -> None:
        compile_files = self.compiler.compile

        def compile_each(sources: list[str], **options: object) -> list[str]:
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                built = pool.map(lambda source: compile_files([source], **options), sources)
                return [path for paths in built for path in paths]

        self.compiler.compile = compile_each
        self.parallel = os.cpu_count()
        super().build_extensions()


setup(ext_modules=extensions(), cmdclass={"build_py": FreshBuild, "build_ext": ParallelBuild})
