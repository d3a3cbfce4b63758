"""The workloads on lineitem, and each contender's best way of doing them."""

from dataclasses import replace
from pathlib import Path

from . import jobs, prepare, sql
from .base import COLUMNS, THREADS, WORK, Dataset, quoted
from .bench import FLOOR, OUT, PRODUCT, Bench, Command, duckdb_copy
from .build import REPOSITORY
from .jobs import Job
from .outputs import Files, NewTable, Output, Reported
from .servers import HOST, MARIADB, PASSWORD, POSTGRES, USER, Server
from .venvs import APITAP, CLIENTS, ENGINES

SCHEMA = {column.name: column.kind for column in COLUMNS}
_CLICKHOUSE_TYPES = {
    "bigint": "Int64",
    "int": "Int32",
    "decimal": "Decimal(15,2)",
    "date": "Date32",
    "string": "String",
}
CLICKHOUSE_SCHEMA = ", ".join(f"{name} {_CLICKHOUSE_TYPES[kind]}" for name, kind in SCHEMA.items())


def _halves(data: Dataset, table: str = "lineitem") -> list[str]:
    return [f"SELECT * FROM {table} WHERE {half}" for half in data.halves]


def _page_halves(data: Dataset) -> list[str]:
    """PostgreSQL's cheapest split: by position in the heap, with no index or filter."""
    query = "SELECT relpages / 2 FROM pg_class WHERE relname = 'lineitem'"
    page = POSTGRES.query(data.database, query)
    return [f"SELECT * FROM lineitem WHERE ctid {side} '({page},0)'" for side in ("<", ">=")]


def _duckdb_mysql_halves(data: Dataset) -> list[str]:
    return [f"FROM mysql_query('mysql', {quoted(half)})" for half in _halves(data)]


def _chdb_table(data: Dataset, server: Server) -> Command:
    function = "postgresql" if server is POSTGRES else "mysql"
    arguments = (f"{HOST}:{server.port}", data.database, "lineitem", USER, PASSWORD)
    table = f"{function}({', '.join(map(quoted, arguments))})"
    return _chdb(" UNION ALL ".join(_halves(data, table)))


def _chdb(query: str) -> Command:
    statement = (
        f"INSERT INTO FUNCTION file({quoted(OUT / 'part.parquet')}, Parquet)"
        f" SETTINGS max_threads = {THREADS}, output_format_parquet_compression_method = 'snappy',"
        f" output_format_parquet_write_bloom_filter = 0 {query}"
    )
    return ENGINES.driver("chdb_sql", statement=statement)


def _chdb_csv(file: Path) -> str:
    return f"file({quoted(file)}, CSVWithNames, '{CLICKHOUSE_SCHEMA}')"


def csv_parquet(bench: Bench) -> None:
    csv, out = bench.reads_csv(), bench.files("parquet")
    bench.add(
        "duckdb", out, bench.duckdb([duckdb_copy(f"FROM {sql.duckdb_csv([csv])}", "parquet")])
    )
    for name in ("polars", "pyarrow"):
        bench.add(
            name, out, ENGINES.driver(f"{name}_csv", csv=str(csv), schema=SCHEMA, out=str(OUT))
        )
    bench.add("chdb", out, _chdb(f"SELECT * FROM {_chdb_csv(csv)}"))
    bench.add_product(out, Job(jobs.csv_reader([csv], named=True), jobs.parquet_writer(OUT)))


def copy_parquet(bench: Bench, parquet: Path, out: Files) -> None:
    bench.sources.append(parquet)
    rows = f"FROM {sql.duckdb_parquet([parquet])}"
    bench.add("duckdb", out, bench.duckdb([duckdb_copy(rows, "parquet")]))
    bench.add("polars", out, ENGINES.driver("polars_parquet", path=str(parquet), out=str(OUT)))
    bench.add_product(out, Job(jobs.parquet_reader(parquet), jobs.parquet_writer(OUT)))


def parquet_parquet(bench: Bench) -> None:
    copy_parquet(bench, prepare.parquet(bench.data), bench.files("parquet"))


