"""The Arrow stream that the program sends."""

from __future__ import annotations

import fcntl
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ._errors import Error
from ._process import Process
from ._report import Report

if TYPE_CHECKING:
    import pyarrow

PIPE_BYTES = 1 << 20
# Linux alone has it, and Python names it only from 3.10 on.
F_SETPIPE_SZ = 1031


def import_pyarrow() -> Any:
    try:
        import pyarrow
    except ImportError as error:
        raise ImportError("Arrow streams need pyarrow: pip install pyarrow") from error
    return pyarrow


class Stream:
    """The rows of a source, which are read as they are asked for.

    Each pass reads the source anew, so a second query never finds the stream used up.
    """

    def __init__(self, words: Sequence[str]) -> None:
        self._words = words
        self._reports: list[Report] = []
        self._unused: Generator[Any, None, None] | None = _read(words, self._reports)
        self._passes = [self._unused]
        self.schema: pyarrow.Schema = next(self._unused)

    @property
    def report(self) -> Report | None:
        """That of the last pass which has reached its end."""
        return self._reports[-1] if self._reports else None

    def __iter__(self) -> Iterator[pyarrow.RecordBatch]:
        batches, self._unused, finished = self._unused, None, len(self._reports)
        if batches is None:
            batches = _read(self._words, self._reports)
            self._passes.append(batches)
            if next(batches) != self.schema:
                batches.close()
                raise Error("the source's columns have changed", "call `read` again")
        yield from batches
        if len(self._reports) == finished:
            raise Error("the stream was closed before its end", "read it inside its `with` block")

    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object:
        return self.to_reader().__arrow_c_stream__(requested_schema)

    def to_reader(self) -> pyarrow.RecordBatchReader:
        return import_pyarrow().RecordBatchReader.from_batches(self.schema, iter(self))

    def read_all(self) -> pyarrow.Table:
        return import_pyarrow().Table.from_batches(list(self), self.schema)

    def close(self) -> None:
        """Stops reading, and lets go of the source. Dropping the stream does so too."""
        self._unused = None
        for batches in self._passes:
            batches.close()

    def __enter__(self) -> Stream:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _read(words: Sequence[str], reports: list[Report]) -> Generator[Any, None, None]:
    """Yields the schema, and then the batches."""
    pa = import_pyarrow()
    with Process(words, has_output=True) as process:
        assert process.output
        with suppress(OSError):
            fcntl.fcntl(process.output, F_SETPIPE_SZ, PIPE_BYTES)
        broken = None
        try:
            batches = pa.ipc.open_stream(process.output)
            yield batches.schema
            yield from batches
        except (pa.ArrowException, OSError) as error:
            broken = error
        process.output.close()
        # The job knows best why its stream has broken off.
        report = process.finish()
        if broken:
            raise broken
        reports.append(report)
