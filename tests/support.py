"""Short ways to put small programs through wavefence."""

import re
import textwrap

from wavefence.formats.mir.reader import MirOptions, read_mir
from wavefence.llc.driver.arguments import LlcArguments
from wavefence.llc.driver.run_passes import run_passes


def mir(body, header="", ir="", entry=True):
    """A MIR file with one function, `f`. The first block's label may be left out."""
    body = textwrap.dedent(body).strip("\n")
    if not body.lstrip().startswith("bb."):
        body = "bb.0:\n" + body
    text = f"--- |\n{textwrap.indent(textwrap.dedent(ir), '  ')}\n...\n" if ir else ""
    text += "---\nname: f\n" + (textwrap.dedent(header).strip("\n") + "\n" if header else "")
    if entry and "machineFunctionInfo" not in header:
        text += "machineFunctionInfo:\n  isEntryFunction: true\n"
    return f"{text}body: |\n{textwrap.indent(body, '  ')}\n...\n"


def mir_function(text, gpu, mattr="", llvm22=False):
    return read_mir(text, "test.mir", MirOptions(gpu, mattr, llvm_version=22 * llvm22)).functions[0].code


def body_lines(text):
    """The labels and instructions of the last function."""
    lines = (line.strip() for line in text.rpartition("body:")[2].splitlines()[1:])
    return [line for line in lines if line and not line.startswith(("successors:", "liveins:", "..."))]


def bodies(text):
    """Each function's body, exactly as printed."""
    return re.findall(r"^body: +\|\n(.*?)^\.\.\.$", text, re.MULTILINE | re.DOTALL)


def run_pass(names, text, gpu, *flags):
    """The body after some passes, without its first label."""
    arguments = LlcArguments([f"-mcpu={gpu}", *flags])
    return body_lines(run_passes(text, "test.mir", names.split(",") if names else [], arguments))[1:]
