"""The GPU that a source names, such as `amdgcn-amd-amdhsa--gfx90a:xnack-`."""

import re
from typing import Final

from wavefence.errors import InputError
from wavefence.formats.assembly.directives import EXPANDING_BLOCKS, TARGET_IDS, canonical
from wavefence.formats.assembly.source import Source
from wavefence.formats.gpu_names import version_2_target
from wavefence.formats.program import ReadOptions
from wavefence.isa.target import HSA_TRIPLE, Target, get_target

_EARLY_STEPPINGS: Final = {"gfx940": "gfx942", "gfx941": "gfx942"}


def _from_processor(processor: str, triple: str, options: ReadOptions) -> Target:
    """From a GPU with features, as `gfx90a:xnack-` or the older `gfx906+xnack`. They override `--mattr`."""
    gpu, *settings = processor.split(":") if ":" in processor else processor.replace("+", "+:").split("+")
    features = [options.mattr] if options.mattr else []
    for setting in settings:
        sign = "-" if setting.endswith("-") else "+"
        features.append(sign + setting.strip(":+").replace("-", ""))
    return get_target(_EARLY_STEPPINGS.get(gpu, gpu), ",".join(features), triple, options.llvm_version)


def _from_id(text: str, options: ReadOptions) -> Target:
    # Newer LLVM has the ISA version in the architecture: `amdgpu9.42-amd-amdhsa-unknown-gfx942`.
    parts = text.strip().strip("\"'").split("-", 4)
    if len(parts) == 4:  # no environment
        parts.insert(3, "")
    if len(parts) < 5 or not parts[0].startswith(("amdgcn", "amdgpu")):
        raise InputError(f'expected a target such as "{HSA_TRIPLE}--gfx942", not {text or "nothing"}')
    return _from_processor(parts[4], f"amdgcn-{parts[1]}-{parts[2]}", options)


def _from_version(arguments: str, options: ReadOptions) -> Target | None:
    found = re.match(r"(\d{1,2})\s*,\s*(\d)\s*,\s*(\d{1,2})\b", arguments)
    if found is None:
        return None
    return _from_processor(version_2_target(int(found[1]), int(found[2]), int(found[3])), HSA_TRIPLE, options)


def _named_targets(source: Source, options: ReadOptions) -> dict[Target, int]:
    """The targets that the source names, each with its line. A directive overrides the metadata."""
    named: dict[Target, int] = {}
    for word in (*TARGET_IDS, ".hsa_code_object_isa", "amdhsa.target:"):
        for statement in [] if named else source.statements_of(word):
            argument = statement.text.removeprefix(word).strip()
            try:
                if word == ".hsa_code_object_isa":
                    target = None if options.mcpu else _from_version(argument, options)
                else:
                    target = None if "\\" in argument else _from_id(argument, options)
            except InputError as error:
                raise error.at(source.name, statement.line) from None
            if target is not None:
                named.setdefault(target, statement.line)
    return named


def _may_be_skipped(source: Source, line: int) -> bool:
    """Whether the line is inside an `.if`, a macro or a repeat."""
    words = [canonical(each.split()[0]) for each in source.statements() if each.line < line]
    return sum([(word in EXPANDING_BLOCKS) - (word in EXPANDING_BLOCKS.values()) for word in words]) > 0


def find_target(sources: list[Source], options: ReadOptions) -> Target | None:
    """The GPU that the file names. `--mcpu` counts if it names none, several, or one conditionally."""
    asked = _from_processor(options.mcpu, HSA_TRIPLE, options) if options.mcpu else None
    for source in sources:
        named = _named_targets(source, options)
        targets = list(named)
        for target in targets:
            if asked is not None and target.gpu == asked.gpu:
                return target
        others = [target for target in targets if target.gpu != targets[0].gpu]
        if others and asked is None:
            problem = f"this file names both {targets[0].gpu} and {others[0].gpu}; choose with --mcpu"
            raise InputError(problem, source.name, named[others[0]])
        if targets and not others and not (asked and _may_be_skipped(source, named[targets[0]])):
            return targets[0]
    return asked


def required_target(sources: list[Source], options: ReadOptions) -> Target:
    target = find_target(sources, options)
    if target is None:
        raise InputError(
            "this file does not name its GPU with .amdgcn_target; give it with --mcpu", sources[0].name
        )
    return target
