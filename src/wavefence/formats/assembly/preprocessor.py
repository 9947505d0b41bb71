"""Lines that the assembler takes for comments, but that the C preprocessor would act on."""

import re
from typing import Final

from wavefence.formats.assembly.source import Source
from wavefence.ir.function import Gap

_PREPROCESSED_SUFFIXES: Final = (".S", ".sx")
_SPACE: Final = r"(?:[ \t]|/\*(?:[^*]|\*(?!/))*\*/)*"
_WORDS: Final = (
    r"(if|ifn?def|elif|elifn?def|else|endif|define|undef|include|include_next|import|embed|error)\b"
)
_DIRECTIVE: Final = f"{_SPACE}#{_SPACE}{_WORDS}"
# In any other file, `# if` and `# define` may well start a sentence.
_NO_PROSE: Final = rf"[ \t]*#(?:{_WORDS}|[ \t]+(ifn?def|endif|undef|include(?=[ \t]*[<\"]))\b)"


def preprocessor_gaps(source: Source) -> list[Gap]:
    """At most one, for the first such line."""
    is_preprocessed = source.name.endswith(_PREPROCESSED_SUFFIXES)
    pattern = _DIRECTIVE if is_preprocessed else _NO_PROSE
    for number, line in enumerate(source.lines if is_preprocessed or "#" in source.text else [], 1):
        found = re.match(pattern, line) if "#" in line else None
        if found:
            return [
                Gap(f"#{found[1] or found[2]} is for the C preprocessor; check the output of that", number)
            ]
        if is_preprocessed and line.endswith(("\\", "\\\r")):
            return [
                Gap("the C preprocessor joins the next line to this one; check the output of that", number)
            ]
    return []
