"""Workloads whose servers are far away, through `relay.py`. Set-up and checks go direct."""

import json
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

from tests.runner.fixtures import minio
from tests.runner.servers import free_port, listens, scratch, serving

from . import jobs, migrations, prepare, sql
from .base import NAMES, call, quoted
from .bench import OUT, PRODUCT, Bench, Command, Contender
from .jobs import Job
from .lineitem import SCHEMA
from .outputs import Files, Output
from .servers import HOST, MARIADB, POSTGRES, RUNNING
from .venvs import ENGINES

SMALL_FILES, ROWS_PER_FILE = 1000, 200
PARTITIONS, PARTITIONED_ROWS = 499, 200_000
SMALL_TABLES = 100

Storage = dict[str, str]


@cache
def _relay(server_port: int) -> int:
    """The port at which the server is far away."""
    port, folder = free_port(), RUNNING.enter_context(scratch("relay"))
    script = Path(__file__).with_name("relay.py")
    command = [sys.executable, "-I", str(script), str(port), str(server_port)]
    RUNNING.enter_context(serving(command, folder, lambda: listens(port)))
    return port


@cache
def _near() -> Storage:
    storage: Storage = json.loads(RUNNING.enter_context(minio.provide())["TEST_MINIO_STORAGE"])
    return storage


def _far() -> Storage:
    port = _relay(urlsplit(_near()["endpoint"]).port or 0)
    return _near() | {"endpoint": f"http://{HOST}:{port}"}


def _upload(local: Path) -> str:
    """Gives the bucket and key of the copy."""
    path = f"lake/{local.name}"
    call(*ENGINES.driver("s3_copy", storage=_near(), local=str(local), path=path, upload=True))
    return path


def _add_product(bench: Bench, output: Output, command: Command) -> None:
    storage = _far()
    env = {
        "AWS_ENDPOINT_URL": storage["endpoint"],
        "AWS_ACCESS_KEY_ID": storage["accessId"],
        "AWS_SECRET_ACCESS_KEY": storage["accessKey"],
    }
    bench.contenders.append(Contender(PRODUCT, [command], output, env))


@dataclass
class Uploaded(Output):
    path: str
    copy: Files

    def clear(self) -> None:
        call(*ENGINES.driver("s3_clear", storage=_near(), path=self.path))

    def check(self, log: str) -> None:
        self.copy.clear()
        place = {"local": str(self.copy.folder), "path": self.path}
        call(*ENGINES.driver("s3_copy", storage=_near(), upload=False, **place))
        self.copy.check(log)

    def size(self) -> int:
        return self.copy.size()


def _first_rows(bench: Bench, name: str, count: int, columns: str, layout: str) -> tuple[Path, str]:
    """Saves the first rows of lineitem, which are numbered as `n`. Also gives their totals."""
    path = bench.data.folder / name
    source = sql.duckdb_parquet([prepare.parquet(bench.data)])
    order = "ORDER BY l_orderkey, l_linenumber"
    first = f"FROM {source} {order} LIMIT {count}"
    numbered = f"SELECT *, row_number() OVER ({order}) - 1 AS n FROM ({first})"
    rows = f"SELECT {', '.join(NAMES)}, {columns} FROM ({numbered})"

    def save() -> str:
        prepare.duckdb(f"COPY ({rows}) TO {quoted(path)} (FORMAT parquet{layout})")
        return prepare.duckdb(f"SELECT {sql.TOTALS} FROM ({rows})")

    return path, prepare.once(bench.data, name, save)


def _read_parquet(bench: Bench, path: str, pattern: str, out: Files) -> None:
    place = {"storage": _far(), "out": str(OUT)}
    bench.add(
        "polars", out, ENGINES.driver("polars_parquet", path=f"s3://{path}{pattern}", **place)
    )
    bench.add("pyarrow", out, ENGINES.driver("pyarrow_read_s3", path=path, **place))
    _add_product(bench, out, [*bench.product, "copy", f"s3://{path}{pattern}", f"{OUT}/"])


def far_small_files(bench: Bench) -> None:
    rows, columns = SMALL_FILES * ROWS_PER_FILE, f"n // {ROWS_PER_FILE} AS file"
    folder, totals = _first_rows(
        bench, "far_files", rows, columns, ", PARTITION_BY (file), OVERWRITE"
    )
    for file in folder.glob("file=*/*.parquet"):
        file.rename(folder / f"{file.parent.name.removeprefix('file=')}.{file.name}")
        if not any(file.parent.iterdir()):
            file.parent.rmdir()
    _read_parquet(bench, _upload(folder), "/*.parquet", Files(OUT, "parquet", totals))


def far_parquet(bench: Bench) -> None:
    _read_parquet(bench, _upload(prepare.parquet(bench.data)), "", bench.files("parquet"))


def far_csv(bench: Bench) -> None:
    url, out = f"s3://{_upload(prepare.csv(bench.data))}", bench.files("parquet")
    polars = ENGINES.driver("polars_csv", csv=url, schema=SCHEMA, out=str(OUT), storage=_far())
    bench.add("polars", out, polars)
    job = Job(jobs.csv_reader([url], named=True), jobs.parquet_writer(OUT))
    _add_product(bench, out, bench.run_job(job))


def far_partitions(bench: Bench) -> None:
    columns = f"n % {PARTITIONS} AS k"
    file, totals = _first_rows(bench, "far_rows.parquet", PARTITIONED_ROWS, columns, "")
    out = Uploaded("lake/out", Files(OUT, "parquet", totals))
    for peer in ("polars", "pyarrow"):
        place = {"parquet": str(file), "storage": _far(), "path": out.path, "key": "k"}
        bench.add(peer, out, ENGINES.driver(f"{peer}_partition", **place))
    command = ["copy", str(file), f"s3://{out.path}/", "--write", "partitionBy=k"]
    _add_product(bench, out, [*bench.product, *command])


def far_tables(bench: Bench) -> None:
    MARIADB.start()
    POSTGRES.start()
    ports = _relay(MARIADB.port), _relay(POSTGRES.port)
    migrations.migrate_small_tables(bench, "few", SMALL_TABLES, ports)


WORKLOADS = (far_small_files, far_partitions, far_parquet, far_csv, far_tables)
