"""`wavefence lsp`, as an editor sees it."""

import asyncio
import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from command_line import (
    CLEAN,
    END,
    FAULT,
    FAULTY,
    MACRO,
    NOT_UNDERSTOOD,
    ROOT,
    TARGET,
    TWO_RULES,
    WARNED,
    run,
    write,
)
from editor_client import Editor, lines, uri_of
from lsprotocol import types
from pygls.exceptions import JsonRpcException
from support import mir

import wavefence
from wavefence.lsp.worker import Worker

GEMM = (ROOT / "examples/gemm.s").read_text()


@pytest.fixture(scope="module")
def server(program):
    editor = Editor([program, "lsp", "--stdio"], resolves=True)
    yield editor
    assert editor.quit() == 0


@pytest.fixture
def editor(server, workdir):
    yield server
    for uri in list(server.texts):
        server.close(uri.removeprefix("file://").replace("%20", " "))


def placed(diagnostics):
    return [(each.code, each.range.start.line + 1) for each in diagnostics]


def related(diagnostic):
    return [
        (each.location.uri, each.location.range.start.line + 1) for each in diagnostic.related_information
    ]


def test_diagnostics_follow_the_unsaved_text(editor):
    (fault,) = editor.check("my gemm.s", GEMM)
    assert placed([fault]) == [("wait-vmcnt", 47)] and fault.severity == types.DiagnosticSeverity.Error
    assert related(fault) == [(uri_of("my gemm.s"), 36), (uri_of("my gemm.s"), 46)]
    assert not editor.check("my gemm.s", GEMM.replace("vmcnt(3)", "vmcnt(2)"))
    editor.check("my gemm.s", GEMM)
    editor.close("my gemm.s")
    assert not editor.diagnostics("my gemm.s")


def test_columns_are_in_utf16_and_a_form_feed_ends_no_line(editor):
    (fault,) = editor.check("a.s", FAULTY.replace("off\nv_add", "off ; \f\n  /* \U0001f30a */ v_add"))
    assert fault.range == types.Range(types.Position(2, 2), types.Position(2, 31))


def test_hover_is_explain(editor):
    editor.type(write("a.s", GEMM), GEMM)
    explained = run("explain", os.path.abspath("a.s") + ":46").out
    assert "too loose" in explained and editor.hover("a.s", 46) == f"```text\n{explained}```"
    assert editor.hover("a.s", 1) is None


def test_hints_say_what_each_wait_retires(editor):
    editor.type("a.s", GEMM.replace("vmcnt(3)", "vmcnt(2)").replace("s_nop 3", "s_waitcnt lgkmcnt(0)"))
    hints = editor.hints("a.s")
    assert hints[27].startswith("retires 3 scalar loads: s") and hints[53] == "retires nothing"
    assert hints[46] == "retires 2 loads: v[16:23]"
    assert list(editor.hints("a.s", 40, 50)) == [41, 46]


@pytest.mark.parametrize(
    "text",
    [GEMM, FAULTY, FAULTY.replace("\n", "\r\n"), FAULTY.replace("v_add", "next: v_add").rstrip(), MACRO],
)
def test_a_quick_fix_makes_the_edits_of_fix(editor, text):
    line = editor.check("a.s", text)[-1].range.start.line + 1
    one, whole = editor.actions("a.s", line)
    assert editor.applied(one) == editor.applied(whole) == wavefence.fix(text).text != text


def test_a_quick_fix_leaves_other_findings_alone(editor):
    first, second = placed(editor.check("a.s", TWO_RULES))
    fixed = editor.applied(editor.actions("a.s", second[1], ["quickfix"])[0])
    (whole,) = editor.actions("a.s", 1, ["source.fixAll"])
    assert editor.applied(whole) == wavefence.fix(TWO_RULES).text
    assert not editor.actions("a.s", 1)
    assert placed(editor.check("a.s", fixed)) == [first]


def test_a_warning_has_a_quick_fix_though_fix_leaves_it(editor):
    (warning,) = editor.check("a.s", WARNED)
    (action,) = editor.actions("a.s", warning.range.start.line + 1)
    assert editor.applied(action) == wavefence.fix(WARNED, strict=True).text != WARNED


def test_a_wait_for_a_hazard_is_not_said_to_retire_nothing(editor):
    editor.type("a.s", TARGET.replace("gfx942", "gfx1201") + "s_wait_alu 0\ns_wait_kmcnt 0\n" + END)
    assert editor.hints("a.s") == {3: "retires nothing"}


def test_unsaved_text_goes_through_the_c_preprocessor(editor):
    write("names.h", "#define LOADED v2\n")
    text = '#include "names.h"\n' + FAULTY.replace("v2", "LOADED")
    assert placed(editor.check(write("a.S", CLEAN), text)) == [("wait-vmcnt", 4)]
    assert "v_add_u32" in editor.hover("a.S", 4)
    since = len(editor.published)
    assert not editor.check("names.h", "#define LOADED v9\n")
    assert editor.diagnostics("a.S", since)[0].message.startswith("v9 ")


