"""lineitem into an Iceberg table in a folder."""

import shutil
from dataclasses import dataclass, field
from pathlib import Path

from . import jobs, prepare, sql
from .base import call, quoted
from .bench import OUT, PLAIN, Bench, Command
from .jobs import Job, Json
from .outputs import Output, compare
from .servers import POSTGRES
from .venvs import ICEBERG

TABLE = OUT / "lineitem"
KEY = ["l_orderkey", "l_linenumber"]


def _duckdb(statement: str, attach: dict[str, str] | None = None) -> Command:
    return ICEBERG.driver(
        "duckdb_sql", statements=[statement], attach=attach, extensions=["avro", "iceberg"]
    )


@dataclass
class Table(Output):
    expected: str
    # What loads the rows that are there before each run.
    filling: Command | None = None
    old_files: set[Path] = field(default_factory=set)

    def clear(self) -> None:
        shutil.rmtree(OUT, ignore_errors=True)
        OUT.mkdir(parents=True)
        if self.filling:
            call(*self.filling)
        self.old_files = set(OUT.rglob("*"))

    def check(self, log: str) -> None:
        query = f"SELECT {sql.TOTALS} FROM iceberg_scan({quoted(TABLE)})"
        compare(call(*_duckdb(query)), self.expected)

    def size(self) -> int:
        """Of the files that the run has added."""
        return sum(file.stat().st_size for file in set(OUT.rglob("*.*")) - self.old_files)


def _load(bench: Bench, reader: Json, query: str, attach: dict[str, str] | None = None) -> None:
    out = Table(prepare.totals(bench.data))
    bench.add("duckdb", out, _duckdb(f"COPY ({query}) TO {quoted(TABLE)} (FORMAT iceberg)", attach))
    pyiceberg = ICEBERG.driver("pyiceberg_append", query=query, attach=attach, out=str(TABLE))
    bench.add("pyiceberg", out, pyiceberg)
    plain = bench.run_job(Job(reader, jobs.parquet_writer(OUT)), PLAIN)
    bench.add(PLAIN, bench.files("parquet"), plain)
    bench.add_product(out, Job(reader, jobs.iceberg_writer(TABLE)))


def csv_iceberg(bench: Bench) -> None:
    csv = bench.reads_csv()
    _load(bench, jobs.csv_reader([csv], named=True), f"FROM {sql.duckdb_csv([csv])}")


def pg_iceberg(bench: Bench) -> None:
    bench.reads_table(POSTGRES)
    reader = jobs.table_reader(POSTGRES, bench.data, split_pk=False)
    _load(bench, reader, "FROM postgres.lineitem", bench.logins(POSTGRES))


def iceberg_upsert(bench: Bench) -> None:
    """The latest hundredth of the rows comes again. `plain` is the load of all of them."""
    csv, changes = bench.reads_csv(), bench.data.folder / "latest.parquet"
    rows = f"FROM {sql.duckdb_csv([csv])} ORDER BY l_orderkey DESC LIMIT 1%"
    prepare.once(
        bench.data, "latest", lambda: prepare.duckdb(f"COPY ({rows}) TO {quoted(changes)}")
    )
    whole = Job(jobs.csv_reader([csv], named=True), jobs.iceberg_writer(TABLE, primaryKey=KEY))
    filling, totals = bench.run_job(whole, PLAIN), prepare.totals(bench.data)
    bench.add(PLAIN, Table(totals), filling)
    upsert = Job(jobs.parquet_reader(changes), jobs.iceberg_writer(TABLE, writeMode="upsert"))
    bench.add_product(Table(totals, filling), upsert)


WORKLOADS = (csv_iceberg, pg_iceberg, iceberg_upsert)
