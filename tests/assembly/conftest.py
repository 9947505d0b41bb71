import pytest


@pytest.fixture
def no_llvm(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("WAVEFENCE_LLVM", str(tmp_path_factory.getbasetemp() / "no-llvm"))


@pytest.fixture
def folder(monkeypatch, tmp_path):
    """An empty working directory."""
    monkeypatch.chdir(tmp_path)
    return tmp_path
