"""pygls's own client, talking to a `wavefence lsp` process."""

import asyncio
from pathlib import Path

from lsprotocol import types
from pygls.lsp.client import LanguageClient

PATIENCE = 120  # seconds, after which a silent server counts as hung


def uri_of(path):
    return Path(path).absolute().as_uri()


def lines(first, last=None):
    """A range, from line numbers as people count them."""
    return types.Range(types.Position(first - 1, 0), types.Position((last or first) - 1, 0))


class Editor:
    def __init__(self, command, resolves=False):
        self.loop = asyncio.new_event_loop()
        self.client = LanguageClient("test", "1")
        self.published = []
        self.texts, self.versions = {}, {}
        self._news = asyncio.Event()

        @self.client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        def publish(params):
            self.published.append(params)
            self._news.set()

        support = types.ClientCodeActionResolveOptions(["edit"]) if resolves else None
        capabilities = types.ClientCapabilities(
            types.WorkspaceClientCapabilities(workspace_edit=types.WorkspaceEditClientCapabilities(resolves)),
            types.TextDocumentClientCapabilities(
                code_action=types.CodeActionClientCapabilities(resolve_support=support)
            ),
        )
        self.wait(self.client.start_io(*map(str, command)))
        self.request("initialize", types.InitializeParams(capabilities))
        self.client.initialized(types.InitializedParams())

    def wait(self, awaitable):
        return self.loop.run_until_complete(asyncio.wait_for(awaitable, PATIENCE))

    def request(self, name, params):
        return self.wait(getattr(self.client, f"{name}_async")(params))

    def quit(self):
        self.request("shutdown", None)
        self.client.exit(None)
        status = self.wait(self.client._server.wait())
        self.wait(self.client.stop())
        self.loop.close()
        return status

    def type(self, path, text):
        """Opens the file with this text, or changes it to that, and waits for nothing."""
        uri, is_open = uri_of(path), uri_of(path) in self.texts
        self.texts[uri], self.versions[uri] = text, self.versions.get(uri, 0) + 1
        if is_open:
            document = types.VersionedTextDocumentIdentifier(self.versions[uri], uri)
            change = types.TextDocumentContentChangeWholeDocument(text)
            self.client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))
        else:
            item = types.TextDocumentItem(uri, "asm", self.versions[uri], text)
            self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))

    def close(self, path):
        del self.texts[uri_of(path)]
        self.client.text_document_did_close(types.DidCloseTextDocumentParams(self.document(path)))

    def document(self, path):
        return types.TextDocumentIdentifier(uri_of(path))

    def diagnostics(self, path, since=0):
        """The latest for the file's current text, among those published from index `since` on."""
        uri = uri_of(path)
        wanted = uri, self.versions[uri] if uri in self.texts else None
        while not (found := [each for each in self.published[since:] if (each.uri, each.version) == wanted]):
            self._news.clear()
            self.wait(self._news.wait())
        return found[-1].diagnostics

    def check(self, path, text):
        self.type(path, text)
        return self.diagnostics(path)

    def hover(self, path, line):
        found = self.request("text_document_hover", types.HoverParams(self.document(path), lines(line).start))
        return found and found.contents.value

    def hints(self, path, first=1, last=10**6):
        params = types.InlayHintParams(self.document(path), lines(first, last))
        return {
            each.position.line + 1: each.label for each in self.request("text_document_inlay_hint", params)
        }

    def actions(self, path, line, only=None):
        params = types.CodeActionParams(self.document(path), lines(line), types.CodeActionContext([], only))
        return self.request("text_document_code_action", params)

    def applied(self, action):
        """The text that the action's edits give."""
        edit = action.edit or self.request("code_action_resolve", action).edit
        changes = edit.changes or {each.text_document.uri: each.edits for each in edit.document_changes}
        ((uri, edits),) = changes.items()
        text = self.texts[uri]

        def offset(position):
            return (
                sum(len(line) + 1 for line in self.texts[uri].split("\n")[: position.line])
                + position.character
            )

        for each in reversed(edits):
            text = text[: offset(each.range.start)] + each.new_text + text[offset(each.range.end) :]
        return text
