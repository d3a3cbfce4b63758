"""lineitem from Parquet into ClickHouse and MongoDB, which are started as for the tests.

The floor is the maker's own client, twice at once, sending data that is in the server's format.
"""

import shlex
from dataclasses import dataclass

from tests.runner.fixtures import clickhouse, mongodb
from tests.runner.servers import debian_program

from . import jobs, prepare
from .base import NAMES, call
from .bench import FLOOR, Bench, Command
from .jobs import Job
from .lineitem import CLICKHOUSE_SCHEMA
from .outputs import Output, compare
from .servers import HOST, RUNNING
from .venvs import Peers

PYMONGO = Peers(mongodb.CLIENT.name, mongodb.CLIENT.pins)


@dataclass
class Store(Output):
    emptying: Command
    summing: Command
    expected: str

    def clear(self) -> None:
        call(*self.emptying)

    def check(self, log: str) -> None:
        compare(call(*self.summing), self.expected)


def parquet_clickhouse(bench: Bench) -> None:
    data, server = bench.data, RUNNING.enter_context(clickhouse.provide())
    client = [debian_program("clickhouse-client", "clickhouse-client"), "--host", HOST]
    client += ["--port", server["TEST_CLICKHOUSE_NATIVE_PORT"], "--password", clickhouse.PASSWORD]

    def query(sql: str, redirection: str = "") -> Command:
        return ["sh", "-c", f"exec {shlex.join([*client, '--query', sql])} {redirection}"]

    columns = CLICKHOUSE_SCHEMA.replace("Date32", "Date")
    call(*query(f"CREATE TABLE target ({columns}) ENGINE = MergeTree() ORDER BY l_orderkey"))
    totals = query("SELECT count(), sum(l_extendedprice) FROM target")
    out = Store(query("TRUNCATE TABLE target"), totals, prepare.totals(data))
    files = [data.folder / f"lineitem.{part}.native" for part in (1, 2)]
    quoted = [shlex.quote(str(file)) for file in files]

    def export() -> str:
        call(*query("INSERT INTO target FORMAT CSVWithNames", f"< {shlex.quote(str(data.csv))}"))
        for half, file in zip(data.halves, quoted, strict=True):
            call(*query(f"SELECT * FROM target WHERE {half} FORMAT Native", f"> {file}"))
        return ""

    prepare.once(data, "native", export)
    bench.sources += [prepare.parquet(data), *files]
    bench.add(FLOOR, out, *(query("INSERT INTO target FORMAT Native", f"< {it}") for it in quoted))
    url = f"jdbc:clickhouse://{HOST}:{server['TEST_CLICKHOUSE_PORT']}/default"
    place = {"jdbcUrl": url, "table": ["target"]}
    parameter = {"password": clickhouse.PASSWORD, "column": NAMES, "connection": [place]}
    writer: jobs.Json = {"name": "clickhousewriter", "parameter": parameter}
    bench.add_product(out, Job(jobs.parquet_reader(data.parquet), writer))


def parquet_mongodb(bench: Bench) -> None:
    data, server = bench.data, RUNNING.enter_context(mongodb.provide())
    uri = f"mongodb://tester:{mongodb.PASSWORD}@{HOST}:{server['TEST_MONGODB_PORT']}"
    drop, totals = (PYMONGO.driver(f"mongo_{step}", uri=uri) for step in ("drop", "totals"))
    out = Store(drop, totals, prepare.totals(data))
    parameter = {"address": [uri], "dbName": "tpch", "collectionName": "target", "column": NAMES}
    writer: jobs.Json = {"name": "mongodbwriter", "parameter": parameter}
    job = Job(jobs.parquet_reader(prepare.parquet(data)), writer)
    files = [data.folder / f"lineitem.{part}.bson" for part in (1, 2)]

    def export() -> str:
        call(*bench.run_job(job))
        return call(*PYMONGO.driver("mongo_dump", uri=uri, files=[str(file) for file in files]))

    prepare.once(data, "bson", export)
    bench.sources += [data.parquet, *files]
    bench.add(FLOOR, out, *(PYMONGO.driver("mongo_load", uri=uri, file=str(it)) for it in files))
    bench.add_product(out, job)


WORKLOADS = (parquet_clickhouse, parquet_mongodb)
