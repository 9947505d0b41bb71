"""The benchmarks' inputs, generated or taken from packages, and kept in one folder."""

import re
import subprocess
import sys
import zipfile
from collections.abc import Callable
from pathlib import Path

from random_ir import random_module
from shapes import SHAPES

from wavefence.llvm.tools import find_tool

AITER = "amd-aiter==0.1.7.post2.dev18"
_BITSANDBYTES = "bitsandbytes==0.51.0"
_LIBRARY_FUNCTIONS = "^_Z[0-9]+(sin|cos|exp|log|log2|erf|atan2|vload[0-9]+|vstore[0-9]+|atomic_add)[DfdmP]"
COMPARED_GPUS = [
    "gfx600", "gfx700", "gfx803", "gfx900", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1010", "gfx1030",
    "gfx1100", "gfx1151", "gfx1201", "gfx1250",
]  # fmt: skip
_LARGEST_IR = 200_000
_SOURCE_INSTRUCTIONS = 40_000
_MIR_BODY = re.compile(r"^body:.*?^\.\.\.$", re.MULTILINE | re.DOTALL)
_MIR_INSTRUCTION = re.compile(r"^ {4,}(?!successors|liveins|BUNDLE|\})\S", re.MULTILINE)
_INSTRUCTION = re.compile(r"^\s*(?:s|v|l?ds|buffer|global|flat|scratch)_\w+(?![\w:])", re.MULTILINE)


def llvm(name: str) -> str:
    return find_tool(name, 22).path


def instructions_in(path: Path) -> int:
    text = path.read_text()
    if path.suffix == ".mir":
        return sum(len(_MIR_INSTRUCTION.findall(body)) for body in _MIR_BODY.findall(text))
    return len(_INSTRUCTION.findall(text))


def compiled_for(path: Path, gpu: str) -> bytes:
    """Nothing if llc cannot compile it for this GPU."""
    triple = re.search(rb"-mtriple=amdgcn[\w.-]*", path.read_bytes())
    if not triple or path.stat().st_size > _LARGEST_IR:
        return b""
    command: list[str | bytes | Path] = [llvm("llc"), triple[0], f"-mcpu={gpu}", path, "-o", "-"]
    try:
        return subprocess.run(command, capture_output=True, check=True, timeout=20).stdout
    except subprocess.SubprocessError:  # on some pairs of file and GPU, it never ends
        return b""


def _output(*command: str | Path, stdin: str = "") -> str:
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, text=True, check=True).stdout


class Inputs:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def _package(self, name: str) -> Path:
        """A Debian package, unpacked and not installed."""
        folder = self._folder / name
        if not folder.exists():
            subprocess.run(["apt-get", "-qq", "download", name], cwd=self._folder, check=True)
            _output("dpkg-deb", "-x", next(self._folder.glob(f"{name}_*.deb")), folder)
        return folder

    def _library_ir(self) -> str:
        bitcode = next(self._package("libclc-22").rglob("amdgcn-amd-amdhsa.bc"))
        return _output(llvm("llvm-extract"), "--recursive", f"-rfunc={_LIBRARY_FUNCTIONS}", "-S", bitcode)

    def _compiled(self, name: str, make_ir: Callable[[], str], *flags: str) -> Path:
        path = self._folder / name
        if not path.exists():
            text = _output(llvm("llc"), *flags, stdin=make_ir())
            # llc cannot read these two back as it prints them.
            text = re.sub(r"(implicit[-a-z ]*\$vcc)_lo", r"\1", text)
            path.write_text(re.sub(r"  scavengeFI:.*\n", "", text))
        return path

    def library_mir(self, gpu: str, first_pass: str) -> Path:
        flags = f"-mcpu={gpu}", f"-stop-before={first_pass}"
        return self._compiled(f"libclc.{gpu}.{first_pass}.mir", self._library_ir, *flags)

    def random_mir(self, gpu: str, first_pass: str) -> Path:
        flags = f"-mcpu={gpu}", f"-stop-before={first_pass}"
        return self._compiled(f"{gpu}.{first_pass}.mir", lambda: random_module(320), *flags)

    def _written(self, name: str, make_text: Callable[[], str]) -> Path:
        path = self._folder / name
        if not path.exists():
            path.write_text(make_text())
        return path

    def library_ir(self) -> Path:
        return self._written("libclc.ll", self._library_ir)

    def random_ir(self, kernels: int) -> Path:
        return self._written(f"random.{kernels}.ll", lambda: random_module(kernels))

    def compiled_source(self) -> Path:
        return self._compiled("compiled.s", lambda: random_module(140), "-mcpu=gfx942")

    def small_source(self) -> Path:
        path = self._folder / "small.s"
        path.write_text("\n".join(SHAPES["straight code"].lines(2)) + "\n")
        return path

    def shape(self, name: str, size: int) -> Path:
        path = self._folder / f"{re.sub('[ ,.]+', '-', name)}.{size}.s"
        path.write_text("\n".join(SHAPES[name].lines(size)) + "\n")
        return path

    def _wheel(self, name: str, requirement: str, suffix: str) -> Path:
        """The files of a wheel whose names end so, unpacked and not installed."""
        folder = self._folder / name
        if not folder.exists():
            _output(sys.executable, "-m", "pip", "download", "--no-deps", "-d", self._folder, requirement)
            with zipfile.ZipFile(next(self._folder.glob(f"*{name}-*.whl"))) as wheel:
                wheel.extractall(folder, [each for each in wheel.namelist() if each.endswith(suffix)])
        return folder

    def aiter(self) -> Path:
        return self._wheel("aiter", AITER, ".co")

    def bitsandbytes(self) -> Path:
        return next(self._wheel("bitsandbytes", _BITSANDBYTES, "_rocm72.so").rglob("*.so"))

    def handwritten_source(self) -> Path:
        """Every hundredth of AITER's gfx942 kernels as text, until there are enough instructions."""
        path = self._folder / "handwritten.s"
        if not path.exists():
            lines: list[str] = []
            for number, kernel in enumerate(sorted(self.aiter().glob("*/*/gfx942/**/*.co"))[::100]):
                if len(lines) < _SOURCE_INSTRUCTIONS:
                    lines += [f".type k{number},@function", f"k{number}:", *_as_source(kernel, f".L{number}")]
            path.write_text("\n".join(lines) + "\n")
        return path

    def rocsparse(self) -> Path:
        files = self._package("librocsparse0").rglob("librocsparse.so*")
        return max(files, key=lambda path: path.lstat().st_size)


def _as_source(kernel: Path, label_prefix: str) -> list[str]:
    listing = _output(llvm("llvm-objdump"), "-d", kernel).replace("label_", label_prefix + "_")
    listing = re.sub(r"(?m)^[0-9a-f]+ <(\.L\w+)>:$", r"\1:", listing)
    return [line for line in listing.splitlines() if line.startswith((".L", "\t"))]
