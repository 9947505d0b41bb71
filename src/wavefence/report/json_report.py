"""The report for programs."""

import json
from typing import Final

from wavefence.api.results import Report

VERSION: Final = 1


def as_json(report: Report) -> str:
    return json.dumps({"version": VERSION, "files": report.files}, default=vars)
