"""The keyword arguments of each function, and the flags that they stand for."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, TypedDict, Union

Path = Union[str, "os.PathLike[str]"]


class _TaskOptions(TypedDict, total=False):
    channels: int
    max_rate: str | int
    memory: str | int
    metrics: Path | int
    outage_timeout: int
    rejects: Path


class RunOptions(_TaskOptions, total=False):
    """The flags of `datax-arrow run`."""

    cutover: bool
    follow: bool
    job_key: str
    release: bool
    restart: bool
    resume: bool
    retry: bool
    run_id: str
    state_dir: Path
    verify: bool


class ReadOptions(_TaskOptions, total=False):
    """The flags of `datax-arrow read`."""

    limit: int
    max_errors: int
    query: str
    read: Mapping[str, object]
    select: str
    source_format: str
    types: Mapping[str, str]
    where: str


class CopyOptions(RunOptions, ReadOptions, total=False):
    """The flags of `datax-arrow copy`."""

    allow_empty: bool
    allow_partial_schema: bool | Path
    cast: Mapping[str, str]
    changes: bool
    data_only: bool
    exclude: Sequence[str]
    incremental: bool | str
    lookback: str
    mode: Literal["append", "overwrite", "overwrite-partitions", "overwrite-all", "upsert"]
    names: Literal["keep", "lower", "snake"]
    owners: bool
    round: bool
    schema_only: bool
    tables: Sequence[str]
    target_format: str
    target_schema: str
    write: Mapping[str, object]


_RENAMED = {"source_format": "from", "target_format": "to", "types": "type"}


def flag_of(option: str) -> str:
    return "--" + _RENAMED.get(option, option).replace("_", "-")


def flags(options: Mapping[str, object], known: Mapping[str, object]) -> Iterator[str]:
    """Each value is joined to its flag, so that none can be taken for another flag."""
    for option, value in options.items():
        if option not in known:
            raise TypeError(f"there is no option {option!r}; use one of {', '.join(sorted(known))}")
        flag = flag_of(option)
        if value is True:
            yield flag
        elif isinstance(value, Mapping):
            yield from (f"{flag}={key}={text(member)}" for key, member in value.items())
        elif isinstance(value, (list, tuple, set, frozenset)):
            if option == "tables" and not value:
                raise ValueError("`tables` is empty; leave it out to copy every table")
            yield from (f"{flag}={text(member)}" for member in value)
        elif value is not None and value is not False:
            yield f"{flag}={text(value)}"


def text(value: object) -> str:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, (bool, list, tuple, dict)):
        return json.dumps(value)
    return str(value)
