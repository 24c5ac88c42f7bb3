"""A verdict in words: for a terminal, a pull request, or GitHub's annotations."""

import re
from typing import Literal, TypeAlias

from ferrule.core.jsonvalue import pretty

from ._diff import Verdict

Style: TypeAlias = Literal["text", "json", "markdown", "github"]

_SUMMARY = {
    "major": "major: something that users rely on has changed",
    "minor": "minor: nothing that is required breaks",
    "none": "none: the contract is the same",
}


def report(verdict: Verdict, style: Style = "text") -> str:
    summary, changes = _SUMMARY[verdict.bump], verdict.changes
    if style == "json":
        return pretty(verdict).decode().rstrip()
    if style == "markdown":
        rows = [f"| {c.bump} | {_markdown(c.door)} | {_markdown(c.message)} |" for c in changes]
        table = ["", "| bump | door | change |", "|---|---|---|", *rows] if rows else []
        return "\n".join([f"**Contract, {summary}.**", *table])
    if style == "github":
        lines = [
            f"::{'error' if c.bump == 'major' else 'notice'} title={_command(c.door, ':,')}"
            f"::{_command(f'{c.door}: {c.message}')}"
            for c in changes
        ]
    else:
        lines = [f"{c.bump}  {c.door}: {c.message}" for c in changes]
    return "\n".join([*lines, summary])


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~@#$]", r"\\\g<0>", " ".join(text.splitlines()))


def _command(text: str, also: str = "") -> str:
    return re.sub(f"[%\r\n{also}]", lambda found: f"%{ord(found[0]):02X}", text)