def jsonl_parquet(bench: Bench) -> None:
    file, out = prepare.json_lines(bench.data), bench.files("parquet")
    bench.sources.append(file)
    rows = f"FROM {sql.duckdb_json_lines(file)}"
    bench.add("duckdb", out, bench.duckdb([duckdb_copy(rows, "parquet")]))
    polars = ENGINES.driver("polars_json_lines", file=str(file), schema=SCHEMA, out=str(OUT))
    bench.add("polars", out, polars)
    bench.add_product(out, Job(jobs.json_lines_reader(file), jobs.parquet_writer(OUT)))


def pg_pg(bench: Bench) -> None:
    """The source has no key, since apitap would not build it."""
    data = bench.data
    prepare.keyless(data)
    url, out = POSTGRES.url(data.database), NewTable(data.database, prepare.totals(data))
    bench.add("apitap", out, APITAP.driver("apitap_copy", url=url))
    bench.add(PRODUCT, out, [*bench.product, "copy", f"{url}?table=keyless", f"{url}?table=copied"])


def pg_parquet(bench: Bench) -> None:
    bench.reads_table(POSTGRES)
    data, out, halves = bench.data, bench.files("parquet"), _page_halves(bench.data)
    url = POSTGRES.url(data.database)
    bench.add(
        "duckdb", out, bench.duckdb([duckdb_copy("FROM postgres.lineitem", "parquet")], POSTGRES)
    )
    bench.add(
        "connectorx", out, CLIENTS.driver("connectorx_read", url=url, queries=halves, out=str(OUT))
    )
    bench.add(
        "adbc",
        out,
        CLIENTS.driver("adbc_read", url=url, queries=halves, schema=SCHEMA, out=str(OUT)),
    )
    bench.add("chdb", out, _chdb_table(data, POSTGRES))
    copies = (f"COPY ({half}) TO STDOUT (FORMAT binary)" for half in halves)
    bench.add(FLOOR, Output(), *(POSTGRES.client(data.database, copy) for copy in copies))
    reader = jobs.table_reader(POSTGRES, data, split_pk=False)
    bench.add_product(out, Job(reader, jobs.parquet_writer(OUT)))


def pg_python(bench: Bench) -> None:
    """The whole table, as a table of pyarrow."""
    bench.reads_table(POSTGRES)
    url, halves = POSTGRES.url(bench.data.database), _page_halves(bench.data)
    out = Reported(int(prepare.totals(bench.data).split()[0]))
    for peer in ("connectorx", "adbc"):
        bench.add(peer, out, CLIENTS.driver(f"{peer}_table", url=url, queries=halves))
    ours = {"package": str(REPOSITORY / "python"), "program": bench.product[0]}
    bench.add(
        PRODUCT, out, CLIENTS.driver("datax_arrow_table", url=f"{url}?table=lineitem", **ours)
    )


def mysql_parquet(bench: Bench) -> None:
    data, out, halves = bench.data, bench.files("parquet"), _halves(bench.data)
    url = MARIADB.url(data.database) + "?prefer_socket=false"
    bench.reads_table(MARIADB)
    bench.add(
        "connectorx", out, CLIENTS.driver("connectorx_read", url=url, queries=halves, out=str(OUT))
    )
    copies = [duckdb_copy(half, "parquet", n) for n, half in enumerate(_duckdb_mysql_halves(data))]
    bench.add("duckdb", out, bench.duckdb(copies, MARIADB))
    bench.add("chdb", out, _chdb_table(data, MARIADB))
    bench.add(FLOOR, Output(), *(MARIADB.client(data.database, half) for half in halves))
    bench.add_product(out, Job(jobs.table_reader(MARIADB, data), jobs.parquet_writer(OUT)))


def parquet_pg(bench: Bench) -> None:
    data, out = bench.data, bench.table(POSTGRES)
    bench.sources = [prepare.parquet(data), *data.pgcopy_halves]
    url = POSTGRES.url(data.database)
    bench.add("adbc", out, CLIENTS.driver("adbc_ingest", parquet=str(data.parquet), url=url))
    halves = _halves(data, sql.duckdb_parquet([data.parquet]))
    inserts = [f"INSERT INTO postgres.target {half}" for half in halves]
    bench.add("duckdb", out, bench.duckdb(inserts, POSTGRES))
    copies = (f"\\copy target FROM {quoted(file)} (FORMAT binary)" for file in data.pgcopy_halves)
    bench.add(FLOOR, out, *(POSTGRES.client(data.database, copy) for copy in copies))
    bench.add_product(
        out, Job(jobs.parquet_reader(data.parquet), jobs.table_writer(POSTGRES, data))
    )


