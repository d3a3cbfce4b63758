"""The main job with one thing changed, beside the main job itself."""

from dataclasses import replace
from pathlib import Path

from . import jobs, prepare, sql
from .base import COLUMNS, Dataset
from .bench import OUT, PLAIN, PRODUCT, Bench, Command, duckdb_copy
from .jobs import Job
from .outputs import Files


def _job(file: Path, **more: object) -> Job:
    return Job(jobs.csv_reader([file], True, COLUMNS, **more), jobs.parquet_writer(OUT))


def _plain(bench: Bench) -> Command:
    command = bench.run_job(_job(bench.reads_csv()), PLAIN)
    bench.add(PLAIN, bench.files("parquet"), command)
    return command


def _with_duckdb(bench: Bench, files: Path, **more: object) -> None:
    _plain(bench)
    out, rows = bench.files("parquet"), f"FROM {sql.duckdb_csv([files])}"
    bench.add("duckdb", out, bench.duckdb([duckdb_copy(rows, "parquet")]))
    bench.add_product(out, _job(files, **more))


def ten_times(bench: Bench) -> None:
    _plain(bench)
    large = Dataset(10 * bench.data.scale)
    bench.sources.append(prepare.csv(large))
    bench.add_product(Files(OUT, "parquet", prepare.totals(large)), _job(large.csv))


def one_core(bench: Bench) -> None:
    command = [*_plain(bench), "--channels", "1"]
    bench.add(PRODUCT, bench.files("parquet"), ["taskset", "--cpu-list", "0", *command])


def many_channels(bench: Bench) -> None:
    bench.add(PRODUCT, bench.files("parquet"), [*_plain(bench), "--channels", "64"])


def small_files(bench: Bench) -> None:
    folder = prepare.small_files(bench.data)
    bench.sources += folder.iterdir()
    _with_duckdb(bench, folder / "*.csv")


def gzip(bench: Bench) -> None:
    bench.sources.append(file := prepare.gzipped(bench.data))
    _with_duckdb(bench, file, compress="gzip")


def dirty_rows(bench: Bench) -> None:
    _plain(bench)
    file, clean_totals = prepare.dirty(bench.data)
    bench.sources.append(file)
    job = replace(_job(file), error_limit={"percentage": 0.02})
    bench.add_product(Files(OUT, "parquet", clean_totals), job)


WORKLOADS = (ten_times, one_core, many_channels, small_files, gzip, dirty_rows)
