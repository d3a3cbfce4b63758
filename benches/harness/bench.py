"""One workload while it is put together: its sources, and each contender's commands."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from . import jobs, prepare
from .base import WORK, Dataset, quoted
from .jobs import Job
from .outputs import Files, Output, Table
from .servers import HOST, MARIADB, PASSWORD, POSTGRES, USER, Server
from .venvs import ENGINES, SCANNERS

PRODUCT, DATAX, FLOOR = "datax-arrow", "datax", "floor"
# The product on the main job, which shows what a change to that job costs.
PLAIN = "plain"
# PostgreSQL's own logical replication.
SUBSCRIPTION = "subscription"
PEERS = (
    "duckdb",
    "polars",
    "pyarrow",
    "chdb",
    "connectorx",
    "adbc",
    "apitap",
    "pgloader",
    "pyiceberg",
    SUBSCRIPTION,
    DATAX,
)

OUT = WORK / "out"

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

    def run_job(self, job: Job, name: str = "product") -> Command:
        file = self.save(f"{name}.json", json.dumps(job.document(), indent=2))
        return [*self.product, "run", file]

    def add_product(self, output: Output, job: Job) -> None:
        self.add(PRODUCT, output, self.run_job(job))

    def add_datax(self, output: Output, job: Job) -> None:
        document = {"core": jobs.DATAX_CORE, **job.document()}
        file = self.save("datax.json", json.dumps(document, indent=2))
        if self.datax:
            env = {"JAVA_TOOL_OPTIONS": "-XX:+UseParallelGC"}
            self.contenders.append(Contender(DATAX, [[*self.datax, "run", file]], output, env))

    def add_both(self, output: Output, job: Job) -> None:
        self.add_datax(output, job)
        self.add_product(output, job)

    def duckdb(self, statements: Sequence[str], *servers: Server) -> Command:
        if not servers:
            return ENGINES.driver("duckdb_sql", statements=statements)
        return SCANNERS.driver("duckdb_sql", statements=statements, attach=self.logins(*servers))

    def logins(self, *servers: Server) -> dict[str, str]:
        """For DuckDB's extension of each server."""
        login = f"host={HOST} user={USER} password={PASSWORD}"
        attach = {}
        if POSTGRES in servers:
            attach["postgres"] = f"{login} port={POSTGRES.port} dbname={self.data.database}"
        if MARIADB in servers:
            # By default the extension compresses the protocol, which on loopback only costs.
            attach["mysql"] = f"{login} port={MARIADB.port} db={self.data.database} compress=0"
        return attach


def duckdb_copy(query: str, form: Literal["parquet", "csv"], part: int | None = None) -> str:
    """A DuckDB COPY into the output folder: a file per thread, or the one file `part`."""
    options = "FORMAT parquet, COMPRESSION snappy" if form == "parquet" else "HEADER false"
    if part is None:
        return f"COPY ({query}) TO {quoted(OUT)} ({options}, PER_THREAD_OUTPUT)"
    return f"COPY ({query}) TO {quoted(OUT / f'part{part}.{form}')} ({options})"
