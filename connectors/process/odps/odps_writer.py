"""`odpswriter`. `odps_upload` says how it keeps its guarantee."""

import sys
from typing import Any

from odps_partitions import clause, named, spell
from odps_sdk import pa, pc
from odps_step import Failure, Json, Parameters, reply, serve
from odps_table import Table
from odps_types import check_supported, tunnel_schema
from odps_upload import Upload, can_be_given_up, publish
from odps_values import Fitter, wanted, where

FIELD_BYTES = 8 << 20
ONE_PARTITION = "dynamic partitions are not built, so name one partition in `partition`"
DYNAMIC_KEYS = "partitionColumnMapping partitionFormatType customPartitionColumns"
# The last six tune what is not done here, or is always done.
OWN_KEYS = (
    f"truncate emptyAsNull blockSizeInMB overLengthRule supportDynamicPartition {DYNAMIC_KEYS} "
    "useDateWithCalendar calendarTimeZone maxOdpsFieldLength "
    "consistencyCommit maxFieldLength checkWithGetSize "
    "enableOverLengthOutput maxOverLengthOutputCount dynamicPartitionMemUsageFlushIntervalInMinute"
)


class Target:
    def __init__(self, parameters: Parameters) -> None:
        if parameters.flag("supportDynamicPartition"):
            raise Failure(f"`supportDynamicPartition` is not supported; {ONE_PARTITION}")
        for key in DYNAMIC_KEYS.split():
            parameters.refuse(key, ONE_PARTITION)
        parameters.refuse("writeTimeoutInMs", "remove it, and set `pluginTimeout` in seconds")
        # The other choices change values.
        parameters.choice("overLengthRule", "keepOn")
        parameters.needed("truncate")
        self.truncates = parameters.flag("truncate")
        self.empty_as_null = parameters.flag("emptyAsNull")
        self.block_bytes = parameters.number("blockSizeInMB", default=64, most=512) << 20
        self.field_bytes = parameters.number("maxOdpsFieldLength", FIELD_BYTES, most=2**31 - 1)
        self.table = Table(parameters)
        self.columns = [self.table.column(name) for name in self.table.listed(parameters)]
        self._check_columns()
        self.table.check_calendar(parameters, self.columns)
        self.partition = named(self.table, parameters.text("partition"))

    def _check_columns(self) -> None:
        names = [column.name for column in self.columns]
        for column in self.columns:
            if any(column.name == level.name for level in self.table.partition_columns):
                raise Failure(f"`column` has the partition column `{column.name}`; {ONE_PARTITION}")
            if names.count(column.name) > 1:
                raise Failure(f"`column` has `{column.name}` twice; list it once")
            check_supported(column)
        for column in self.table.columns:
            if column.nullable is False and column.name not in names:
                raise Failure(f"the column `{column.name}` is NOT NULL; add it to `column`")

    def fit(self, batch: Any, schema: Any, fitter: Fitter) -> tuple[Any, list[Json]]:
        """The clean rows, with all of the table's columns, and the dirty ones."""
        arrays, dirty = {}, dict[int, Json]()
        for index, (array, column) in enumerate(zip(batch.columns, self.columns, strict=True)):
            if self.empty_as_null and pa.types.is_string(array.type):
                array = pc.if_else(pc.equal(array, ""), None, array)
            try:
                arrays[column.name.lower()], faults = fitter.fit(array, column.type)
            except Failure as error:
                raise Failure(f"the column `{column.name}`: {error}") from error
            if column.nullable is False:
                faults |= where(array.is_null(), "the column is NOT NULL")
            for row, reason in faults.items():
                dirty.setdefault(row, {"row": row, "column": index, "reason": reason})
        rows = batch.num_rows
        columns = [arrays.get(it.name.lower()) or pa.nulls(rows, it.type) for it in schema]
        clean = pa.record_batch(columns, schema=schema)
        if dirty:
            clean = clean.filter(pa.array([row not in dirty for row in range(rows)]))
        return clean, [dirty[row] for row in sorted(dirty)]


def init(request: Json, parameters: Parameters) -> None:
    parameters.warn_of_others(OWN_KEYS)
    target, offered = Target(parameters), request["columns"]
    if target.table.model.is_transactional:
        raise Failure(
            "the table is transactional, where one task's commit can fail the others; "
            "write to an ordinary table, and copy from it in `postSql`"
        )
    if len(offered) != len(target.columns):
        raise Failure(
            f"the source has {len(offered)} columns, and `column` {len(target.columns)}; "
            "they are matched by position, so list the same on both sides"
        )
    pairs = zip(target.columns, offered, strict=True)
    reply({"types": [wanted(column, source["type"]) for column, source in pairs]})


def prepare(request: Json, parameters: Parameters) -> None:
    target = Target(parameters)
    table, partition = target.table, target.partition
    table.run_statements(parameters, "preSql")
    # A session can be opened only on a partition that is there.
    if partition and not table.model.exist_partition(spell(partition)):
        statement = f"ALTER TABLE {table.sql_name} ADD IF NOT EXISTS{clause(partition)}"
        table.client.execute_sql(statement)


def write(request: Json, parameters: Parameters) -> None:
    target, upload = Target(parameters), None
    overwrites = target.truncates and request["slice"] == 0
    for batch in pa.ipc.open_stream(sys.stdin.buffer):
        upload = upload or Upload(target.table, target.partition, overwrites, target.block_bytes)
        most_bytes = int(upload.session.max_field_size or target.field_bytes)
        fitter = Fitter(request["timeZone"], most_bytes)
        clean, dirty = target.fit(batch, tunnel_schema(upload.session), fitter)
        upload.add(clean)
        reply({"dirty": dirty})
    if not sys.stdin.buffer.readline():
        raise Failure("the job has gone before the last row; nothing is committed")
    reply({"receipt": {"upload": upload and upload.finish()}})


def commit(request: Json, parameters: Parameters) -> None:
    target = Target(parameters)
    publish(target.table, target.partition, _uploads(request), target.truncates)
    reply({"partitions": [spell(target.partition)] if target.partition else []})


def withdraw(request: Json, parameters: Parameters) -> None:
    target, receipts = Target(parameters), _uploads(request)
    is_over = can_be_given_up(target.table, target.partition, receipts, target.truncates)
    reply({"withdrawn": is_over})


def _uploads(request: Json) -> list[Json]:
    return [it["receipt"]["upload"] for it in request["attempts"] if it["receipt"]["upload"]]


def abort(request: Json, parameters: Parameters) -> None:
    """The tunnel has no call that cancels a session. One that is not committed expires unseen."""


def post(request: Json, parameters: Parameters) -> None:
    if parameters.texts("postSql"):
        Table(parameters).run_statements(parameters, "postSql")


def main() -> None:
    steps = (init, prepare, write, commit, withdraw, abort, post)
    serve({step.__name__: step for step in steps})


if __name__ == "__main__":
    main()
