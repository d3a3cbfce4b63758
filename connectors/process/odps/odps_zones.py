"""A time zone's offsets for whole columns. Arrow's own rules know no summer time after 2037."""

import re
from datetime import datetime, timedelta, timezone, tzinfo
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from odps_sdk import pa, pc
from odps_step import Failure

DAY = 86_400
EPOCH = datetime(1970, 1, 1)
# The years 1 to 9999, in seconds.
FIRST, LAST = -62_135_596_800, 253_402_300_799


def offsets(zone_name: str, seconds: Any, are_instants: bool) -> Any:
    """In seconds. A wall clock that the zone skips has none; one that it repeats is the later."""
    zone = _zone(zone_name)

    def offset(second: int) -> int | None:
        moment = EPOCH + timedelta(seconds=min(max(second, FIRST + DAY), LAST - DAY))
        if are_instants:
            return _seconds(zone.fromutc(moment.replace(tzinfo=zone)))
        earlier, later = (_seconds(moment.replace(tzinfo=zone, fold=fold)) for fold in (0, 1))
        return None if earlier < later else later

    def steady_offset(day: int) -> int | None:
        around = {offset((day + step) * DAY) for step in (-1, 0, 1)}
        return around.pop() if len(around) == 1 else None

    days = pc.divide(seconds, DAY).dictionary_encode()
    found = pa.array(map(steady_offset, days.dictionary.to_pylist()), "int64").take(days.indices)
    is_near_change = pc.and_(seconds.is_valid(), found.is_null())
    exact = pa.array(map(offset, seconds.filter(is_near_change).to_pylist()), "int64")
    return pc.replace_with_mask(found, is_near_change, exact)


def _seconds(moment: datetime) -> int:
    return int((moment.utcoffset() or timedelta()).total_seconds())


def _zone(name: str) -> tzinfo:
    if fixed := re.fullmatch(r"UTC|GMT([+-])(\d\d):(\d\d)", name):
        sign, hours, minutes = fixed.groups("0")
        return timezone(timedelta(hours=int(sign + hours), minutes=int(sign + minutes)))
    try:
        return ZoneInfo(name)
    except ZoneInfoNotFoundError as error:
        raise Failure(f"Python does not know the time zone {name}; install tzdata") from error
