"""The workloads, and each contender's best way of doing them."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from . import jobs, prepare, sql
from .base import COLUMNS, THREADS, WORK, Dataset, quoted
from .jobs import Job
from .outputs import Files, Output, Reported, Table
from .servers import HOST, MARIADB, PASSWORD, POSTGRES, USER, Server
from .venvs import CLIENTS, ENGINES, SCANNERS

PRODUCT, DATAX, FLOOR = "datax-arrow", "datax", "floor"
PEERS = ("duckdb", "polars", "pyarrow", "chdb", "connectorx", "adbc", "pgloader", DATAX)

OUT = WORK / "out"
SCHEMA = {column.name: column.kind for column in COLUMNS}
_CLICKHOUSE_TYPES = {
    "bigint": "Int64",
    "int": "Int32",
    "decimal": "Decimal(15,2)",
    "date": "Date32",
    "string": "String",
}
CLICKHOUSE_SCHEMA = ", ".join(f"{name} {_CLICKHOUSE_TYPES[kind]}" for name, kind in SCHEMA.items())

Command = list[str]


@dataclass
class Contender:
    name: str
    commands: list[Command]  # started at once, timed until the last one ends
    output: Output
    env: dict[str, str] = field(default_factory=dict)

    @property
    def discards(self) -> bool:
        return type(self.output) is Output


@dataclass
class Bench:
    """One workload being put together: its sources and its contenders."""

    workload: str
    data: Dataset
    product: Command
    datax: Command | None
    contenders: list[Contender] = field(default_factory=list)
    sources: list[Path | Server] = field(default_factory=list)  # warmed before every run

    def reads_csv(self) -> Path:
        self.sources.append(prepare.csv(self.data))
        return self.data.csv

    def reads_csv_halves(self) -> list[Path]:
        self.sources += prepare.csv_halves(self.data)
        return self.data.csv_halves

    def reads_table(self, server: Server) -> None:
        prepare.database(self.data, server)
        self.sources.append(server)

    def files(self, form: Literal["parquet", "csv"]) -> Files:
        return Files(OUT, form, prepare.totals(self.data))

    def table(self, server: Server) -> Table:
        prepare.database(self.data, server)
        return Table(server, self.data.database, prepare.totals(self.data))

    def add(self, name: str, output: Output, *commands: Command) -> None:
        self.contenders.append(Contender(name, list(commands), output))

    def save(self, name: str, text: str) -> str:
        file = WORK / "jobs" / self.data.database / f"{self.workload}.{name}"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return str(file)

    def add_product(self, output: Output, job: Job) -> None:
        file = self.save("product.json", json.dumps(job.document(), indent=2))
        self.add(PRODUCT, output, [*self.product, "run", file])

    def add_datax(self, output: Output, job: Job) -> None:
        document = {"core": jobs.DATAX_CORE, **job.document()}
        file = self.save("datax.json", json.dumps(document, indent=2))
        if self.datax:
            env = {"JAVA_TOOL_OPTIONS": "-XX:+UseParallelGC"}
            self.contenders.append(Contender(DATAX, [[*self.datax, "run", file]], output, env))

    def add_both(self, output: Output, job: Job) -> None:
        self.add_datax(output, job)
        self.add_product(output, job)

    def halves(self, table: str = "lineitem") -> list[str]:
        return [f"SELECT * FROM {table} WHERE {half}" for half in self.data.halves]

    def page_halves(self) -> list[str]:
        """PostgreSQL's cheapest split: by position in the heap, with no index or filter."""
        query = "SELECT relpages / 2 FROM pg_class WHERE relname = 'lineitem'"
        page = POSTGRES.query(self.data.database, query)
        return [f"SELECT * FROM lineitem WHERE ctid {side} '({page},0)'" for side in ("<", ">=")]

    def duckdb_mysql_halves(self) -> list[str]:
        return [f"FROM mysql_query('mysql', {quoted(half)})" for half in self.halves()]

    def duckdb(self, statements: Sequence[str], *servers: Server) -> Command:
        if not servers:
            return ENGINES.driver("duckdb_sql", statements=statements)
        login = f"host={HOST} user={USER} password={PASSWORD}"
        attach = {}
        if POSTGRES in servers:
            attach["postgres"] = f"{login} port={POSTGRES.port} dbname={self.data.database}"
        if MARIADB in servers:
            # By default the extension compresses the protocol, which on loopback only costs.
            attach["mysql"] = f"{login} port={MARIADB.port} db={self.data.database} compress=0"
        return SCANNERS.driver("duckdb_sql", statements=statements, attach=attach)

    def chdb_table(self, server: Server) -> Command:
        function = "postgresql" if server is POSTGRES else "mysql"
        arguments = (f"{HOST}:{server.port}", self.data.database, "lineitem", USER, PASSWORD)
        table = f"{function}({', '.join(map(quoted, arguments))})"
        return _chdb(" UNION ALL ".join(self.halves(table)))


