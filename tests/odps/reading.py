"""Each selected row is read once."""

from collections.abc import Callable

import pyarrow as pa

from .double import cut, damaged, short, unavailable
from .harness import ID, Case, ids
from .service import Request, Response

ROWS = list(range(5000))


class Reading(Case):
    def partitioned(self) -> None:
        name = ("name", "string", pa.string())
        table = self.table("t", ID, name, levels={"pt": "bigint", "ds": "string"})
        partitions = ["pt=1,ds=a.b", "pt=1,ds=axb", "pt=2,ds=杭 州", "pt=3,ds=c", "pt=10,ds=c"]
        for index, partition in enumerate(partitions):
            table.fill(partition, id=[index], name=[f"n{index}"])

    def test_patterns_that_overlap_read_a_partition_once(self) -> None:
        self.partitioned()
        patterns = [" PT = '1' / ds = 'a.b' ", "pt=[12],ds=杭*", "pt=2,ds=*", "pt=?,ds=c"]
        column = ["DS", "name", "'it's'", "id", "pt"]
        rows = self.read(self.reader("t", partition=patterns, column=column)).to_pylist()
        expected = [
            ("a.b", "n0", "it's", 0, 1),
            ("c", "n3", "it's", 3, 3),
            ("杭 州", "n2", "it's", 2, 2),
        ]
        self.assertEqual(sorted(tuple(row.values()) for row in rows), expected)

    def test_a_query_compares_numbers_and_needs_no_stored_column(self) -> None:
        self.partitioned()
        reader = self.reader("t", partition="/*query*/ pt > 2", column="pt", splitMode="partition")
        self.assertEqual(sorted(self.read(reader, channels=4)["pt"].to_pylist()), [3, 10])

    def test_no_partition_is_a_failure_unless_the_job_allows_it(self) -> None:
        self.partitioned()
        target = self.table("target")
        target.fill(id=[1])
        reader = self.reader("t", partition="pt=9,ds=*", column="id")
        self.assertIn("successOnNoPartition", self.copy(reader, self.writer("target"), status=1))
        self.assertEqual(ids(target.rows[""]), [1])
        reader["parameter"]["successOnNoPartition"] = "true"
        self.copy(reader, self.writer("target"))
        self.assertEqual(ids(target.rows[""]), [])

    def test_channels_share_one_snapshot(self) -> None:
        table = self.table("t")
        table.fill(id=ROWS)

        def then_change(request: Request, honest: Callable[[Request], Response]) -> Response:
            response = honest(request)
            table.fill(id=ROWS[::-1])
            return response

        self.double.faults["open"] = [then_change]
        self.assertEqual(ids(self.read(self.reader("t", tunnelServer=""), channels=3)), ROWS)
        ranges = sorted(request.query["rowrange"] for request in self.double.requests["download"])
        self.assertEqual(ranges, ["(0,1666)", "(1666,1667)", "(3333,1667)"])
        self.assertEqual(len(self.service.sessions), 1)

    def test_a_download_goes_on_after_a_503_a_cut_and_a_wrong_bit(self) -> None:
        self.table("t").fill(id=list(range(50_000)))
        self.double.faults["download"] = [unavailable, cut, damaged]
        self.assertEqual(ids(self.read(self.reader("t"))), list(range(50_000)))
        self.assertEqual(len(self.double.requests["download"]), 4)

    def test_a_download_that_stays_short_fails_the_job(self) -> None:
        self.table("t").fill(id=ROWS)
        target = self.table("target")
        target.fill(id=[-1])
        self.double.faults["download"] = [cut, damaged, short]
        output = self.copy(self.reader("t", maxRetryTime="1"), self.writer("target"), status=1)
        self.assertIn("the tunnel sent 4999 rows of 5000", output)
        self.assertEqual(ids(target.rows[""]), [-1])
