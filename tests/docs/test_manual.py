"""Runs the examples in README.md and docs/.

A page's blocks run in order, in a folder of its own that has a copy of examples/:

- `console`: each `$ command` runs in bash, and must print the lines below it. `...` stands for any text.
- `python`: runs as a script, or as a doctest if it has `>>>`. Names last to the end of the page.
- any with `title="NAME"` after its language: is saved as that file.
- all others, such as `sh` and `text`: are only shown.
"""

import doctest
import os
import re
import shutil
import subprocess

import pytest
from command_line import ROOT, run, write

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(\w*)(?: title="(.*?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
# Ends a command's output, and keeps its status for an `echo $?` that follows.
SEPARATOR = "\nstatus=$?; printf '\\0'; (exit $status)\n"


def run_console(block, bin_folder):
    steps = COMMAND.findall(block)
    assert block.startswith("$ ")
    done = subprocess.run(
        ["bash", "-c", "".join(command + SEPARATOR for command, _ in steps)],
        env=os.environ | {"PATH": f"{bin_folder}{os.pathsep}{os.environ['PATH']}"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    for (command, expected), printed in zip(steps, done.stdout.split("\0")[:-1], strict=True):
        if not doctest.OutputChecker().check_output(expected, printed, doctest.ELLIPSIS):
            assert printed == expected, command


def run_python(block, names, page):
    if ">>> " not in block:
        exec(compile(block, str(page), "exec"), names)
        return
    examples = doctest.DocTestParser().get_doctest(block, names, page.name, str(page), 0)
    assert not doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples, clear_globs=False).failed
    names.update(examples.globs)


def run_page(page, bin_folder):
    names = {"__name__": "__main__"}
    for language, title, block in BLOCK.findall(page.read_text()):
        if title:
            write(title, block)
        elif language == "console":
            run_console(block, bin_folder)
        elif language == "python":
            run_python(block, names, page)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_do_what_they_show(page, workdir, program):
    shutil.copytree(ROOT / "examples", "examples")
    run_page(page, program.parent)


@pytest.mark.parametrize(
    "block",
    [
        "console\n$ echo a\nb\n",
        "console\n$ false\n$ echo $?\n0\n",
        "python\n>>> 1\n2\n",
        "python\nassert 0\n",
    ],
)
def test_a_wrong_example_is_noticed(block, workdir, program):
    write("page.md", f"```{block}```\n")
    with pytest.raises(AssertionError):
        run_page(workdir / "page.md", program.parent)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]+)", BLOCK.sub("", page.read_text()))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_links_into_the_figures_lead_to_sections():
    figures = (ROOT / "docs/figures.md").read_text()
    anchors = {
        re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")
        for title in re.findall(r"(?m)^#+ (.*)", figures)
    }
    used = set(re.findall(r"\]\(#([\w-]+)", figures))
    used.update(*[re.findall(r"figures\.md#([\w-]+)", page.read_text()) for page in PAGES])
    assert used - anchors == set()


def test_the_page_of_rules_is_current():
    command = "wavefence rules --format=markdown > docs/rules.md"
    assert (ROOT / "docs/rules.md").read_text() == run("rules", "--format=markdown").out, f"run `{command}`"


@pytest.mark.parametrize("command", ["check", "fix", "explain", "rules"])
def test_every_option_is_in_the_manual(command):
    options = set(re.findall(r"--[a-z-]+", run(command, "--help").out))
    assert options <= set(re.findall(r"--[a-z-]+", (ROOT / "docs/commands.md").read_text()))