def _copy(query: str, form: Literal["parquet", "csv"], part: int | None = None) -> str:
    """A DuckDB COPY into the output folder: a file per thread, or the one file `part`."""
    options = "FORMAT parquet, COMPRESSION snappy" if form == "parquet" else "HEADER false"
    if part is None:
        return f"COPY ({query}) TO {quoted(OUT)} ({options}, PER_THREAD_OUTPUT)"
    return f"COPY ({query}) TO {quoted(OUT / f'part{part}.{form}')} ({options})"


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
    bench.add("duckdb", out, bench.duckdb([_copy(f"FROM {sql.duckdb_csv([csv])}", "parquet")]))
    for name in ("polars", "pyarrow"):
        bench.add(
            name, out, ENGINES.driver(f"{name}_csv", csv=str(csv), schema=SCHEMA, out=str(OUT))
        )
    bench.add("chdb", out, _chdb(f"SELECT * FROM {_chdb_csv(csv)}"))
    bench.add_product(out, Job(jobs.csv_reader([csv], named=True), jobs.parquet_writer(OUT)))


def pg_parquet(bench: Bench) -> None:
    bench.reads_table(POSTGRES)
    data, out, halves = bench.data, bench.files("parquet"), bench.page_halves()
    url = POSTGRES.url(data.database)
    bench.add("duckdb", out, bench.duckdb([_copy("FROM postgres.lineitem", "parquet")], POSTGRES))
    bench.add(
        "connectorx", out, CLIENTS.driver("connectorx_read", url=url, queries=halves, out=str(OUT))
    )
    bench.add(
        "adbc",
        out,
        CLIENTS.driver("adbc_read", url=url, queries=halves, schema=SCHEMA, out=str(OUT)),
    )
    bench.add("chdb", out, bench.chdb_table(POSTGRES))
    copies = (f"COPY ({half}) TO STDOUT (FORMAT binary)" for half in halves)
    bench.add(FLOOR, Output(), *(POSTGRES.client(data.database, copy) for copy in copies))
    reader = jobs.table_reader(POSTGRES, data, split_pk=False)
    bench.add_product(out, Job(reader, jobs.parquet_writer(OUT)))


def mysql_parquet(bench: Bench) -> None:
    data, out, halves = bench.data, bench.files("parquet"), bench.halves()
    url = MARIADB.url(data.database) + "?prefer_socket=false"
    bench.reads_table(MARIADB)
    bench.add(
        "connectorx", out, CLIENTS.driver("connectorx_read", url=url, queries=halves, out=str(OUT))
    )
    copies = [_copy(half, "parquet", n) for n, half in enumerate(bench.duckdb_mysql_halves())]
    bench.add("duckdb", out, bench.duckdb(copies, MARIADB))
    bench.add("chdb", out, bench.chdb_table(MARIADB))
    bench.add(FLOOR, Output(), *(MARIADB.client(data.database, half) for half in halves))
    bench.add_product(out, Job(jobs.table_reader(MARIADB, data), jobs.parquet_writer(OUT)))


def parquet_pg(bench: Bench) -> None:
    data, out = bench.data, bench.table(POSTGRES)
    bench.sources = [prepare.parquet(data), *data.pgcopy_halves]
    url = POSTGRES.url(data.database)
    bench.add("adbc", out, CLIENTS.driver("adbc_ingest", parquet=str(data.parquet), url=url))
    halves = bench.halves(sql.duckdb_parquet([data.parquet]))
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
    inserts = [f"INSERT INTO postgres.target {half}" for half in bench.duckdb_mysql_halves()]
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
    bench.add("duckdb", out, bench.duckdb([_copy(sql.transform(sql.duckdb_csv([csv])), "parquet")]))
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
    bench.add("duckdb", out, bench.duckdb([_copy("FROM postgres.lineitem", "csv")], POSTGRES))
    bench.add_datax(out, Job(jobs.table_reader(POSTGRES, bench.data), jobs.csv_writer(OUT)))
    reader = jobs.table_reader(POSTGRES, bench.data, split_pk=False)
    bench.add_product(out, Job(reader, jobs.csv_writer(OUT)))


def csv_csv(bench: Bench) -> None:
    files, out = bench.reads_csv_halves(), bench.files("csv")
    bench.add("duckdb", out, bench.duckdb([_copy(f"FROM {sql.duckdb_csv(files)}", "csv")]))
    bench.add_both(out, Job(jobs.csv_reader(files), jobs.csv_writer(OUT)))


WORKLOADS: dict[str, Callable[[Bench], None]] = {
    build.__name__.replace("_", "-"): build
    for build in (
        csv_parquet,
        pg_parquet,
        mysql_parquet,
        parquet_pg,
        mysql_pg,
        csv_mysql,
        transform,
        stream,
        pg_csv,
        csv_csv,
    )
}
