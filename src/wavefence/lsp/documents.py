"""The open documents: when each is checked, which answers are stale, and which problems are current."""

import asyncio
import itertools
import os
from collections.abc import Callable
from typing import Any, Final, TypeVar

from wavefence.api.checking import Checker
from wavefence.errors import WavefenceError
from wavefence.lsp import problems
from wavefence.lsp.problems import Outcome, Problem
from wavefence.lsp.snapshot import Snapshot
from wavefence.lsp.worker import Worker

Result = TypeVar("Result")
# For a path, its checker and whether warnings count as faults. It raises WavefenceError for bad settings.
Configure = Callable[[str], tuple[Checker, bool]]

_TYPING_PAUSE: Final = 0.03  # seconds; a burst of changes is checked once


class Stale(Exception):
    """The text changed before the answer was ready."""


class Document:
    def __init__(self, uri: str, path: str) -> None:
        self.uri = uri
        self.path = path
        self.real_path = os.path.realpath(path)
        self.version = 0
        self.text = ""
        self.strict = False
        self.snapshot: Snapshot | None = None  # that `problems` are about; None while a check is due
        self.problems: list[Problem] = []
        self.included: frozenset[str] = frozenset()
        self.parts: frozenset[str] = frozenset()
        self.checked_texts: dict[str, str] = {}  # in which the lines of `problems` are counted
        self.checking: asyncio.Task[None] | None = None
        self.questions: set[asyncio.Task[Any]] = set()

    def drop_work(self) -> None:
        self.snapshot = None
        for task in filter(None, [self.checking, *self.questions]):
            task.cancel()


class Documents:
    """`on_checked` is called whenever `current_problems` may have changed."""

    def __init__(self, configure: Configure, on_checked: Callable[[], None]) -> None:
        self.open: dict[str, Document] = {}  # by URI
        self.worker = Worker()
        self._configure = configure
        self._on_checked = on_checked
        self._numbers = itertools.count()

    def update(self, uri: str, path: str, version: int, text: str) -> None:
        document = self.open.setdefault(uri, Document(uri, path))
        document.version, document.text = version, text
        self.file_changed(document.real_path)

    def close(self, uri: str) -> None:
        if document := self.open.pop(uri, None):
            document.drop_work()
            self.file_changed(document.real_path)
            self._on_checked()

    def file_changed(self, real_path: str | None) -> None:
        """Check again whatever reads this file. None stands for any file, such as one with settings."""
        for document in self.open.values():
            if real_path in (None, document.real_path, *document.included):
                document.drop_work()
                document.checking = asyncio.create_task(self._check(document))

    async def _check(self, document: Document) -> None:
        await asyncio.sleep(_TYPING_PAUSE)
        texts = {each.real_path: each.text for each in (*self.open.values(), document)}
        try:
            checker, document.strict = self._configure(document.path)
            snapshot = Snapshot(next(self._numbers), document.path, texts, checker)
            outcome: Outcome = await self.worker.run(problems.check, snapshot)
            document.snapshot = snapshot
        except WavefenceError as error:
            outcome = problems.failed(document.path, str(error))
        earlier = [] if outcome.is_readable else document.problems
        carried = problems.carried_over(earlier, document.checked_texts, texts) if earlier else []
        document.problems, document.checked_texts = outcome.problems + carried, texts
        if outcome.included is not None:
            document.included, document.parts = outcome.included, outcome.parts
        document.checking = None
        included = [each for each in self.open.values() if each.real_path in document.included]
        if any(each.text != texts.get(each.real_path) for each in included):
            self.file_changed(document.real_path)  # an include changed before it was known to be one
        else:
            self._on_checked()

    def whole_of(self, document: Document) -> Document:
        """The open document that includes this one, or else itself."""
        including = [
            each
            for each in self.open.values()
            if document.real_path in each.parts and each.real_path not in document.parts
        ]
        return max(including, key=lambda each: len(each.parts), default=document)

    def current_problems(self) -> list[tuple[Document, Problem]]:
        """Each with the document whose check found it. An included file is checked only as a part."""
        wholes = [each for each in self.open.values() if self.whole_of(each) is each]
        return [(document, problem) for document in wholes for problem in document.problems]

    def paths_being_checked(self) -> set[str]:
        """The files whose problems may be about an older text."""
        due = [each for each in self.open.values() if each.checking is not None]
        return {path for each in due for path in (each.real_path, *each.included)}

    async def settled(self, document: Document) -> Document:
        """The whole that it is a part of, once that is checked. Raises Stale."""
        whole = self.whole_of(document)
        checking = whole.checking
        if checking is not None:
            await asyncio.wait([checking])
            if checking.cancelled() or whole.checking is not None:
                raise Stale
        return whole

    async def ask(
        self, whole: Document, function: Callable[..., Result], *arguments: object
    ) -> Result | None:
        """Calls the function in the worker, with the snapshot first. Raises Stale or WavefenceError."""
        if whole.snapshot is None:
            return None
        question = asyncio.create_task(self.worker.run(function, whole.snapshot, *arguments))
        whole.questions.add(question)
        try:
            await asyncio.wait([question])
        finally:
            question.cancel()  # if the client has cancelled its request
            whole.questions.discard(question)
        if question.cancelled() or whole.snapshot is None:
            raise Stale
        return question.result()
