"""Rows show at the commit, and once."""

from collections.abc import Callable

from .double import ACCESS_KEY, forbidden, honestly, reply_lost, unavailable
from .harness import AT_FAIL_POINT, Case, ids
from .service import Request, Response

OLD = [-1]


class Committing(Case):
    def setUp(self) -> None:
        super().setUp()
        self.target = self.table("t")
        self.target.fill(id=OLD)

    def rows(self) -> list[int]:
        return ids(self.target.rows[""])

    def test_statements_name_the_schema_where_there_are_schemas(self) -> None:
        for name, has_schemas in (("plain", True), ("sales.orders", False)):
            with self.subTest(name):
                self.service.has_schemas = has_schemas
                table = self.table(name, levels={"pt": "string"})
                self.copy(self.from_parquet({"id": [7]}), self.writer(name, partition="pt=1"))
                self.assertEqual(ids(table.rows["pt=1"]), [7])

    def plan(self) -> None:
        self.table("source").fill(id=[0, 1, 2, 3])
        self.environment["KEY"], key = ACCESS_KEY, "${env:KEY}"
        reader, writer = self.reader("source", accessKey=key), self.writer("t", accessKey=key)
        self.write_job(reader, writer, channels=2)
        self.program("plan", "job.json", "--out", "plan")

    def work(self) -> None:
        for worker in [self.start("work", "plan", f"--group={group}") for group in (1, 0)]:
            self.finish(worker)
        self.assertEqual(self.rows(), OLD)

    def test_a_missing_partition_is_created_between_the_statements(self) -> None:
        table = self.table("p", levels={"pt": "string", "ds": "string"})
        table.fill("pt=1,ds=a", id=OLD)
        writer = self.writer("p", partition="ds='b c'/PT=1", preSql="before", postSql=["after;"])
        self.copy(self.from_parquet({"id": [1]}), writer)
        found = {partition: ids(rows) for partition, rows in table.rows.items()}
        self.assertEqual(found, {"pt=1,ds=a": OLD, "pt=1,ds=b c": [1]})
        added = "ALTER TABLE shop.`p` ADD IF NOT EXISTS PARTITION (`pt`='1', `ds`='b c');"
        self.assertEqual(self.service.statements, ["before;", added, "after;"])

    def test_a_failed_job_leaves_the_old_rows(self) -> None:
        source = self.from_parquet({"id": ["1"]}, {"id": ["x"]})
        self.copy(source, self.writer("t"), status=1)
        self.assertTrue(self.double.requests["upload"])
        self.assertEqual((self.rows(), self.service.statements), (OLD, []))

    def test_a_first_task_without_rows_still_replaces_the_old_ones(self) -> None:
        self.double.faults["commit"] = [honestly, forbidden]
        source = self.from_parquet({"id": ["x"]}, {"id": ["1"]}, {"id": ["2"]})
        self.write_job(source, self.writer("t"), dirty=1)
        self.program("run", "job.json", "--resume", status=1)
        self.program("run", "job.json", "--resume")
        self.assertEqual(self.rows(), [1, 2])
        self.assertEqual(self.service.statements, ["TRUNCATE TABLE shop.`t`;"])

    def test_blocks_and_commits_that_are_sent_again_land_once(self) -> None:
        rows = list(range(400_000))
        self.double.faults["upload"] = [honestly, unavailable, unavailable, reply_lost]
        self.double.faults["commit"] = [reply_lost]
        writer = self.writer("t", truncate="false", blockSizeInMB="1", maxRetryTime=2)
        self.copy(self.from_parquet({"id": rows}), writer)
        self.assertTrue(self.rows() == OLD + rows)
        given_up, committed = self.service.sessions.values()
        self.assertEqual((given_up.status, len(given_up.blocks)), ("normal", 1))
        self.assertGreater(len(committed.blocks), 2)

    def test_a_commit_under_way_is_waited_for(self) -> None:
        def slowly(request: Request, honest: Callable[[Request], Response]) -> Response:
            self.double.faults["reload"] = [committing]
            return reply_lost(request, honest)

        def committing(request: Request, honest: Callable[[Request], Response]) -> Response:
            return Response(honest(request).body.replace(b"closed", b"committing"))

        self.double.faults["commit"] = [slowly]
        self.copy(self.from_parquet({"id": [1]}), self.writer("t", truncate=False))
        self.assertEqual((self.rows(), self.double.faults["reload"]), ([*OLD, 1], []))

    def test_killed_workers_and_commits_double_nothing(self) -> None:
        self.plan()
        kill = "DATAX_ARROW_FAIL_AT"
        self.program("work", "plan", "--group=0", status=AT_FAIL_POINT, **{kill: "before-done"})
        self.work()
        self.program("commit", "plan", status=AT_FAIL_POINT, **{kill: "before-committed"})
        self.program("commit", "plan")
        self.assertEqual((self.rows(), self.service.statements), ([0, 1, 2, 3], []))
        self.assertEqual(len(self.double.requests["upload"]), 3)
        self.assertEqual(len(self.double.requests["commit"]), 2)
        for file in filter(lambda path: path.is_file(), (self.folder / "plan").rglob("*")):
            self.assertNotIn(ACCESS_KEY, file.read_text("latin-1"))

    def test_an_expired_session_stops_the_commit_before_it_changes_anything(self) -> None:
        self.plan()
        self.work()
        [appending] = (
            it for it in self.service.sessions.values() if it.blocks and not it.overwrites
        )
        appending.status = "expired"
        self.assertIn("is EXPIRED", self.program("commit", "plan", status=1))
        self.assertEqual(self.rows(), OLD)

    def test_an_expired_session_does_not_block_the_next_run(self) -> None:
        self.write_job(self.from_parquet({"id": [1]}), self.writer("t"))
        self.program("run", "job.json", status=AT_FAIL_POINT, DATAX_ARROW_FAIL_AT="after-sealed")
        for session in self.service.sessions.values():
            session.status = "expired"
        self.program("run", "job.json")
        self.assertEqual(self.rows(), [1])

    def test_an_aborted_plan_leaves_the_old_rows(self) -> None:
        self.plan()
        self.work()
        self.program("abort", "plan")
        self.assertEqual((self.rows(), self.double.requests["commit"]), (OLD, []))
