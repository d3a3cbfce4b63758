"""Stages rows in upload sessions, and commits those.

A session shows nothing until it is committed, and then all of its blocks: they cannot be chosen.
So each attempt has a session of its own, and only those with a receipt are committed. A session's
status tells a repeated commit what is left to do.

One session commits atomically; a series does not. Whether a session overwrites is fixed when it is
opened, so the job's first task opens that one, and it is committed before the others.
"""

import time
from typing import Any

from odps_partitions import Partition, clause, spell
from odps_step import SERVICE_ERRORS, Failure, Json, PassingFailure, describe, log, may_pass
from odps_table import Table

MOST_BLOCKS = 20_000
SECONDS_TO_CLOSE = 300


class Upload:
    """One attempt's session. It holds at most one block in memory."""

    def __init__(self, table: Table, partition: Partition, overwrites: bool, size: int) -> None:
        self.table, self.overwrites, self.block_bytes = table, overwrites, size
        self.session = table.tunnel.create_upload_session(
            table.model, partition_spec=spell(partition) or None, overwrite=overwrites
        )
        table.check_columns(self.session)
        self.held: list[Any] = []
        self.held_bytes = self.blocks = 0

    def add(self, batch: Any) -> None:
        if batch.num_rows:
            self.held.append(batch)
            self.held_bytes += batch.get_total_buffer_size()
        if self.held_bytes >= self.block_bytes:
            self._send_block()

    def finish(self) -> Json | None:
        """The receipt, if there is anything to commit."""
        if self.held:
            self._send_block()
        receipt = {"session": self.session.id, "blocks": self.blocks, "overwrites": self.overwrites}
        return receipt if self.blocks else None

    def _send_block(self) -> None:
        if self.blocks == MOST_BLOCKS:
            raise Failure(f"a task has over {MOST_BLOCKS} blocks; raise `blockSizeInMB`")
        for attempt in range(1, self.table.attempts + 1):
            try:
                # A block that is sent again replaces the earlier one of its number.
                block = self.session.open_arrow_writer(self.blocks, self.table.is_compressed)
                for batch in self.held:
                    block.write(batch)
                block.close()
                break
            except (TimeoutError, *SERVICE_ERRORS) as error:
                if attempt == self.table.attempts or not may_pass(error):
                    raise
                time.sleep(min(2 ** (attempt - 1), 16))
        self.held, self.held_bytes, self.blocks = [], 0, self.blocks + 1


def publish(table: Table, partition: Partition, receipts: list[Json], truncates: bool) -> None:
    receipts = sorted(receipts, key=lambda receipt: not receipt["overwrites"])
    # All are checked first, so that the old rows do not go for new ones that cannot come.
    sessions = [_settled(table, partition, receipt) for receipt in receipts]
    pending = [pair for pair in zip(receipts, sessions, strict=True) if not _is_closed(pair[1])]
    overwrites = any(receipt["overwrites"] for receipt in receipts)
    if truncates and not overwrites and len(pending) == len(receipts):
        table.client.execute_sql(f"TRUNCATE TABLE {table.sql_name}{clause(partition)}")
    for receipt, session in pending:
        try:
            session.commit(list(range(receipt["blocks"])))
        except (ValueError, *SERVICE_ERRORS) as error:
            # It may have landed, with only the reply lost.
            if not _is_closed(_settled(table, partition, receipt)):
                raise
            log(f"the session {session.id} is committed, in spite of {type(error).__name__}")
        else:
            if not (_is_closed(session) or _is_closed(_settled(table, partition, receipt))):
                raise PassingFailure(f"the session {session.id} is still open; commit it again")


def can_be_given_up(
    table: Table, partition: Partition, receipts: list[Json], truncates: bool
) -> bool:
    """Whether the commit can never be finished, and a new run would double no row."""
    is_open: list[bool | None] = []
    for receipt in receipts:
        try:
            is_open.append(not _is_closed(_settled(table, partition, receipt)))
        except LostSession:
            is_open.append(None)
    # Sessions are committed in order, and one that has expired may have been committed before.
    return None in is_open and (truncates or is_open[0] is True)


def _is_closed(session: Any) -> bool:
    return bool(session.status.value == "CLOSED")


def _settled(table: Table, partition: Partition, receipt: Json) -> Any:
    """The receipt's session, either committed or whole and ready for that."""
    deadline = time.monotonic() + SECONDS_TO_CLOSE
    while (session := _reload(table, partition, receipt)) is None:
        if time.monotonic() > deadline:
            raise PassingFailure(f"the session {receipt['session']} is still closing; try later")
        time.sleep(1)
    if _is_closed(session):
        return session
    if session.status.value != "NORMAL":
        raise _lost(receipt, f"is {session.status.value}")
    if sorted(map(int, session.blocks or [])) != list(range(receipt["blocks"])):
        raise _lost(receipt, "does not have the blocks that were sent")
    return session


def _reload(table: Table, partition: Partition, receipt: Json) -> Any:
    """None while a commit is under way."""
    try:
        session = table.tunnel.create_upload_session(
            table.model, partition_spec=spell(partition) or None, upload_id=receipt["session"]
        )
    except SERVICE_ERRORS as error:
        if may_pass(error) or getattr(error, "status_code", None) in (None, 401, 403):
            raise
        raise _lost(receipt, f"cannot be opened ({describe(Failure(error))})") from error
    except ValueError as error:
        # The service has this status, and PyODPS does not.
        if "COMMITTING" not in str(error):
            raise
        return None
    return None if session.status.value == "CLOSING" else session


class LostSession(Failure):
    """A session that can no longer be committed."""


def _lost(receipt: Json, state: str) -> LostSession:
    return LostSession(
        f"the upload session {receipt['session']} {state}, so the commit cannot be finished; "
        "a session lasts 24 hours. Run the job again"
    )
