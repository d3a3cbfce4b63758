"""A folder, a double and the program, for each test."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import unittest
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from .double import ACCESS_ID, ACCESS_KEY, Double
from .service import PROJECT, Column, Table

Json = dict[str, Any]

AT_FAIL_POINT = 137
ID: Column = ("id", "bigint", pa.int64())


class Case(unittest.TestCase):
    maxDiff = None

    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.double = self.enterContext(Double())
        self.service = self.double.service
        threading.Thread(target=self.double.serve_forever, args=[0.02]).start()
        self.addCleanup(self.double.shutdown)
        # Nothing is inherited, so no proxy and no account of the machine's can take part.
        self.environment = {
            "PATH": str(Path(sys.executable).parent),
            "HOME": str(self.folder),
            "TZ": "Asia/Shanghai",
            "PYTHONDONTWRITEBYTECODE": "1",
            "DATAX_ARROW_PYTHON": sys.executable,
        }

    def tearDown(self) -> None:
        self.assertEqual(self.double.surprises, [])

    def table(self, name: str, *columns: Column, **options: Any) -> Table:
        self.service.tables[name] = Table(list(columns or [ID]), **options)
        return self.service.tables[name]

    def reader(self, table: str, **more: Any) -> Json:
        account = {
            "odpsServer": f"http://{self.service.address}/api",
            "tunnelServer": f"http://{self.service.address}",
            "accessId": ACCESS_ID,
            "accessKey": ACCESS_KEY,
        }
        place = {"project": PROJECT, "table": table, "column": ["*"]}
        return {"name": "odpsreader", "parameter": account | place | more}

    def writer(self, table: str, **more: Any) -> Json:
        return self.reader(table, **({"truncate": True} | more)) | {"name": "odpswriter"}

    def from_parquet(self, *files: dict[str, Any]) -> Json:
        """A task for each file."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        for index, columns in enumerate(files):
            pq.write_table(pa.table(columns), folder / f"{index}.parquet")
        return {"name": "parquetreader", "parameter": {"path": str(folder)}}

    def read(self, reader: Json, **options: Any) -> Any:
        folder = tempfile.mkdtemp(dir=self.folder)
        self.copy(reader, {"name": "parquetwriter", "parameter": {"path": folder}}, **options)
        return pq.read_table(folder)

    def write_job(
        self, reader: Json, writer: Json, channels: int = 1, dirty: int = 0, **top: Any
    ) -> None:
        setting = {"speed": {"channel": channels}, "errorLimit": {"record": dirty}}
        container = {"task": {"failOver": {"retryIntervalInMsec": 1}}, "taskGroup": {"channel": 1}}
        job = {"setting": setting, "content": [{"reader": reader, "writer": writer}]}
        text = json.dumps({"core": {"container": container}, "job": job} | top)
        (self.folder / "job.json").write_text(text)

    def copy(self, reader: Json, writer: Json, status: int = 0, **options: Any) -> str:
        self.write_job(reader, writer, **options)
        return self.program("run", "job.json", "--rejects", "rejects.jsonl", status=status)

    def start(self, *arguments: str, **variables: str) -> "subprocess.Popen[str]":
        process = subprocess.Popen(
            [os.path.abspath(os.environ["BINARY"]), *arguments],
            cwd=self.folder,
            env=self.environment | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.enterContext(process)
        self.addCleanup(process.kill)
        return process

    def finish(self, process: "subprocess.Popen[str]", status: int = 0) -> str:
        output, _ = process.communicate(timeout=120)
        self.assertEqual(process.returncode, status, output)
        for unwanted in ("Traceback", "panicked", ACCESS_KEY):
            self.assertNotIn(unwanted, output)
        return output

    def program(self, *arguments: str, status: int = 0, **variables: str) -> str:
        return self.finish(self.start(*arguments, **variables), status)

    def rejects(self) -> dict[int, str]:
        """The reason for each row, counted from 1."""
        lines = (self.folder / "rejects.jsonl").read_text().splitlines()
        return {reject["row"]: reject["reason"] for reject in map(json.loads, lines)}

    def assert_rejects(self, expected: dict[int, str]) -> None:
        rejects = self.rejects()
        self.assertEqual(rejects.keys(), expected.keys(), rejects)
        for row, words in expected.items():
            self.assertIn(words, rejects[row])


def ids(rows: Any) -> list[int]:
    return sorted(rows["id"].to_pylist())
