"""MaxCompute's types as Arrow's."""

from collections.abc import Callable, Iterator
from typing import Any

from odps_sdk import odps, pa
from odps_step import Failure

SIMPLE = {
    "tinyint": pa.int8(),
    "smallint": pa.int16(),
    "int": pa.int32(),
    "bigint": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "boolean": pa.bool_(),
    "string": pa.string(),
    "varchar": pa.string(),
    "char": pa.string(),
    "json": pa.string(),
    "binary": pa.binary(),
    "date": pa.date32(),
    "datetime": pa.timestamp("ms", "UTC"),
    "timestamp": pa.timestamp("ns", "UTC"),
    "timestamp_ntz": pa.timestamp("ns"),
}
NESTED = ("array", "map", "struct")


def kind(odps_type: Any) -> str:
    """The type's name without its arguments."""
    return str(odps_type.name).lower().partition("(")[0].partition("<")[0]


def members(odps_type: Any) -> list[Any]:
    name = kind(odps_type)
    if name == "struct":
        return list(odps_type.field_types.values())
    if name == "map":
        return [odps_type.key_type, odps_type.value_type]
    return [odps_type.value_type] if name == "array" else []


def leaves(odps_type: Any) -> list[Any]:
    return [leaf for member in members(odps_type) for leaf in leaves(member)] or [odps_type]


def arrow_type(odps_type: Any) -> Any:
    name, inner = kind(odps_type), [arrow_type(member) for member in members(odps_type)]
    if name == "array":
        return pa.list_(*inner)
    if name == "map":
        return pa.map_(*inner)
    if name == "struct":
        return pa.struct(list(zip(odps_type.field_types, inner, strict=True)))
    if name == "decimal" and _is_exact(odps_type):
        return pa.decimal128(odps_type.precision, odps_type.scale or 0)
    return SIMPLE[name] if name in SIMPLE else _sdk_arrow_type(odps_type)


def check_supported(column: Any) -> None:
    if not all(map(_is_exact, leaves(column.type))):
        raise Failure(
            f"the column `{column.name}` is {column.type}, which the Arrow tunnel is not known to "
            "carry exactly; leave it out of `column`, or go through a table that has it as "
            "DECIMAL(p,s) or STRING"
        )


def _is_exact(leaf: Any) -> bool:
    # The maker's SDKs disagree on the width of a DECIMAL without a precision.
    return kind(leaf) in SIMPLE or (kind(leaf) == "decimal" and 0 < (leaf.precision or 0) <= 38)


def refused_rows(array: Any, check: Callable[[Any], object], start: int = 0) -> Iterator[int]:
    """Finds, by halving, the rows for which `check` raises."""
    try:
        check(array)
    except pa.ArrowInvalid:
        if len(array) <= 1:
            yield start
            return
        half = len(array) // 2
        for offset, part in ((0, array[:half]), (half, array[half:])):
            # A copy, since a slice of a nested array still has all the members.
            yield from refused_rows(pa.concat_arrays([part]), check, start + offset)


def without(array: Any, rows: set[int]) -> Any:
    """The same array with nulls in those rows."""
    if not rows:
        return array
    return array.take(pa.array([None if it in rows else it for it in range(len(array))], "int64"))


# PyODPS has no Arrow type for JSON, and takes a scale of 0 for 18, which would change every value.
_sdk_arrow_type = odps.tunnel.io.types.odps_type_to_arrow_type
odps.tunnel.io.types.odps_type_to_arrow_type = arrow_type


def tunnel_schema(session: Any) -> Any:
    """What the session's batches have, provided that PyODPS agrees."""
    schema = pa.schema([(it.name, arrow_type(it.type)) for it in session.schema.simple_columns])
    if schema != odps.tunnel.io.types.odps_schema_to_arrow_schema(session.schema):
        raise Failure(f"PyODPS {odps.__version__} would change values; install pyodps==0.13.3")
    return schema
