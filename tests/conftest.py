import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def cache_homes(tmp_path_factory):
    """Keeps the user's result cache out of reach, also for the fixtures that outlive a test."""
    folder = tmp_path_factory.mktemp("caches")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder))
        yield folder


@pytest.fixture(autouse=True)
def cache_folder(cache_homes):
    """The result cache of this test alone, which does not exist yet."""
    home = cache_homes / os.urandom(8).hex()
    os.environ["XDG_CACHE_HOME"] = str(home)
    yield home / "wavefence"
    os.environ["XDG_CACHE_HOME"] = str(cache_homes)


@pytest.fixture(scope="session")
def llvm():
    """LLVM 22's bin folder, for the tests that compare with it."""
    folder = Path(os.environ.get("WAVEFENCE_LLVM", "/usr/lib/llvm-22/bin"))
    if not (folder / "llc").exists():
        pytest.fail("this test needs LLVM 22: install the packages in tools/test, or set WAVEFENCE_LLVM")
    return folder


@pytest.fixture
def workdir(tmp_path, monkeypatch):
    """An empty working folder, and none of the variables that change the output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("TERM", "xterm")
    return tmp_path


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    """A `wavefence` executable that runs the code under test. Its runs share their bytecode."""
    folder = tmp_path_factory.mktemp("bin")
    python = f'PYTHONDONTWRITEBYTECODE= exec "{sys.executable}" -X pycache_prefix="{folder}/cache"'
    for name, command in (("wavefence", f"{python} -m wavefence"), ("python", python)):
        (folder / name).write_text(f'#!/bin/sh\n{command} "$@"\n')
        (folder / name).chmod(0o755)
    return folder / "wavefence"
