"""The one exception of a job that did not succeed."""

from __future__ import annotations

from ._report import Report


class Error(Exception):
    """A job has failed or is invalid. `report` is missing if it could not start."""

    def __init__(
        self, message: str, remedy: str | None = None, report: Report | None = None
    ) -> None:
        super().__init__(message, remedy, report)
        self.message = message
        self.remedy = remedy
        self.report = report

    def __str__(self) -> str:
        return f"{self.message}\nhelp: {self.remedy}" if self.remedy else self.message