def mysql_pg(bench: Bench) -> None:
    data, out = bench.data, bench.table(POSTGRES)
    bench.reads_table(MARIADB)
    script = f"""\
LOAD DATABASE FROM {MARIADB.url(data.database)} INTO {POSTGRES.url(data.database)}
WITH data only, reset no sequences, workers = 4, concurrency = 2, prefetch rows = 10000
INCLUDING ONLY TABLE NAMES MATCHING 'lineitem'
ALTER TABLE NAMES MATCHING 'lineitem' RENAME TO 'target'
ALTER SCHEMA '{data.database}' RENAME TO 'public';
"""
    file = bench.save("pgloader.load", script)
    bench.add("pgloader", out, ["pgloader", "--root-dir", str(WORK / "pgloader"), file])
    inserts = [f"INSERT INTO postgres.target {half}" for half in _duckdb_mysql_halves(data)]
    bench.add("duckdb", out, bench.duckdb(inserts, MARIADB, POSTGRES))
    bench.add_both(out, Job(jobs.table_reader(MARIADB, data), jobs.table_writer(POSTGRES, data)))


def csv_mysql(bench: Bench) -> None:
    data, out, files = bench.data, bench.table(MARIADB), bench.reads_csv_halves()
    inserts = [f"INSERT INTO mysql.target FROM {sql.duckdb_csv([file])}" for file in files]
    bench.add("duckdb", out, bench.duckdb(inserts, MARIADB))
    loads = (sql.load_data(file, "target") for file in files)
    bench.add(FLOOR, out, *(MARIADB.client(data.database, load) for load in loads))
    bench.add_both(out, Job(jobs.csv_reader(files), jobs.table_writer(MARIADB, data)))


def transform(bench: Bench) -> None:
    csv, files = bench.reads_csv(), bench.reads_csv_halves()
    out = Files(
        OUT, "parquet", prepare.transformed_totals(bench.data), f"{sql.TOTALS}, {sql.DIGEST}"
    )
    bench.add(
        "duckdb", out, bench.duckdb([duckdb_copy(sql.transform(sql.duckdb_csv([csv])), "parquet")])
    )
    bench.add("chdb", out, _chdb(sql.transform(_chdb_csv(csv), "lower(hex(MD5(l_comment)))")))
    bench.add_datax(
        replace(out, form="csv"),
        Job(jobs.csv_reader(files), jobs.csv_writer(OUT), jobs.TRANSFORMERS),
    )
    bench.add_product(
        out, Job(jobs.csv_reader([csv], named=True), jobs.parquet_writer(OUT), jobs.TRANSFORMERS)
    )


def stream(bench: Bench) -> None:
    rows = bench.data.stream_rows
    bench.add_both(Reported(rows), jobs.stream(rows))


def pg_csv(bench: Bench) -> None:
    out = bench.files("csv")
    bench.reads_table(POSTGRES)
    bench.add("duckdb", out, bench.duckdb([duckdb_copy("FROM postgres.lineitem", "csv")], POSTGRES))
    bench.add_datax(out, Job(jobs.table_reader(POSTGRES, bench.data), jobs.csv_writer(OUT)))
    reader = jobs.table_reader(POSTGRES, bench.data, split_pk=False)
    bench.add_product(out, Job(reader, jobs.csv_writer(OUT)))


def csv_csv(bench: Bench) -> None:
    files, out = bench.reads_csv_halves(), bench.files("csv")
    bench.add("duckdb", out, bench.duckdb([duckdb_copy(f"FROM {sql.duckdb_csv(files)}", "csv")]))
    bench.add_both(out, Job(jobs.csv_reader(files), jobs.csv_writer(OUT)))


WORKLOADS = (
    csv_parquet,
    transform,
    csv_csv,
    parquet_parquet,
    jsonl_parquet,
    stream,
    pg_parquet,
    pg_python,
    pg_csv,
    pg_pg,
    mysql_parquet,
    parquet_pg,
    mysql_pg,
    csv_mysql,
)
