"""The three functions."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Mapping
from typing import TYPE_CHECKING

from ._options import CopyOptions, Path, ReadOptions, RunOptions, flags, text
from ._process import Process
from ._report import Report
from ._source import ArrowSource, save
from ._stream import Stream

if TYPE_CHECKING:
    from typing_extensions import Unpack


def copy(source: Path | ArrowSource, target: Path, **options: Unpack[CopyOptions]) -> Report:
    """Copies files, tables or any Arrow stream to `target`, as `datax-arrow copy` does."""
    words = ["copy", *flags(options, CopyOptions.__annotations__)]
    if isinstance(source, (str, os.PathLike)):
        with Process([*words, "--", _end(source), _end(target)]) as process:
            return process.finish()
    if not isinstance(source, ArrowSource):
        raise TypeError(f"a {type(source).__name__} is no path, no URL and no Arrow stream")
    with tempfile.TemporaryFile() as file:
        save(source, file)
        with Process([*words, "--from=arrow", "--", "-", _end(target)], file) as process:
            return process.finish()


def run(
    job: Path | Mapping[str, object],
    variables: Mapping[str, object] | None = None,
    **options: Unpack[RunOptions],
) -> Report:
    """Runs a DataX job, given as its file or URL or as the JSON's content."""
    words = ["run", *flags(options, RunOptions.__annotations__)]
    for name, value in (variables or {}).items():
        if value is not None:
            words += ["-D", f"{name}={text(value)}"]
    with tempfile.TemporaryFile() as file:
        if isinstance(job, Mapping):
            file.write(json.dumps(dict(job), ensure_ascii=False, default=os.fspath).encode())
            file.seek(0)
            job = "-"
        with Process([*words, "--", os.fspath(job)], file) as process:
            return process.finish()


def read(source: Path, **options: Unpack[ReadOptions]) -> Stream:
    """Gives one table, a query or files as an Arrow stream."""
    return Stream(["read", *flags(options, ReadOptions.__annotations__), "--", _end(source)])


def _end(place: Path) -> str:
    """A `pathlib.Path` cannot keep the closing slash that marks a folder."""
    path = os.fspath(place)
    if path == "-":
        raise ValueError("`-` is no place here; use `read`, or give an Arrow stream")
    if isinstance(place, str) or os.path.isfile(path):
        return path
    return f"{path}/" if os.path.isdir(path) or not os.path.splitext(path)[1] else path
