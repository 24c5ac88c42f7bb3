"""The words of a health report, and the rule for when one closes a door."""

from typing import Final, Literal, TypeAlias

import msgspec

from ._errors import ErrorCode, FerruleError

#: The only invariants whose failure may withhold serving. Any other failure is a warning.
WITHHOLDING: Final = frozenset(
    {
        "durable-state-present",
        "index-initialized",
        "manifest-residency",
        "replay-clean",
        "strand-latch",
    }
)

Verdict: TypeAlias = Literal["pass", "warn", "fail"]


class _Part(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    pass


class Finding(_Part, frozen=True):
    """An invariant that does not hold."""

    invariant: str
    detail: str

    @property
    def verdict(self) -> Verdict:
        return "fail" if self.invariant in WITHHOLDING else "warn"


class Rebuild(_Part, frozen=True):
    """A provider is rebuilding itself, and will serve again without help."""

    done: int
    total: int


class Health(_Part, frozen=True):
    """Of one family of reads. `serving` is its provider's own word, and is final."""

    family: str
    serving: bool
    findings: list[Finding] = []
    rebuild: Rebuild | None = None

    @property
    def verdict(self) -> Verdict:
        return "fail" if not self.serving else "warn" if self.findings else "pass"

    def require_serving(self) -> None:
        """The findings explain a refusal. They never make one, or lift one."""
        if self.serving:
            return
        if self.rebuild:
            progress = f"{self.rebuild.done:,} of {self.rebuild.total:,} rows"
            message = f"{self.family} is being rebuilt ({progress}), and opens again by itself"
            raise FerruleError(ErrorCode.REBUILDING, message)
        causes = "; ".join(
            f"{f.invariant}: {f.detail}" for f in self.findings if f.verdict == "fail"
        )
        raise FerruleError(ErrorCode.NOT_SERVING, f"{self.family} needs repair. {causes}".strip())
