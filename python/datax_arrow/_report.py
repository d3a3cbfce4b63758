"""The types of the report, which is the JSON of `--report`. The manual explains its fields."""

from __future__ import annotations

from typing import Literal, TypedDict


class Records(TypedDict):
    read: int
    written: int
    dirty: int
    filtered: int
    committed: int


class Tasks(TypedDict):
    total: int
    finished: int
    retried: int
    reused: int


class Table(TypedDict):
    name: str
    records: Records
    bytes: int
    tasks: Tasks
    progress: float


class File(TypedDict):
    path: str
    records: int
    bytes: int


class Deleted(TypedDict):
    files: int
    bytes: int
    rows: int


class Changes(TypedDict, total=False):
    inserts: int
    updates: int
    deletes: int
    truncates: int
    position: str
    lagSeconds: float
    retainedBytes: int | None


class Verification(TypedDict, total=False):
    table: str
    equal: bool
    sourceRows: int
    targetRows: int
    differingColumns: list[str]


class RepeatedWarning(TypedDict):
    message: str
    count: int


class Failure(TypedDict, total=False):
    message: str
    help: str | None


class _OccasionalFields(TypedDict, total=False):
    error: Failure
    tables: list[Table]
    changes: Changes
    verification: list[Verification]


class Report(_OccasionalFields):
    """What a run did."""

    version: int
    status: Literal["succeeded", "failed", "cancelled"]
    dryRun: bool
    resumable: bool
    records: Records
    bytes: int
    tasks: Tasks
    taskGroups: int
    channels: int
    startedAt: str
    elapsedSeconds: float
    progress: float
    bottleneck: Literal["reader", "writer", "throttle"] | None
    files: list[File]
    partitions: list[str]
    deleted: Deleted
    warnings: list[RepeatedWarning]
    messages: dict[str, list[str]]
    counters: dict[str, int]
