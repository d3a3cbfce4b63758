"""Where a contender's rows land: how to clear the place, then check and size what is there."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from . import sql
from .base import COLUMNS, Column, HarnessError, call
from .servers import POSTGRES, Server
from .venvs import ENGINES


class Output:
    """The base case is a floor that reads rows and throws them away: nothing to check."""

    def clear(self) -> None:
        pass

    def prepare(self) -> None:
        """Set up what one run uses up."""

    def remark(self) -> str:
        """What the runs have measured beside time and memory."""
        return ""

    def check(self, log: str) -> None:
        """Raise HarnessError unless the output is right."""

    def size(self) -> int | None:
        return None


def compare(found: str, expected: str) -> None:
    if found != expected:
        raise HarnessError(f"wrong output: found {found.split()}, expected {expected.split()}")


@dataclass
class Files(Output):
    folder: Path
    form: Literal["parquet", "csv"]
    expected: str
    totals: str = sql.TOTALS
    columns: Sequence[Column] = COLUMNS

    def _files(self) -> list[Path]:
        """Every file but markers such as _SUCCESS."""
        return [file for file in self.folder.rglob("[!._]*") if file.is_file()]

    def clear(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)

    def check(self, log: str) -> None:
        if not self.size():
            raise HarnessError("wrong output: no files")
        # A pattern, since thousands of names would not fit a command line.
        pattern = [self.folder / "**" / "[!._]*"]
        source = sql.duckdb_parquet(pattern)
        if self.form == "csv":
            source = sql.duckdb_csv(pattern, False, self.columns)
        query = f"SELECT {self.totals} FROM {source}"
        compare(call(*ENGINES.driver("duckdb_sql", statements=[query])), self.expected)

    def size(self) -> int:
        return sum(file.stat().st_size for file in self._files())


@dataclass
class Table(Output):
    server: Server
    database: str
    expected: str

    def clear(self) -> None:
        self.server.empty_target(self.database)

    def check(self, log: str) -> None:
        found = self.server.query(self.database, f"SELECT {sql.TOTALS} FROM target")
        compare(found, self.expected)

    def size(self) -> int:
        if self.server is POSTGRES:
            return int(self.server.query(self.database, "SELECT pg_table_size('target')"))
        self.server.query(self.database, "ANALYZE TABLE target")
        query = (
            "SELECT data_length FROM information_schema.tables"
            " WHERE table_schema = database() AND table_name = 'target'"
        )
        return int(self.server.query(self.database, query))


@dataclass
class NewTable(Output):
    """A table `copied` that the contender makes in PostgreSQL."""

    database: str
    expected: str

    def clear(self) -> None:
        POSTGRES.query(self.database, "DROP TABLE IF EXISTS copied")
        POSTGRES.admin("CHECKPOINT")

    def check(self, log: str) -> None:
        compare(POSTGRES.query(self.database, f"SELECT {sql.TOTALS} FROM copied"), self.expected)


@dataclass
class Reported(Output):
    """Rows that are discarded: the job's own report must name their number."""

    rows: int

    def check(self, log: str) -> None:
        if not re.search(rf"\b({self.rows}|{self.rows:,})\b", log):
            raise HarnessError(f"wrong output: the job did not report {self.rows} rows")
