"""The tables and the JSON file that `benches/run` produces."""

import json
from dataclasses import asdict
from pathlib import Path

from .base import THREADS, Dataset
from .bench import DATAX, FLOOR, PEERS, PLAIN, PRODUCT
from .measure import Result
from .venvs import VENVS

MEASURES = ("wall_s", "cpu_s", "other_cpu_s", "peak_rss_bytes", "output_bytes")
MIB = 1 << 20


def _wall(result: Result) -> float:
    return result.median("wall_s")


def _ratio(other: Result | None, ours: Result, measure: str) -> str:
    if other is None or not ours.median(measure):
        return "-"
    return f"{other.median(measure) / ours.median(measure):.2f}x"


def print_workload(name: str, results: list[Result]) -> None:
    print(
        f"{name:<20}{'wall s':>9}{'min-max':>16}{'cpu s':>9}{'other cpu s':>13}"
        f"{'peak MiB':>10}{'output bytes':>15}"
    )
    for result in sorted((result for result in results if not result.error), key=_wall):
        walls = [sample.wall_s for sample in result.samples]
        wall, cpu, other, rss, size = map(result.median, MEASURES)
        print(
            f"  {result.contender:<18}{wall:9.3f}{f'{min(walls):.2f}-{max(walls):.2f}':>16}"
            f"{cpu:9.2f}{other:13.2f}{rss / MIB:10.0f}{f'{size:,.0f}' if size else '-':>15}"
        )
    for result in results:
        if result.error:
            print(f"  {result.contender:<18}FAILED: {result.error}")
        elif result.remark:
            print(f"  {result.contender:<18}{result.remark}")
    print(flush=True)


def print_ratios(results: dict[str, list[Result]]) -> None:
    print("The other's median over that of datax-arrow: above 1, datax-arrow is ahead.")
    headings = "".join(
        f"{word:>9}" for word in ("wall", "cpu", "memory", "output", DATAX, FLOOR, PLAIN)
    )
    print(f"{'':<20}{'fastest peer':>13}{headings}")
    for name, each in results.items():
        good = {result.contender: result for result in each if not result.error}
        if PRODUCT not in good:
            print(f"{name:<20}{PRODUCT} FAILED")
            continue
        best = min((good[peer] for peer in PEERS if peer in good), key=_wall, default=None)
        cells = (
            _ratio(other, good[PRODUCT], measure)
            for other, measure in (
                (best, "wall_s"),
                (best, "cpu_s"),
                (best, "peak_rss_bytes"),
                (best, "output_bytes"),
                (good.get(DATAX), "wall_s"),
                (good.get(FLOOR), "wall_s"),
                (good.get(PLAIN), "wall_s"),
            )
        )
        failed = "".join(f"  ({result.contender} failed)" for result in each if result.error)
        row = "".join(f"{cell:>9}" for cell in cells)
        print(f"{name:<20}{best.contender if best else '-':>13}{row}{failed}")


def write_json(file: Path, data: Dataset, results: dict[str, list[Result]]) -> None:
    document = {
        "scale": data.scale,
        "cores": THREADS,
        "pins": {venv.name: venv.pins for venv in VENVS},
        "results": [
            asdict(result)
            | {"median": None if result.error else {name: result.median(name) for name in MEASURES}}
            for each in results.values()
            for result in each
        ],
    }
    file.write_text(json.dumps(document, indent=2) + "\n")
