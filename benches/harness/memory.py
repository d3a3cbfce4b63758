"""Inputs that make something grow, each under a tight `--memory`, beside DuckDB without one."""

import base64
import random
from collections.abc import Callable
from pathlib import Path

from . import prepare
from .base import quoted
from .bench import OUT, PRODUCT, Bench
from .outputs import Files

_TOTALS = "count(*), sum(id)"


def _source(bench: Bench, name: str, write: Callable[[Path], None]) -> Path:
    folder = bench.data.folder / name

    def make() -> str:
        folder.mkdir(exist_ok=True)
        write(folder)
        return ""

    prepare.once(bench.data, name, make)
    return folder / "*.csv"


def _compare(
    bench: Bench,
    source: Path,
    rows: int,
    memory: str,
    partition: str = "",
    longest_line: int = 2_000_000,
) -> None:
    """The ids of the source count from 0."""
    out = Files(OUT, "parquet", f"{rows}\t{rows * (rows - 1) // 2}", _TOTALS)
    layout = f"PARTITION_BY ({partition})" if partition else "PER_THREAD_OUTPUT"
    query = f"FROM read_csv({quoted(source)}, max_line_size = {longest_line})"
    copy = f"COPY ({query}) TO {quoted(OUT)} (FORMAT parquet, {layout})"
    bench.add("duckdb", out, bench.duckdb([copy]))
    flags = ["--memory", memory, *(["--write", f"partitionBy={partition}"] if partition else [])]
    bench.add(PRODUCT, out, [*bench.product, "copy", str(source), f"{OUT}/", *flags])


def memory_files(bench: Bench) -> None:
    count = round(100_000 * bench.data.scale)

    def write(folder: Path) -> None:
        for number in range(count):
            (folder / f"{number}.csv").write_text(f"id\n{number}\n")

    _compare(bench, _source(bench, "tiny_files", write), count, "128MiB")


def memory_columns(bench: Bench) -> None:
    count = round(50_000 * bench.data.scale)

    def write(folder: Path) -> None:
        with (folder / "all.csv").open("w") as file:
            print("id", *(f"c{column}" for column in range(1, 1000)), sep=",", file=file)
            for row in range(count):
                values = ((row * 7919 + column * 104_729) % 1_000_003 for column in range(1, 1000))
                print(row, *(f"v{n}" if n % 2 else n for n in values), sep=",", file=file)

    _compare(bench, _source(bench, "many_columns", write), count, "128MiB")


def memory_partitions(bench: Bench) -> None:
    count = round(3_000_000 * bench.data.scale)

    def write(folder: Path) -> None:
        with (folder / "all.csv").open("w") as file:
            print("id,k,note", file=file)
            for row in range(count):
                print(f"{row},{row * 7919 % 5000},note {row * 31} of some length", file=file)

    _compare(bench, _source(bench, "many_partitions", write), count, "128MiB", "k")


def memory_values(bench: Bench) -> None:
    def write(folder: Path) -> None:
        for part in range(2):
            with (folder / f"{part}.csv").open("w") as file:
                print("id,value", file=file)
                for row in range(3 * part, 3 * part + 3):
                    value = base64.b64encode(random.Random(row).randbytes(37_500_000))
                    print(row, value.decode(), sep=",", file=file)

    _compare(bench, _source(bench, "large_values", write), 6, "256MiB", longest_line=60_000_000)


WORKLOADS = (memory_files, memory_columns, memory_partitions, memory_values)
