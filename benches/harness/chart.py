"""Draws the lead over the fastest peer as an SVG bar chart."""

import json
import sys
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from .bench import PEERS, PRODUCT

LABELS, PLOT, MARGIN, TOP, ROW = 240, 460, 70, 50, 34
# A longer bar is cut off here, or it would leave the others too short to compare.
LONGEST = 7
WALL, CPU = "#1f6feb", "#a9c7f5"


class Lead(NamedTuple):
    workload: str
    peer: str
    wall: float
    cpu: float


def _leads(file: Path) -> Iterator[Lead]:
    results = json.loads(file.read_text())["results"]
    for workload, each in groupby(results, key=lambda result: result["workload"]):
        medians = {result["contender"]: result["median"] for result in each if result["median"]}
        peers = [peer for peer in PEERS if peer in medians]
        if peers and PRODUCT in medians:
            best = min(peers, key=lambda peer: medians[peer]["wall_s"])
            wall, cpu = (medians[best][it] / medians[PRODUCT][it] for it in ("wall_s", "cpu_s"))
            yield Lead(workload, best, wall, cpu)


def _x(ratio: float) -> float:
    return round(LABELS + PLOT * min(ratio, LONGEST) / LONGEST, 1)


def _text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{words}</text>'


def _bar(x: float, y: float, width: float, colour: str, label: str) -> str:
    rectangle = f'<rect x="{x}" y="{y}" width="{width:.1f}" height="12" fill="{colour}"/>'
    return rectangle + _text(round(x + width + 4, 1), y + 10, label)


def _svg(leads: list[Lead]) -> str:
    width, bottom = LABELS + PLOT + MARGIN, TOP + ROW * len(leads)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 28}"'
        ' font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        _text(LABELS, 18, "The time of the fastest peer over that of datax-arrow"),
        _bar(LABELS, 26, 12, WALL, "wall time") + _bar(LABELS + 90, 26, 12, CPU, "client CPU"),
    ]
    for row, (workload, peer, wall, cpu) in enumerate(leads):
        y = TOP + ROW * row
        parts.append(_text(LABELS - 8, y + 17, f"{workload} ({peer})", "end"))
        parts.append(_bar(LABELS, y, _x(wall) - LABELS, WALL, f"{wall:.2f}x"))
        parts.append(_bar(LABELS, y + 13, _x(cpu) - LABELS, CPU, f"{cpu:.2f}x"))
    parts.append(f'<path d="M{_x(1)} {TOP - 4}V{bottom}" stroke="black" stroke-dasharray="3"/>')
    parts.append(_text(_x(1), bottom + 16, "as fast as the peer", "middle"))
    return "\n".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    sys.stdout.write(_svg([lead for name in sys.argv[1:] for lead in _leads(Path(name))]))
