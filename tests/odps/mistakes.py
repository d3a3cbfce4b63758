"""A job that cannot be run as it is written says why, and changes nothing."""

from typing import Any

import pyarrow as pa

from .harness import ID, Case

PRINT = {"name": "streamwriter", "parameter": {}}


class Mistakes(Case):
    def test_a_wrong_key_is_named_but_not_shown(self) -> None:
        self.table("t")
        reader = self.reader("t", accessKey="wr0ng-key", securityToken="t0ken-of-sts")
        output = self.copy(reader, PRINT, status=1)
        self.assertRegex(output, "shop.t: SignatureNotMatch.*the token is .*check `accessId`")
        self.assertNotRegex(output, "wr0ng-key|t0ken-of-sts")

    def test_the_keys_of_the_environment_are_not_used(self) -> None:
        self.table("t").fill(id=[1])
        self.environment |= {"ODPS_STS_ACCESS_KEY_ID": "a", "ODPS_STS_ACCESS_KEY_SECRET": "b"}
        output = self.copy(self.reader("t", securityToken="t0ken", splitmode="record"), PRINT)
        [download] = self.double.requests["download"]
        self.assertEqual(download.headers["authorization-sts-token"], "t0ken")
        self.assertIn("`splitmode` is unknown", output)

    def test_a_zone_for_dates_is_refused(self) -> None:
        self.table("t", ("day", "date", pa.date32()))
        source = self.from_parquet({"day": ["2031-01-02"]})
        for key, value in {"calendarTimeZone": "GMT+8", "useDateWithCalendar": False}.items():
            with self.subTest(key):
                self.assertIn(key, self.copy(self.reader("t", **{key: value}), PRINT, status=1))
                self.assertIn(key, self.copy(source, self.writer("t", **{key: value}), status=1))

    def test_a_missing_package_is_named(self) -> None:
        (self.folder / "odps.py").write_text("raise ImportError(\"No module named 'odps'\")")
        self.environment["PYTHONPATH"] = str(self.folder)
        self.assertIn("pip install 'pyodps", self.copy(self.reader("t"), PRINT, status=1))

    def test_readers_that_are_refused(self) -> None:
        self.table("t", ID, ("old", "decimal", pa.decimal256(54, 18)), levels={"pt": "string"})
        mistakes: list[tuple[dict[str, Any], str]] = [
            ({"odpsServer": " "}, "`odpsServer` is empty"),
            ({"table": "absent"}, "Table not found"),
            ({"column": "idd"}, "it has id, old, pt"),
            ({"column": "*"}, "`old` is DECIMAL"),
            ({"partition": []}, "partitioned by pt"),
            ({"partition": "pt=1,ds=2"}, "write `pt=VALUE`"),
            ({"preSql": ["select 1"]}, "`preSql` is not supported"),
        ]
        for more, words in mistakes:
            with self.subTest(words):
                reader = self.reader(**({"table": "t", "column": "id"} | more))
                self.assertIn(words, self.copy(reader, PRINT, status=1))

    def test_writers_that_are_refused(self) -> None:
        table = self.table("t", levels={"pt": "string"})
        self.table("acid", levels={"pt": "string"}, is_transactional=True)
        source = self.from_parquet({"id": [1]})
        mistakes: list[tuple[dict[str, Any], str]] = [
            ({"supportDynamicPartition": "true"}, "dynamic partitions"),
            ({"column": ["id", "pt"]}, "dynamic partitions"),
            ({"overLengthRule": "truncate"}, "write keepOn"),
            ({"truncate": "yes"}, "write false or true"),
            ({"partition": "pt=*"}, "has a wildcard"),
            ({"partition": "pt=a\\"}, "cannot be sent safely"),
            ({"partition": "pt=a'); drop table t; --"}, "cannot be sent safely"),
            ({"table": "acid"}, "transactional"),
            ({"preSql": "nonsense"}, "`preSql[0]` has failed"),
        ]
        for more, words in mistakes:
            with self.subTest(words):
                writer = self.writer(**({"table": "t", "partition": "pt=1"} | more))
                self.assertIn(words, self.copy(source, writer, status=1))
        self.assertEqual((table.rows, self.service.statements), ({}, ["nonsense;"]))
