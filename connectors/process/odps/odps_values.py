"""Fits a column to a MaxCompute type, and names the rows that do not fit."""

import json
from dataclasses import dataclass
from typing import Any

import odps_json
from odps_sdk import pa, pc
from odps_step import Failure
from odps_types import NESTED, arrow_type, kind, leaves, refused_rows, without
from odps_zones import DAY, FIRST, LAST, offsets

# The reason for each dirty row.
Faults = dict[int, str]

TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
# What 64 bits of nanoseconds hold, less room for an offset.
NANOSECOND_REACH = 9_223_200_000
INTEGERS = ("tinyint", "smallint", "int", "bigint")


def wanted(column: Any, offered: str) -> str | None:
    """The type to ask the engine for. None takes what is offered, and `Fitter` does the rest."""
    name = kind(column.type)
    if name in NESTED:
        is_nested = offered.startswith(("List", "LargeList", "Map", "Struct"))
        if is_nested or (offered == "string" and all(map(odps_json.has, leaves(column.type)))):
            return None
        raise Failure(
            f"the column `{column.name}` is {column.type}, and cannot be made of {offered}; "
            "give it nested values, or JSON text if it holds only text, numbers and booleans"
        )
    if pa.types.is_timestamp(arrow_type(column.type)):
        # The engine's types are in microseconds, which would lose something.
        if offered.startswith("timestamp"):
            return None
        if offered.split()[0] in INTEGERS:
            return "bigint"
        return "timestamp" if name == "timestamp_ntz" else "timestamp with time zone"
    if name == "decimal":
        return f"decimal({column.type.precision},{column.type.scale or 0})"
    return "string" if name == "json" else name


