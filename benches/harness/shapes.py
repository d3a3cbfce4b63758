"""The workloads on tables that are unlike lineitem."""

from typing import Literal

from . import jobs, prepare, sql
from .bench import OUT, Bench, duckdb_copy
from .jobs import Job
from .lineitem import copy_parquet
from .outputs import Files
from .servers import POSTGRES
from .tables import ATTACHMENTS, DOCUMENTS, THOUSAND, WIDE, MadeUp
from .venvs import ENGINES


def _files(bench: Bench, table: MadeUp, form: Literal["parquet", "csv"]) -> Files:
    return Files(OUT, form, prepare.made_up_totals(bench.data, table), table.totals, table.columns)


def _csv_parquet(bench: Bench, table: MadeUp) -> None:
    csv, out = prepare.made_up(bench.data, table, "csv"), _files(bench, table, "parquet")
    bench.sources.append(csv)
    rows = f"FROM {sql.duckdb_csv([csv], columns=table.columns)}"
    bench.add("duckdb", out, bench.duckdb([duckdb_copy(rows, "parquet")]))
    schema = {column.name: column.kind for column in table.columns}
    bench.add(
        "polars", out, ENGINES.driver("polars_csv", csv=str(csv), schema=schema, out=str(OUT))
    )
    reader = jobs.csv_reader([csv], named=True, columns=table.columns, nullFormat="")
    bench.add_product(out, Job(reader, jobs.parquet_writer(OUT)))


def wide_parquet(bench: Bench) -> None:
    _csv_parquet(bench, WIDE)


def wide_csv(bench: Bench) -> None:
    parquet, out = prepare.made_up(bench.data, WIDE, "parquet"), _files(bench, WIDE, "csv")
    bench.sources.append(parquet)
    rows = f"FROM {sql.duckdb_parquet([parquet])}"
    bench.add("duckdb", out, bench.duckdb([duckdb_copy(rows, "csv")]))
    bench.add_product(out, Job(jobs.parquet_reader(parquet), jobs.exact_csv_writer(OUT)))


def wide_copy(bench: Bench) -> None:
    copy_parquet(
        bench, prepare.made_up(bench.data, WIDE, "parquet"), _files(bench, WIDE, "parquet")
    )


def documents_parquet(bench: Bench) -> None:
    _csv_parquet(bench, DOCUMENTS)


def attachments_parquet(bench: Bench) -> None:
    data, out = bench.data, _files(bench, ATTACHMENTS, "parquet")
    parquet = prepare.made_up(data, ATTACHMENTS, "parquet")
    prepare.database(data, POSTGRES)
    rows = f"FROM {sql.duckdb_parquet([parquet])}"
    load = bench.duckdb([f"CREATE OR REPLACE TABLE postgres.attachments AS {rows}"], POSTGRES)
    prepare.attachments(data, load)
    copy = duckdb_copy("FROM postgres.attachments", "parquet")
    bench.add("duckdb", out, bench.duckdb([copy], POSTGRES))
    reader = jobs.table_reader(POSTGRES, data, split_pk=False, table="attachments", names=["*"])
    bench.add_product(out, Job(reader, jobs.parquet_writer(OUT)))


def thousand_columns(bench: Bench) -> None:
    _csv_parquet(bench, THOUSAND)


WORKLOADS = (
    wide_parquet,
    wide_csv,
    wide_copy,
    documents_parquet,
    attachments_parquet,
    thousand_columns,
)
