"""The report for people."""

from wavefence.api.results import FileReport, Finding, Place


def _position(place: Place) -> str:
    return f"{place.address:#x}" if place.address is not None else str(place.line or "")


def location(place: Place) -> str:
    return f"{place.file}:{_position(place)}".rstrip(":")


def finding_lines(finding: Finding) -> list[str]:
    lines = [f"{location(finding)}: {finding.severity}: {finding.message} [{finding.rule}]"]
    labels = [_position(step) if step.file == finding.file else location(step) for step in finding.steps]
    label_width = max(map(len, labels))
    text_width = max((len(step.text) for step in finding.steps if step.remark), default=0)
    for label, step in zip(labels, finding.steps, strict=True):
        lines.append(f"  {label:>{label_width}} | {step.text:{text_width}}     {step.remark}".rstrip())
    lines += [f"  expanded from {location(call)}" for call in finding.expanded_from]
    if finding.fix:
        lines.append(f"  fix: {finding.fix}")
    return lines


def file_lines(report: FileReport) -> list[str]:
    lines = [line for finding in report.findings for line in finding_lines(finding)]
    return lines + [f"{location(gap)}: not fully checked: {gap.reason}" for gap in report.unchecked]