def test_a_fix_for_an_older_text_is_refused(editor):
    editor.type("a.s", FAULTY)
    action = editor.actions("a.s", 3)[0]
    editor.check("a.s", "\n" + FAULTY)
    with pytest.raises(JsonRpcException, match="Content Modified"):
        editor.applied(action)


def test_code_that_is_not_understood_is_said_to_be_and_is_not_fixed(editor):
    gaps = editor.check("a.s", NOT_UNDERSTOOD.replace(TARGET, TARGET + FAULT))
    assert [each.message.startswith("not fully checked") for each in gaps] == [False, True]
    with pytest.raises(JsonRpcException, match="not fixed"):
        editor.applied(editor.actions("a.s", 3)[0])


def test_half_typed_code_keeps_the_findings_of_other_lines(editor):
    editor.check("a.s", FAULTY)
    for typed in ("v_mov_b", "v_mov_b32 v[", "/* open", '.ascii "', ".macro"):
        now = editor.check("a.s", FAULTY.replace(TARGET, TARGET + typed + "\n"))
        # Errors come first, and a mnemonic that may be newer than our tables is only a warning.
        expected = [(None, 2), ("wait-vmcnt", 4)]
        assert placed(now) == (expected[::-1] if typed == "v_mov_b" else expected), typed
        editor.hover("a.s", 2)
        editor.hints("a.s")
    assert not editor.check("a.s", CLEAN)


def test_no_prefix_of_a_kernel_upsets_the_server(editor):
    for length in range(0, len(GEMM), 199):
        assert not [each for each in editor.check("a.s", GEMM[:length]) if "bug in" in each.message]
        editor.hints("a.s")
    assert "binary" in editor.check("a.s", FAULTY + "\0\ud800")[0].message


def test_a_macro_has_its_finding_at_its_line_and_its_call(editor):
    inside, call = editor.check("a.s", MACRO)
    assert placed([inside, call]) == [("wait-vmcnt", 3), ("wait-vmcnt", 6)]
    assert (uri_of("a.s"), 6) in related(inside) and (uri_of("a.s"), 3) in related(call)
    assert "v_add_u32" in editor.hover("a.s", 6)


def test_includes_are_checked_as_parts_with_their_unsaved_text(editor):
    use = ".macro use\nv_add_u32 v3, v2, v2\n.endm\n"
    write("inc/use.inc", use)
    write("inc/all.inc", '.include "use.inc"\n')
    main = TARGET + '.include "inc/all.inc"\nglobal_load_dword v2, v[0:1], off\nuse\n' + END
    assert placed(editor.check(write("a.s", main), main)) == [("wait-vmcnt", 4)]
    assert placed(editor.diagnostics("inc/use.inc")) == [("wait-vmcnt", 2)]

    (moved,) = editor.check("inc/use.inc", "\n" + use)
    assert placed([moved]) == [("wait-vmcnt", 3)] and related(moved)[0] == (uri_of("a.s"), 3)
    assert editor.applied(editor.actions("inc/use.inc", 3)[0]) == wavefence.fix(Path("a.s")).text
    assert editor.hover("inc/use.inc", 3).startswith(f"```text\n{os.path.abspath('inc/use.inc')}:3: v_add")

    since = len(editor.published)
    assert not editor.check("inc/use.inc", use.replace("v_add", "s_waitcnt vmcnt(0)\nv_add"))
    assert not editor.diagnostics("a.s", since)
    assert editor.hints("a.s") == {4: "retires 1 load: v2"}
    assert editor.hints("inc/use.inc") == {2: "retires 1 load: v2"}

    since = len(editor.published)
    editor.close("inc/use.inc")
    assert placed(editor.diagnostics("a.s", since)) == [("wait-vmcnt", 4)]


def test_settings_are_read_again(editor):
    assert "GPU" in editor.check("a.s", FAULT + END)[0].message

    def with_settings(text):
        since = len(editor.published)
        change = types.FileEvent(uri_of(write("wavefence.toml", text)), types.FileChangeType.Changed)
        editor.client.workspace_did_change_watched_files(types.DidChangeWatchedFilesParams([change]))
        return editor.diagnostics("a.s", since)

    assert placed(with_settings('mcpu = "gfx942"')) == [("wait-vmcnt", 2)]
    assert "wavefence.toml: unknown setting 'mpcu'" in with_settings("mpcu = 1")[0].message
    assert not with_settings('mcpu = "gfx942"\nignore = ["wait"]')


