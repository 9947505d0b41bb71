"""Claims of docs/architecture.md that `lint-imports` cannot check."""

import ast

import pytest
from command_line import ROOT

SOURCE = ROOT / "src/wavefence"
# These hold the value of `--compat` on its way to `get_target`, and are not targets.
OPTIONS = {"options", "arguments", "given", "self"}


def lines_that_read_a_targets_version(code):
    return [
        node.lineno
        for node in ast.walk(ast.parse(code))
        if isinstance(node, ast.Attribute)
        and node.attr == "llvm_version"
        and ast.unparse(node.value).rpartition(".")[2].lstrip("_") not in OPTIONS
    ]


def test_only_isa_looks_at_the_llvm_version_of_a_target():
    """Elsewhere, each difference from LLVM is a named feature."""
    paths = [path for path in SOURCE.rglob("*.py") if SOURCE / "isa" not in path.parents]
    assert paths
    found = [
        f"{path}:{line}" for path in paths for line in lines_that_read_a_targets_version(path.read_text())
    ]
    assert found == []


@pytest.mark.parametrize(
    "code", ["target.llvm_version", "x = self._target.llvm_version == 22", "f().llvm_version"]
)
def test_a_look_at_the_version_is_noticed(code):
    assert lines_that_read_a_targets_version(code) == [1]
