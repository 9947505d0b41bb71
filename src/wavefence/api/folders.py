"""Finding the AMD GPU code in a folder, among everything else that is there."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatch
from typing import TYPE_CHECKING, Final

from wavefence.api import sniffing
from wavefence.errors import InputError
from wavefence.formats import files
from wavefence.formats.binary.reader import is_binary
from wavefence.formats.load import Unit, source_of, units_of
from wavefence.results import Skipped

if TYPE_CHECKING:
    from wavefence.api.discovery import Scope

_CODE_OBJECT_SUFFIXES: Final = (".hsaco", ".co", ".hipfb")


def _is_named_as_source(path: str) -> bool:
    return path.lower().endswith(sniffing.SOURCE_SUFFIXES)


def _in_file(path: str, scope: "Scope") -> Sequence[Unit | Skipped]:
    try:
        head = files.read_bytes(path, sniffing.HEAD_SIZE)
        if _is_named_as_source(path) and not is_binary(head):
            reason = sniffing.why_not_ours(path, head, scope.include)
            return [Skipped(path, reason) if reason else Unit(path)]
        units = units_of(path) if is_binary(head) or sniffing.looks_like_ours(path, head) else []
    except InputError as error:
        return [Unit(path, problem=error.message)]
    if not units and path.lower().endswith(_CODE_OBJECT_SUFFIXES):
        return [Unit(path, problem="this is named like a code object, but holds no AMD GPU code")]
    return units


def _is_excluded(path: str, patterns: Sequence[str]) -> bool:
    names = (os.path.basename(path), os.path.abspath(path))
    return any(fnmatch(name, pattern) for pattern in patterns for name in names)


def _is_missed(link: str) -> bool:
    """Whether a link that leads nowhere should be reported. Editors' locks are hidden links of that kind."""
    name = os.path.basename(link).lower()
    return name.endswith(sniffing.SOURCE_SUFFIXES + _CODE_OBJECT_SUFFIXES) and not name.startswith(".")


def search_folder(folder: str, scope_of: Callable[[str], "Scope"]) -> Iterator[Unit | Skipped]:
    """Sorted by name, without hidden folders. Links are followed last, to what has not been seen yet."""
    seen: set[tuple[int, int]] = set()
    waiting = [folder]
    links: list[str] = []
    while waiting or links:
        path = waiting.pop() if waiting else links.pop(0)
        try:
            status = os.stat(path)
            if (status.st_dev, status.st_ino) in seen:
                continue
            if stat.S_ISREG(status.st_mode):
                found = _in_file(path, scope_of(os.path.dirname(path)))
                if found:  # or it may yet count under another name
                    seen.add((status.st_dev, status.st_ino))
                yield from found
            elif not stat.S_ISDIR(status.st_mode):
                yield from [Skipped(path, "it is not a regular file")] if _is_missed(path) else []
            elif path == folder or os.path.basename(path)[0] != ".":
                seen.add((status.st_dev, status.st_ino))
                inside = [os.path.join(path, name) for name in sorted(os.listdir(path))]
                exclude = scope_of(path).exclude
                inside = [each for each in inside if not _is_excluded(each, exclude)]
                new_links = [each for each in inside if os.path.islink(each)]
                links += [each for each in new_links if os.path.exists(each) or _is_missed(each)]
                waiting += [each for each in reversed(inside) if not os.path.islink(each)]
        except OSError as error:
            yield Unit(path, problem=f"cannot read it: {error.strerror}")


def _included_by(path: str, folders: Sequence[str]) -> set[str]:
    """At any depth. A file that is named like a source counts only if every build includes it."""
    reached = [(os.path.realpath(path), True)]
    seen = set(reached)
    for each, is_certain in reached:
        try:
            content = source_of(Unit(each))
        except InputError:  # which checking the source will report
            continue
        for include in sniffing.includes_of(each, content, folders):
            step = (include.path, is_certain and include.is_certain)
            if include.path and include.is_assemblers and step not in seen:
                seen.add(step)
                reached.append(step)
    included = {each for each, is_certain in reached if is_certain or not _is_named_as_source(each)}
    return included - {reached[0][0]}


def includers(
    named: Iterable[str], found: Iterable[str], scope_of: Callable[[str], "Scope"]
) -> dict[str, str]:
    """For each source that was found and is checked as a part of another, that other one."""
    named, found = list(named), list(found)
    included = {path: _included_by(path, scope_of(os.path.dirname(path)).include) for path in named + found}
    anywhere = set().union(*included.values())
    real = {path: os.path.realpath(path) for path in included}
    covered: dict[str, str] = {}
    checked = set(named)
    # Sources that nothing includes come first. Of those that only include each other, one is checked.
    for path in named + sorted(found, key=lambda each: real[each] in anywhere):
        if path in checked or real[path] not in covered:
            checked.add(path)
            covered.update(dict.fromkeys(included[path] - covered.keys(), path))
    return {path: covered[real[path]] for path in found if path not in checked}
