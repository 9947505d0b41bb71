"""The hook that `.pre-commit-hooks.yaml` offers."""

import re

import yaml
from command_line import CLEAN, FAULTY, ROOT, run, write


def test_the_pre_commit_hook_fails_on_a_fault(workdir):
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    program, *words = hook["entry"].split()
    staged = [write("a.s", CLEAN), write("notes.md", FAULTY), write("k/b.asm", FAULTY)]
    taken = [path for path in staged if re.search(hook["files"], path)]
    assert (hook["id"], hook["language"], program, taken) == ("wavefence", "python", "wavefence", staged[::2])
    assert [run(*words, *paths).status for paths in (taken[:1], taken)] == [0, 1]
