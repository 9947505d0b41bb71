import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("wavefence.cli._huge_pages")
pytestmark = pytest.mark.skipif(
    not Path("/sys/kernel/mm/transparent_hugepage").exists(), reason="this kernel has no huge pages"
)

# The heap grows and shrinks several times, so that arenas of both kinds are freed.
PROGRAM = """
from wavefence.cli._huge_pages import use_huge_pages
use_huge_pages()
use_huge_pages()
for _ in range(3):
    texts = [str(number) for number in range({count})]
    assert sum(map(int, texts)) == sum(range({count}))
print(any(" hg" in line for line in open("/proc/self/smaps") if line.startswith("VmFlags")))
"""


@pytest.mark.parametrize(("count", "expected"), [(1_000, "False"), (400_000, "True")])
def test_only_a_large_heap_asks_for_huge_pages(count, expected):
    command = [sys.executable, "-c", PROGRAM.format(count=count)]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip() == expected
