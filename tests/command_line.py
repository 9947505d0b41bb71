"""Running the command line, and small kernels with known findings to run it on."""

import contextlib
import io
import json
import os
import pty
import subprocess
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from wavefence.cli.main import main

ROOT = Path(__file__).parent.parent
TARGET = '.amdgcn_target "amdgcn-amd-amdhsa--gfx942"\n'
FAULT = "global_load_dword v2, v[0:1], off\nv_add_u32 v3, v2, v2\n"
END = "s_endpgm\n"

FAULTY = TARGET + FAULT + END  # wait-vmcnt at line 3, from line 2
CLEAN = FAULTY.replace("v_add", "s_waitcnt vmcnt(0)\nv_add")
WARNED = TARGET + "s_mov_b32 m0, 0\nglobal_load_lds_dword v1, s[4:5]\n" + END
NOT_UNDERSTOOD = TARGET + "s_setpc_b64 s[4:5]\n" + END
# wait-vmcnt at line 3, and a hazard at line 5
TWO_RULES = TARGET + FAULT + "v_rcp_f32 v4, v5\nv_add_f32 v6, v4, v4\n" + END
MACRO = TARGET + ".macro use\nv_add_u32 v3, v2, v2\n.endm\nglobal_load_dword v2, v[0:1], off\nuse\n" + END


class Result(NamedTuple):
    status: int
    out: str
    err: str


def write(path, content):
    """Returns the path as the command line takes it."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content.encode() if isinstance(content, str) else content)
    return str(path)


def run(*words, stdin=b""):
    """In this process."""
    streams = [io.TextIOWrapper(io.BytesIO(content), "utf-8") for content in (stdin, b"", b"")]
    with mock.patch.multiple("sys", stdin=streams[0], stdout=streams[1], stderr=streams[2]):
        try:
            status = main(list(words))
        except SystemExit as ending:
            status = ending.code
    for stream in streams:
        stream.flush()
    return Result(
        status, *[each.buffer.getvalue().decode("utf-8", "surrogateescape") for each in streams[1:]]
    )


def json_report(*words):
    return json.loads(run("check", "--format=json", *words).out)


def found(*words):
    """The rule and line of each finding."""
    return [
        (each["rule"], each["line"]) for file in json_report(*words)["files"] for each in file["findings"]
    ]


def on_terminal(command, **environment):
    """All that a command shows when both its outputs are a terminal."""
    ours, theirs = pty.openpty()
    shown = b""
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=os.environ | environment):
        os.close(theirs)
        with contextlib.suppress(OSError):  # how Linux says that the other end is closed
            while piece := os.read(ours, 4096):
                shown += piece
    os.close(ours)
    return shown.decode()
