"""Nested values from JSON text, which is how DataX's jobs pass them."""

import json
import math
from decimal import Decimal
from typing import Any

from odps_sdk import pa
from odps_types import arrow_type, kind


class Number(str):
    """A number as it was spelt, so that nothing rounds it on the way."""


def has(leaf: Any) -> bool:
    return not (pa.types.is_temporal(arrow_type(leaf)) or kind(leaf) in ("binary", "json"))


def parse(texts: Any, odps_type: Any) -> tuple[Any, dict[int, str]]:
    target, values, faults = arrow_type(odps_type), [], {}
    decoder = json.JSONDecoder(parse_int=Number, parse_float=Number, object_pairs_hook=_object)
    for row, text in enumerate(texts.to_pylist()):
        try:
            value = None if text is None else _shape(decoder.decode(text), target)
            # Arrow knows each type's range and scale.
            pa.array([value], target)
        except (ValueError, ArithmeticError, RecursionError, pa.ArrowException):
            value = None
            faults[row] = f"the text is not JSON that fits {odps_type}"
        values.append(value)
    return pa.array(values, target), faults


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("a repeated key would lose a value")
    return members


def _shape(value: Any, target: Any) -> Any:
    types = pa.types
    if value is None or (isinstance(value, bool) and types.is_boolean(target)):
        return value
    if isinstance(value, list) and types.is_list(target):
        return [_shape(item, target.value_type) for item in value]
    if isinstance(value, dict) and types.is_map(target):
        return [(_shape(k, target.key_type), _shape(v, target.item_type)) for k, v in value.items()]
    if isinstance(value, dict) and types.is_struct(target):
        given = {name.lower(): member for name, member in value.items()}
        if len(given) == len(value) and given.keys() <= {it.name.lower() for it in target}:
            return {it.name: _shape(given.get(it.name.lower()), it.type) for it in target}
    if isinstance(value, str):
        if types.is_string(target):
            return str(value)
        if types.is_integer(target):
            return int(value)
        if types.is_decimal(target) and Decimal(value).is_finite():
            return Decimal(value)
        if types.is_floating(target) and math.isfinite(pa.scalar(float(value), target).as_py()):
            return float(value)
    raise ValueError(target)
