"""Saves an Arrow stream for the program to read."""

from __future__ import annotations

from collections.abc import Iterator
from typing import IO, TYPE_CHECKING, Any, Protocol, cast, runtime_checkable

from ._errors import Error
from ._stream import Stream, import_pyarrow

if TYPE_CHECKING:
    import pyarrow

BATCH_ROWS = 65_536
# Any other extension type stores something else than its values, as a pandas period does.
KNOWN_EXTENSIONS = {"arrow.json", "arrow.uuid", "geoarrow.wkb", "pandas.interval"}


@runtime_checkable
class ArrowSource(Protocol):
    """Such as a table of pyarrow, a data frame of pandas or Polars, or a relation of DuckDB."""

    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object: ...


def save(source: ArrowSource, file: IO[bytes]) -> None:
    """A job starts only once its source has ended well, and can then read it again to retry."""
    pa = import_pyarrow()
    # The C interface would turn our own errors into Arrow's.
    batches = source if isinstance(source, Stream) else _reader(source)
    for field in batches.schema:
        for name in set(_extensions(field)) - KNOWN_EXTENSIONS:
            cause = f"the column {field.name} has the extension type {name}"
            raise Error(cause, "convert it to a plain type, such as text")
    with pa.ipc.new_stream(file, batches.schema) as writer:
        for batch in batches:
            writer.write_table(pa.Table.from_batches([batch]), max_chunksize=BATCH_ROWS)
    file.seek(0)


def _reader(source: ArrowSource) -> pyarrow.RecordBatchReader:
    pa = import_pyarrow()
    if any(kind.__module__.startswith("pandas") for kind in type(source).__mro__):
        # By itself, pandas would leave out an index of evenly spaced ids.
        index = cast(Any, source).index
        is_row_number = index.names == [None] and index.dtype.kind in "iu"
        source = pa.Table.from_pandas(source, preserve_index=not is_row_number)
    return pa.RecordBatchReader.from_stream(source)


def _extensions(field: pyarrow.Field) -> Iterator[str]:
    if name := (field.metadata or {}).get(b"ARROW:extension:name"):
        yield name.decode()
    if name := getattr(field.type, "extension_name", None):
        yield name
    for at in range(field.type.num_fields):
        yield from _extensions(field.type.field(at))
