"""The work folder, the lineitem schema, and a way to run untimed commands."""

import os
import shlex
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

_DEFAULT_WORK = Path(tempfile.gettempdir(), "datax-arrow-peers")
WORK = Path(os.environ.get("PEERS_WORK") or _DEFAULT_WORK).resolve()
THREADS = 2

# Contenders get no other environment than this: no proxies, credentials or client defaults.
ENV = {
    **{name: os.environ[name] for name in ("PATH", "JAVA_HOME") if name in os.environ},
    "HOME": str(WORK / "home"),
    "LANG": "C.UTF-8",
    "TZ": "UTC",
    "AWS_EC2_METADATA_DISABLED": "true",
    "DO_NOT_TRACK": "1",
    "POLARS_MAX_THREADS": str(THREADS),
    "OPENBLAS_NUM_THREADS": "1",
}


class HarnessError(Exception):
    """A failure that is reported without a traceback."""


class Column(NamedTuple):
    name: str
    sql: str

    @property
    def kind(self) -> str:
        """Its type without a size, and `string` for any text."""
        word = self.sql.partition("(")[0].lower()
        return "string" if word.endswith("char") else word


COLUMNS = (
    Column("l_orderkey", "BIGINT"),
    Column("l_partkey", "BIGINT"),
    Column("l_suppkey", "BIGINT"),
    Column("l_linenumber", "INT"),
    Column("l_quantity", "DECIMAL(15,2)"),
    Column("l_extendedprice", "DECIMAL(15,2)"),
    Column("l_discount", "DECIMAL(15,2)"),
    Column("l_tax", "DECIMAL(15,2)"),
    Column("l_returnflag", "CHAR(1)"),
    Column("l_linestatus", "CHAR(1)"),
    Column("l_shipdate", "DATE"),
    Column("l_commitdate", "DATE"),
    Column("l_receiptdate", "DATE"),
    Column("l_shipinstruct", "VARCHAR(25)"),
    Column("l_shipmode", "VARCHAR(10)"),
    Column("l_comment", "VARCHAR(44)"),
)
NAMES = [column.name for column in COLUMNS]
COLUMNS_DDL = ", ".join(f"{column.name} {column.sql} NOT NULL" for column in COLUMNS)
PRIMARY_KEY = "PRIMARY KEY (l_orderkey, l_linenumber)"

# The transform workload drops rows above this quantity and keeps this much of l_shipinstruct.
MAX_QUANTITY = 25
PREFIX_LENGTH = 4


@dataclass(frozen=True)
class Dataset:
    """The lineitem table at one TPC-H scale: its files and its database in both servers."""

    scale: float

    @property
    def database(self) -> str:
        return f"tpch_{self.scale:g}".replace(".", "_")

    @property
    def folder(self) -> Path:
        return WORK / "data" / self.database

    @property
    def csv(self) -> Path:
        return self.folder / "lineitem.csv"

    @property
    def csv_halves(self) -> list[Path]:
        return [self.folder / f"lineitem.{part}.csv" for part in (1, 2)]

    @property
    def parquet(self) -> Path:
        return self.folder / "lineitem.parquet"

    @property
    def pgcopy_halves(self) -> list[Path]:
        return [self.folder / f"lineitem.{part}.pgcopy" for part in (1, 2)]

    @property
    def middle_key(self) -> int:
        """Order keys are spread evenly up to 6,000,000 times the scale."""
        return round(3_000_000 * self.scale)

    @property
    def halves(self) -> list[str]:
        return [f"l_orderkey <= {self.middle_key}", f"l_orderkey > {self.middle_key}"]

    @property
    def stream_rows(self) -> int:
        return round(1000 * self.scale) * 10_000


def call(*argv: str | Path, user: str | None = None, env: dict[str, str] = ENV) -> str:
    """Run an untimed command and return what it printed."""
    words = [str(word) for word in argv]
    try:
        done = subprocess.run(
            words,
            cwd=WORK,
            env=env,
            user=user,
            group=user,
            extra_groups=[] if user else None,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
    except OSError as error:
        raise HarnessError(f"cannot run {words[0]}: {error}") from error
    if done.returncode:
        raise HarnessError(f"{shlex.join(words)[:200]} failed:\n{done.stderr or done.stdout}")
    return done.stdout.strip()


def quoted(text: str | Path) -> str:
    """An SQL string literal."""
    return "'" + str(text).replace("'", "''") + "'"