def test_a_baseline_applies(editor):
    run("check", write("a.s", FAULTY), "--write-baseline", "known.json")
    write("wavefence.toml", 'baseline = "known.json"')
    assert [code for code, _ in placed(editor.check("a.s", TWO_RULES))] != ["wait-vmcnt"]
    assert len(editor.diagnostics("a.s")) == 1


def test_other_processors_get_nothing(editor):
    assert not editor.check("x86.s", ".text\nmain:\n  movl $0, %eax\n  ret\n")
    assert (editor.hover("x86.s", 3), editor.hints("x86.s")) == (None, {})


def test_mir(editor):
    write("wavefence.toml", 'mcpu = "gfx942"')
    text = mir("""
        $vgpr2 = GLOBAL_LOAD_DWORD $vgpr0_vgpr1, 0, 0, implicit $exec
        $vgpr3 = V_MOV_B32_e32 $vgpr2, implicit $exec
        S_ENDPGM 0
    """)
    ((rule, line),) = placed(editor.check("a.mir", text))
    assert rule == "wait-vmcnt"
    assert editor.applied(editor.actions("a.mir", line)[0]) == wavefence.fix(text, "gfx942").text


def test_a_change_drops_the_work_on_the_older_text(editor):
    async def overtaken_hover():
        editor.type("a.s", FAULTY)
        hover = editor.client.text_document_hover(types.HoverParams(editor.document("a.s"), lines(3).start))
        for count in range(20):
            editor.type("a.s", "\n" * count + FAULTY)
        return await asyncio.wrap_future(hover)

    with pytest.raises(JsonRpcException, match="Content Modified"):
        editor.wait(overtaken_hover())
    assert placed(editor.diagnostics("a.s")) == [("wait-vmcnt", 22)]
    assert len([each for each in editor.published if each.uri == uri_of("a.s")]) < 20


def test_the_worker_is_replaced_after_a_long_stale_job_and_after_its_death():
    async def scenario():
        worker = Worker()
        first = await worker.run(os.getpid)
        endless = asyncio.create_task(worker.run(time.sleep, 10**6))
        await asyncio.wait([endless], timeout=0.1)
        endless.cancel()
        assert await worker.run(os.getpid) != first
        with pytest.raises(wavefence.WavefenceError, match="died"):
            await worker.run(os._exit, 1)
        assert await worker.run(abs, -1) == 1
        await worker.close()

    asyncio.run(asyncio.wait_for(scenario(), 120))


def test_options_and_a_client_that_cannot_resolve_actions(program, workdir):
    editor = Editor([program, "lsp", "--mcpu=gfx942"])
    editor.type("a.s", FAULT + END)
    action = editor.actions("a.s", 2)[0]
    assert action.edit and "s_waitcnt vmcnt(0)" in editor.applied(action)
    assert editor.quit() == 0


@pytest.mark.parametrize(
    ("word", "message"),
    [("a.s", "from the editor"), ("--mcpu=gfx9", "unknown GPU"), ("--tcp", "unknown option")],
)
def test_bad_usage(word, message):
    done = run("lsp", word)
    assert done.status == 2 and message in done.err


def test_without_pygls_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygls", None)
    done = run("lsp")
    assert done.status == 2 and "wavefence[lsp]" in done.err


NEOVIM_SESSION = """
vim.cmd.edit("gemm.s")
assert(vim.wait(100000, function() return #vim.diagnostic.get(0) > 0 end))
local rule = vim.diagnostic.get(0)[1].code
assert(vim.wait(100000, function() return #vim.lsp.inlay_hint.get({ bufnr = 0 }) > 0 end))
local hints = #vim.lsp.inlay_hint.get({ bufnr = 0 })
vim.api.nvim_win_set_cursor(0, { 47, 10 })
vim.lsp.buf.code_action({ apply = true, context = { only = { "quickfix" } } })
assert(vim.wait(100000, function() return #vim.diagnostic.get(0) == 0 end))
vim.cmd.write()
io.write(vim.json.encode({ rule, hints }))
"""


def test_neovim_with_the_manuals_set_up(program, workdir):
    if (
        not shutil.which("nvim")
        or subprocess.run(["nvim", "--clean", "-es", "+if !has('nvim-0.11')|cq|endif", "+q"]).returncode
    ):
        pytest.skip("needs Neovim 0.11")
    set_up = re.search(r"```lua\n(.*?)```", (ROOT / "docs/editors.md").read_text(), re.DOTALL)[1]
    write("gemm.s", GEMM)
    environment = os.environ | {
        "PATH": f"{program.parent}{os.pathsep}{os.environ['PATH']}",
        "XDG_STATE_HOME": str(workdir),
    }
    command = ["nvim", "--clean", "-u", write("init.lua", set_up), "-l", write("session.lua", NEOVIM_SESSION)]
    assert json.loads(subprocess.check_output(command, env=environment)) == ["wait-vmcnt", 3]
    assert (workdir / "gemm.s").read_text() == wavefence.fix(GEMM).text