@dataclass(frozen=True)
class Fitter:
    zone: str
    most_bytes: int

    def fit(self, array: Any, odps_type: Any) -> tuple[Any, Faults]:
        """What a dirty row holds afterwards is of no use."""
        name, target = kind(odps_type), arrow_type(odps_type)
        if pa.types.is_null(array.type):
            return pa.nulls(len(array), target), {}
        if name in NESTED and pa.types.is_string(array.type):
            parsed, malformed = odps_json.parse(array, odps_type)
            array, faults = self.fit(parsed, odps_type)
            return array, faults | malformed
        if name == "array" and pa.types.is_list(array.type):
            return self._list(array, odps_type)
        if name == "map" and pa.types.is_map(array.type):
            return self._map(array, odps_type)
        if name == "struct" and pa.types.is_struct(array.type):
            return self._struct(array, odps_type)
        if pa.types.is_timestamp(target):
            if pa.types.is_integer(array.type):
                array = array.cast("int64").cast(pa.timestamp("ms", "UTC"))
            if pa.types.is_timestamp(array.type):
                return self._moments(array, target)
        array, faults = _cast(array, odps_type)
        return array, self._breaches(array, odps_type) | faults

    def _breaches(self, array: Any, odps_type: Any) -> Faults:
        name, faults = kind(odps_type), Faults()
        if name == "bigint":
            faults = where(pc.equal(array, -(2**63)), "MaxCompute's BIGINT ends at -2^63 + 1")
        elif name == "date":
            is_outside = _outside(array.cast("int32"), FIRST // DAY, LAST // DAY)
            faults = where(is_outside, "the date is outside the years 1 to 9999")
        elif name in ("char", "varchar"):
            is_long = pc.greater(pc.utf8_length(array), odps_type.size_limit)
            faults = where(is_long, f"the text is too long for {odps_type}")
        elif name == "json":
            texts = enumerate(array.to_pylist())
            faults = {row: "the text is not JSON" for row, text in texts if not _is_json(text)}
        if array.type in (pa.string(), pa.binary()):
            is_large = pc.greater(pc.binary_length(array), self.most_bytes)
            faults |= where(is_large, f"the value has more than {self.most_bytes} bytes")
        return faults

    def _moments(self, array: Any, target: Any) -> tuple[Any, Faults]:
        have, want = TICKS[array.type.unit], TICKS[target.unit]
        ticks, is_instant = array.cast("int64"), array.type.tz is not None
        # An instant may be in those years only by the clocks of its zone.
        slack = DAY - 1 if is_instant else 0
        first, last, span = FIRST - slack, LAST + slack, "the years 1 to 9999"
        if target.unit == "ns":
            first, last, span = -NANOSECOND_REACH, NANOSECOND_REACH, "1677-09-24 to 2262-04-09"
        seconds = _floor_divide(ticks, have)
        is_outside = _outside(seconds, first, last)
        faults = where(is_outside, f"the time is outside {span}")
        ticks, seconds = (pc.if_else(is_outside, None, it) for it in (ticks, seconds))
        if is_instant != (target.tz is not None):
            shift = offsets(self.zone, seconds, is_instant)
            is_skipped = pc.and_(ticks.is_valid(), shift.is_null())
            faults |= where(is_skipped, f"the clocks of {self.zone} skip this time")
            ticks = pc.add(ticks, pc.multiply(shift, have if is_instant else -have))
        if want >= have:
            return pc.multiply(ticks, want // have).cast(target), faults
        step = have // want
        return _floor_divide(pc.add(ticks, step // 2), step).cast(target), faults

    def _list(self, array: Any, odps_type: Any) -> tuple[Any, Faults]:
        items, faults = self.fit(array.flatten(), odps_type.value_type)
        return _regroup(array, items, faults)

    def _map(self, array: Any, odps_type: Any) -> tuple[Any, Faults]:
        entries = pa.struct([array.type.key_field, array.type.item_field])
        lists = array.cast(pa.list_(entries))
        keys, values = lists.flatten().flatten()
        fitted_keys, key_faults = self.fit(keys, odps_type.key_type)
        values, faults = self.fit(values, odps_type.value_type)
        if fitted_keys.null_count:
            # Only a number or a time that does not fit has become null, which a key cannot be.
            fitted_keys = fitted_keys.fill_null(pa.scalar(0, fitted_keys.type))
        lists, faults = _regroup(lists, values, faults | key_faults)
        maps = pa.MapArray.from_arrays(lists.offsets, fitted_keys, values, mask=array.is_null())
        return maps, faults

    def _struct(self, array: Any, odps_type: Any) -> tuple[Any, Faults]:
        given = dict(zip((it.name.lower() for it in array.type), array.flatten(), strict=True))
        names = list(odps_type.field_types)
        if sorted(it.name.lower() for it in array.type) != sorted(map(str.lower, names)):
            raise _mismatch(array, odps_type)
        fields, faults = [], Faults()
        for name, member in odps_type.field_types.items():
            field, more = self.fit(given[name.lower()], member)
            fields.append(field)
            faults |= more
        return pa.StructArray.from_arrays(fields, names, mask=array.is_null()), faults


def where(mask: Any, reason: str) -> Faults:
    return dict.fromkeys(pc.indices_nonzero(mask).to_pylist(), reason)


def _regroup(lists: Any, items: Any, faults: Faults) -> tuple[Any, Faults]:
    """Groups `items` like `lists`, and lays each item's fault on its row."""
    lengths = lists.value_lengths().fill_null(0)
    ends = pa.concat_arrays([pa.array([0], "int32"), pc.cumulative_sum(lengths)])
    grouped = pa.ListArray.from_arrays(ends, items, mask=lists.is_null())
    rows = grouped.value_parent_indices()
    return grouped, {rows[item].as_py(): reason for item, reason in faults.items()}


def _cast(array: Any, odps_type: Any) -> tuple[Any, Faults]:
    """For the members of nested values. The engine has converted all others."""
    source, target, types = array.type, arrow_type(odps_type), pa.types
    if source == target:
        return array, {}
    if types.is_floating(source) and types.is_floating(target):
        # By its shortest text, so that the float 1.1 is the double 1.1.
        floats = array.cast("string").cast(target)
        is_lost = pc.and_(pc.is_inf(floats), pc.is_finite(array))
        return floats, where(is_lost, f"a number does not fit {odps_type}")
    if types.is_integer(source) and types.is_decimal(target):
        array = array.cast(pa.decimal128(20, 0))
    is_number = types.is_integer(target) or types.is_floating(target)
    are_decimals = types.is_decimal(array.type) and types.is_decimal(target)
    if not (are_decimals or (types.is_integer(source) and is_number)):
        raise _mismatch(array, odps_type)
    rows = set(refused_rows(array, lambda part: part.cast(target)))
    faults = dict.fromkeys(rows, f"a number does not fit {odps_type}")
    return without(array, rows).cast(target), faults


def _mismatch(array: Any, odps_type: Any) -> Failure:
    return Failure(f"{array.type} cannot become {odps_type}; give both sides the same members")


def _outside(numbers: Any, first: int, last: int) -> Any:
    return pc.or_(pc.less(numbers, first), pc.greater(numbers, last))


def _floor_divide(numbers: Any, divisor: int) -> Any:
    quotients = pc.divide(numbers, divisor)
    return pc.subtract(quotients, pc.less(numbers, pc.multiply(quotients, divisor)).cast("int64"))


def _is_json(text: str | None) -> bool:
    try:
        # Python would take NaN, which `int` refuses.
        json.loads("null" if text is None else text, parse_int=str, parse_constant=int)
    except (ValueError, RecursionError):
        return False
    return True
