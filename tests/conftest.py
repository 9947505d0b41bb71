import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def llvm():
    """LLVM 22's bin folder, for the tests that compare with it."""
    folder = Path(os.environ.get("WAVEFENCE_LLVM", "/usr/lib/llvm-22/bin"))
    if not (folder / "llc").exists():
        pytest.fail("this test needs LLVM 22: install llvm-22, clang-22 and lld-22, or set WAVEFENCE_LLVM")
    return folder
