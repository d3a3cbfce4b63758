"""`odpsreader`. The tasks of one partition read ranges of one download session."""

import sys
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from odps_partitions import Partition, matching, spell
from odps_sdk import odps, pa
from odps_step import Failure, Json, Parameters, PassingFailure, reply, serve
from odps_table import Table
from odps_types import arrow_type, check_supported, refused_rows, tunnel_schema, without

BATCH_BYTES = 1 << 20


class Source:
    def __init__(self, parameters: Parameters) -> None:
        parameters.refuse("preSql", "run it before the job, or in a `preHandler`")
        self.table = Table(parameters, parameters.text("packageAuthorizedProject"))
        self.constants: dict[int, str] = {}
        fields = []
        for index, name in enumerate(self.table.listed(parameters)):
            if len(name) > 1 and name[0] == name[-1] == "'":
                self.constants[index] = name[1:-1]
                fields.append((f"constant{index}", pa.string()))
            else:
                column = self.table.column(name)
                check_supported(column)
                self.table.check_calendar(parameters, [column])
                fields.append((column.name, arrow_type(column.type)))
        self.fields = pa.schema(fields)
        self.schema = self.fields.append(pa.field("_dirty", pa.string()))

    def open(self, partition: Partition, session_id: str | None = None) -> Any:
        session = self.table.tunnel.create_download_session(
            self.table.model, partition_spec=spell(partition) or None, download_id=session_id
        )
        if session.status.value != "NORMAL":
            raise Failure(
                f"the download session is {session.status.value}, and one lasts 24 hours; "
                "run the job afresh"
            )
        self.table.check_columns(session)
        return session

    def download(self, session: Any, start: int, count: int) -> Iterator[Any]:
        # The tunnel sends them in the table's order, and all of them if none is named.
        fields = [it for it in tunnel_schema(session) if it.name in self.fields.names]
        names = [field.name for field in fields] or [self.table.columns[0].name]
        received = 0
        try:
            with session.open_arrow_reader(
                start, count, compress=self.table.is_compressed, columns=names
            ) as batches:
                for batch in batches:
                    batch.validate()
                    received += batch.num_rows
                    if received > count:
                        break
                    yield batch
        except odps.errors.ODPSError:
            raise
        except (OSError, pa.ArrowInvalid, odps.tunnel.pb.errors.DecodeError) as error:
            raise PassingFailure(
                f"the download broke off after {received} of {count} rows: {error}; run it again"
            ) from error
        if received != count:
            raise PassingFailure(f"the tunnel sent {received} rows of {count}; run it again")

    def arrange(self, batch: Any, partition: Partition) -> Any:
        rows, columns, reasons = batch.num_rows, [], dict[int, str]()
        for index, field in enumerate(self.fields):
            text = self.constants.get(index, partition.get(field.name.lower()))
            if text is not None:
                columns.append(pa.repeat(_constant(text, field), rows))
                continue
            # A STRING may hold any bytes.
            column = batch.column(field.name)
            invalid = set(refused_rows(column, lambda part: part.validate(full=True)))
            reasons |= dict.fromkeys(invalid, f"`{field.name}` is not UTF-8, or is out of range")
            columns.append(without(column, invalid).cast(field.type))
        dirty = pa.array(map(reasons.get, range(rows)), "string") if reasons else None
        columns.append(dirty or pa.nulls(rows, "string"))
        return pa.record_batch(columns, schema=self.schema)


def _constant(text: str, field: Any) -> Any:
    try:
        return pa.scalar(text).cast(field.type)
    except pa.ArrowException as error:
        raise Failure(
            f"the partition value {text!r} is no {field.type}; leave `{field.name}` out of `column`"
        ) from error


def schema(request: Json, parameters: Parameters) -> None:
    own_keys = "packageAuthorizedProject splitMode successOnNoPartition"
    parameters.warn_of_others(f"{own_keys} useDateWithCalendar calendarTimeZone")
    pa.ipc.new_stream(sys.stdout.buffer, Source(parameters).schema).close()


def split(request: Json, parameters: Parameters) -> None:
    source = Source(parameters)
    by_records = parameters.choice("splitMode", "record", "partition") == "record"
    partitions = matching(source.table, parameters.texts("partition"))
    if not (parameters.flag("successOnNoPartition") or partitions):
        raise Failure("no partition matches; mend `partition`, or set `successOnNoPartition`")
    splits: list[Json] = []
    for partition in partitions:
        label = f"{source.table.model.name} {spell(partition)}".strip()
        # As pairs, since the levels have an order, and JSON objects have none.
        part: Json = {"partition": list(partition.items())}
        shares = -(-request["channels"] // len(partitions))
        if shares == 1 or (partition and not by_records):
            splits.append({"part": part, "label": label})
            continue
        session = source.open(partition)
        bounds = sorted({session.count * share // shares for share in range(shares + 1)})
        for start, end in pairwise(bounds):
            rows = {"session": session.id, "start": start, "count": end - start}
            splits.append({"part": part | rows, "label": f"{label}, rows {start + 1} to {end}"})
    reply({"splits": splits})


def read(request: Json, parameters: Parameters) -> None:
    source, part = Source(parameters), request["part"]
    partition = dict(part["partition"])
    session = source.open(partition, part.get("session"))
    start, count = part.get("start", 0), part.get("count", session.count)
    # Not in a `with`, which would mark the stream as whole after a failure too.
    stream = pa.ipc.new_stream(sys.stdout.buffer, source.schema)
    for downloaded in source.download(session, start, count) if count else ():
        batch = source.arrange(downloaded, partition)
        step = max(1, batch.num_rows * BATCH_BYTES // max(batch.nbytes, 1))
        for row in range(0, batch.num_rows, step):
            stream.write_batch(batch.slice(row, step))
    stream.close()


def post(request: Json, parameters: Parameters) -> None:
    if parameters.texts("postSql"):
        Source(parameters).table.run_statements(parameters, "postSql")


def main() -> None:
    serve({"schema": schema, "split": split, "read": read, "post": post})


if __name__ == "__main__":
    main()
