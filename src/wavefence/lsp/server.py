"""The Language Server Protocol, on pygls: its messages in and out."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Final

from lsprotocol import types
from pygls.exceptions import JsonRpcContentModified, JsonRpcException
from pygls.lsp.server import LanguageServer
from pygls.uris import from_fs_path, to_fs_path

from wavefence import __version__
from wavefence.checkers.finding import ERROR, NOTE, WARNING
from wavefence.errors import WavefenceError
from wavefence.formats import files
from wavefence.lsp import queries, repairs
from wavefence.lsp.documents import Configure, Document, Documents, Stale
from wavefence.lsp.problems import Line, Problem, Repairable
from wavefence.results import is_fault

_SEVERITIES: Final = {
    ERROR: types.DiagnosticSeverity.Error,
    WARNING: types.DiagnosticSeverity.Warning,
    NOTE: types.DiagnosticSeverity.Information,
}
_FIX_ALL: Final = "source.fixAll.wavefence"
_SETTINGS_FILES: Final = ("wavefence.toml", "pyproject.toml")
_WATCHED: Final = "**/{wavefence.toml,pyproject.toml,*.s,*.S,*.asm,*.inc,*.h}"
_MAX_ACTIONS: Final = 8  # for one request


@contextmanager
def _as_protocol_errors() -> Iterator[None]:
    try:
        yield
    except Stale:
        raise JsonRpcContentModified() from None
    except WavefenceError as error:
        raise JsonRpcException(str(error), types.LSPErrorCodes.RequestFailed.value) from None


def _path_of(uri: str) -> str:
    """A buffer that was never saved counts as a file in the working folder."""
    path = to_fs_path(uri) if uri.startswith("file:") else None
    return path or os.path.abspath(re.sub(r"[^\w.-]", "_", uri))


class _Texts:
    """The lines and the URI of each file, as the editor knows it or else as it is on disk."""

    def __init__(self, documents: Documents) -> None:
        self._open = {each.real_path: each for each in documents.open.values()}
        self._lines: dict[str, list[str]] = {}

    def uri(self, path: str) -> str:
        return self._open[path].uri if path in self._open else from_fs_path(path) or path

    def line(self, line: Line) -> str:
        if line.path not in self._lines:
            text = self._open[line.path].text if line.path in self._open else ""
            if line.path not in self._open and os.path.isfile(line.path):
                with suppress(WavefenceError):
                    text = files.read_bytes(line.path).decode(errors="replace")
            self._lines[line.path] = text.split("\n")
        return "".join(self._lines[line.path][line.number - 1 : line.number]).rstrip("\r")


class Server:
    def __init__(self, configure: Configure, layout: queries.Layout) -> None:
        self._layout = layout
        self._documents = Documents(configure, self._publish)
        self._published: dict[str, tuple[int | None, list[Problem]]] = {}  # by URI, with its version
        self._was_shut_down = False
        self._lsp = LanguageServer("wavefence", __version__, types.TextDocumentSyncKind.Full)
        actions = types.CodeActionOptions([types.CodeActionKind.QuickFix, _FIX_ALL], resolve_provider=True)
        for method, handler, options in (
            (types.INITIALIZED, self._initialized, None),
            (types.SHUTDOWN, self._shut_down, None),
            (types.TEXT_DOCUMENT_DID_OPEN, self._opened, None),
            (types.TEXT_DOCUMENT_DID_CHANGE, self._changed, None),
            (types.TEXT_DOCUMENT_DID_SAVE, self._saved, None),
            (types.TEXT_DOCUMENT_DID_CLOSE, self._closed, None),
            (types.WORKSPACE_DID_CHANGE_WATCHED_FILES, self._files_changed, None),
            (types.TEXT_DOCUMENT_HOVER, self._hover, None),
            (types.TEXT_DOCUMENT_INLAY_HINT, self._hints, None),
            (types.TEXT_DOCUMENT_CODE_ACTION, self._actions, actions),
            (types.CODE_ACTION_RESOLVE, self._resolve, None),
        ):
            # pygls sets attributes on a handler, which a bound method does not allow.
            self._lsp.feature(method, options)(partial(handler))

    def serve(self) -> int:
        """Returns the exit status that the protocol asks for."""
        with open(sys.stdout.fileno(), "wb", closefd=False) as output:  # pygls closes what it is given
            self._lsp.start_io(stdout=output)
        self._documents.worker.stop()
        return 0 if self._was_shut_down else 1

    def _can(self, capability: str) -> object:
        value: object = self._lsp.client_capabilities
        for name in capability.split("."):
            value = getattr(value, name, None)
        return value

    def _initialized(self, params: types.InitializedParams) -> None:
        if self._can("workspace.did_change_watched_files.dynamic_registration"):
            watchers = types.DidChangeWatchedFilesRegistrationOptions([types.FileSystemWatcher(_WATCHED)])
            registration = types.Registration("files", types.WORKSPACE_DID_CHANGE_WATCHED_FILES, watchers)
            self._lsp.client_register_capability(types.RegistrationParams([registration]))

    async def _shut_down(self, params: None) -> None:
        self._was_shut_down = True
        for document in self._documents.open.values():
            document.drop_work()
        await self._documents.worker.close()

    def _update(self, uri: str, version: int) -> None:
        # The protocol ends a line at a lone carriage return too.
        text = re.sub(r"\r(?!\n)", "\n", self._lsp.workspace.get_text_document(uri).source)
        self._documents.update(uri, _path_of(uri), version, text.encode(errors="replace").decode())

    def _opened(self, params: types.DidOpenTextDocumentParams) -> None:
        self._update(params.text_document.uri, params.text_document.version)

    def _changed(self, params: types.DidChangeTextDocumentParams) -> None:
        self._update(params.text_document.uri, params.text_document.version)

    def _saved(self, params: types.DidSaveTextDocumentParams) -> None:
        self._documents.file_changed(None)  # not every editor tells of changed settings

    def _closed(self, params: types.DidCloseTextDocumentParams) -> None:
        self._documents.close(params.text_document.uri)

    def _files_changed(self, params: types.DidChangeWatchedFilesParams) -> None:
        for change in params.changes:
            path = _path_of(change.uri)
            # A new file may be an include that was missing.
            is_any = os.path.basename(path) in _SETTINGS_FILES or change.type == types.FileChangeType.Created
            self._documents.file_changed(None if is_any else os.path.realpath(path))

    def _range(self, line: Line, texts: _Texts) -> types.Range:
        """The line without its indent and its comment."""
        text = texts.line(line)
        code = re.split(r";|//", text)[0].rstrip() or text
        columns = [self._width(code[: len(code) - len(code.lstrip())]), self._width(code)]
        return types.Range(*[types.Position(line.number - 1, column) for column in columns])

    def _width(self, text: str) -> int:
        return int(self._lsp.workspace.position_codec.client_num_units(text))

    def _diagnostic(self, problem: Problem, texts: _Texts) -> types.Diagnostic:
        related = [
            types.DiagnosticRelatedInformation(
                types.Location(texts.uri(line.path), self._range(line, texts)), text
            )
            for line, text in problem.related
        ]
        return types.Diagnostic(
            self._range(problem.line, texts),
            problem.message,
            _SEVERITIES[problem.severity],
            problem.rule,
            source="wavefence",
            related_information=related or None,
        )

    def _publish(self) -> None:
        """Sends what has changed. A file whose check is still due keeps what it has."""
        texts, documents = _Texts(self._documents), self._documents.open
        by_uri: dict[str, list[Problem]] = {uri: [] for uri in (*self._published, *documents)}
        for _, problem in self._documents.current_problems():
            by_uri.setdefault(texts.uri(problem.line.path), []).append(problem)
        due = {texts.uri(path) for path in self._documents.paths_being_checked()}
        for uri, problems in by_uri.items():
            state = documents[uri].version if uri in documents else None, list(dict.fromkeys(problems))
            if uri in due or self._published.get(uri) == state:
                continue
            self._published[uri] = state
            diagnostics = [self._diagnostic(each, texts) for each in state[1]]
            self._lsp.text_document_publish_diagnostics(
                types.PublishDiagnosticsParams(uri, diagnostics, state[0])
            )
            if not problems and uri not in documents:
                del self._published[uri]
        # An edit of one file changes the hints in the files that include it, and in those that it includes.
        if self._can("workspace.inlay_hint.refresh_support") and any(
            each.included for each in documents.values()
        ):
            self._lsp.workspace_inlay_hint_refresh(None)

    async def _hover(self, params: types.HoverParams) -> types.Hover | None:
        document = self._documents.open.get(params.text_document.uri)
        if document is None:
            return None
        line = Line(document.real_path, params.position.line + 1)
        with _as_protocol_errors():
            whole = await self._documents.settled(document)
            text = await self._documents.ask(whole, queries.explain, line, self._layout)
        if not text:
            return None
        fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
        content = types.MarkupContent(types.MarkupKind.Markdown, f"{fence}text\n{text}\n{fence}")
        return types.Hover(content, self._range(line, _Texts(self._documents)))

    async def _hints(self, params: types.InlayHintParams) -> list[types.InlayHint]:
        document = self._documents.open.get(params.text_document.uri)
        if document is None:
            return []
        first, last = [
            Line(document.real_path, each.line + 1) for each in (params.range.start, params.range.end)
        ]
        with _as_protocol_errors():
            whole = await self._documents.settled(document)
            hints = await self._documents.ask(whole, queries.hints, first, last)
        texts = _Texts(self._documents)
        return [
            types.InlayHint(
                self._range(line, texts).end, hint.label, tooltip=hint.tooltip or None, padding_left=True
            )
            for line, hint in hints or []
        ]

    def _offers(self, params: types.CodeActionParams, document: Document) -> Iterator[types.CodeAction]:
        """Actions without their edits. `data` says what to repair, in which snapshot."""
        texts, only = _Texts(self._documents), params.context.only

        def is_wanted(kind: str) -> bool:
            return not only or any(f"{kind}.".startswith(f"{each}.") for each in only)

        def offer(title: str, kind: str, whole: Document, problem: Problem | None) -> types.CodeAction:
            assert whole.snapshot is not None
            index = None if problem is None else whole.problems.index(problem)
            return types.CodeAction(
                title,
                kind,
                [self._diagnostic(problem, texts)] if problem else None,
                is_preferred=problem is not None,
                data=[whole.uri, whole.snapshot.number, index],
            )

        repairable = [
            (whole, problem)
            for whole, problem in self._documents.current_problems()
            if problem.repairable and whole.snapshot and problem.line.path == document.real_path
        ]
        first, last = params.range.start.line + 1, params.range.end.line + 1
        here = [(whole, each) for whole, each in repairable if first <= each.line.number <= last]
        for whole, problem in here[:_MAX_ACTIONS] if is_wanted("quickfix") else []:
            title = problem.repairable.description if problem.repairable else ""
            yield offer(title[:1].upper() + title[1:], types.CodeActionKind.QuickFix, whole, problem)
        # Unless the editor asks for this kind, as it does on saving, it is offered only at a fault.
        faulty = [
            whole for whole, each in (repairable if only else here) if is_fault(each.severity, whole.strict)
        ]
        for whole in faulty[:1] if is_wanted(_FIX_ALL) else []:
            yield offer(f"Fix all of {os.path.basename(whole.path)}", _FIX_ALL, whole, None)

    async def _actions(self, params: types.CodeActionParams) -> list[types.CodeAction]:
        document = self._documents.open.get(params.text_document.uri)
        if document is None:
            return []
        with _as_protocol_errors():
            await self._documents.settled(document)
            offers = list(self._offers(params, document))
            resolved = self._can("text_document.code_action.resolve_support.properties")
            if isinstance(resolved, list | tuple) and "edit" in resolved:
                return offers  # editors ask at each move of the cursor, and a repair takes several checks
            actions = []
            for offer in offers:
                with suppress(WavefenceError):
                    actions.append(await self._with_edit(offer))
            return actions

    async def _resolve(self, action: types.CodeAction) -> types.CodeAction:
        with _as_protocol_errors():
            return await self._with_edit(action)

    async def _with_edit(self, action: types.CodeAction) -> types.CodeAction:
        uri, number, index = action.data or ("", 0, None)
        whole = self._documents.open.get(uri)
        if whole is None or whole.snapshot is None or whole.snapshot.number != number:
            raise Stale
        chosen: Repairable | None = None if index is None else whole.problems[index].repairable
        replacements = await self._documents.ask(whole, repairs.repair, chosen, whole.strict)
        if not replacements:
            raise WavefenceError("`fix` changes nothing here")
        lines = whole.text.split("\n")

        def start_of(line: int) -> types.Position:
            is_past_end = line == len(lines)
            return (
                types.Position(line - 1, self._width(lines[-1])) if is_past_end else types.Position(line, 0)
            )

        edits = [
            types.TextEdit(types.Range(start_of(each.start), start_of(each.end)), each.text)
            for each in replacements
        ]
        if self._can("workspace.workspace_edit.document_changes"):
            versioned = types.OptionalVersionedTextDocumentIdentifier(uri, whole.version)
            action.edit = types.WorkspaceEdit(document_changes=[types.TextDocumentEdit(versioned, edits)])
        else:
            action.edit = types.WorkspaceEdit(changes={uri: edits})
        return action
