"""The outcomes of checks."""

from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    check: str
    passed: bool
    detail: str

    def __str__(self) -> str:
        detail = self.detail.replace("\n", "\n" + " " * 8)
        return f"{'ok    ' if self.passed else 'FAILED'}  {self.check}: {detail}"


@dataclass(frozen=True, repr=False)
class Report:
    """The findings of `derive.check`. It prints as text, and is true if all of them passed."""

    findings: tuple[Finding, ...]

    @property
    def ok(self) -> bool:
        return all(finding.passed for finding in self.findings)

    def __bool__(self) -> bool:
        return self.ok

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    def __repr__(self) -> str:
        return "\n".join(map(str, self.findings))
