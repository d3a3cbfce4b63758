"""Change capture into PostgreSQL: a backlog to drain, and a steady load to follow."""

import random
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

from .base import ENV, call
from .bench import PRODUCT, SUBSCRIPTION, Bench, Command
from .outputs import Output, compare
from .servers import HOST, LOGGED, MARIADB, PASSWORD, POSTGRES, USER, Server
from .venvs import APITAP

TARGET = "mirror"
COLUMNS = (
    "id BIGINT PRIMARY KEY, customer INT NOT NULL, status VARCHAR(12) NOT NULL,"
    " total DECIMAL(12,2) NOT NULL, note VARCHAR(60), updated_at {moment} NOT NULL"
)
TOTALS = "SELECT count(*), sum(id), sum(total), sum(length(status)) FROM orders"
LAG = (
    "SELECT extract(epoch FROM clock_timestamp() - updated_at) FROM orders ORDER BY id DESC LIMIT 1"
)
INSERTS, UPDATES, DELETES = 40, 40, 20
CHANGES_IN_TRANSACTION = INSERTS + UPDATES + DELETES
CHANGES_A_SECOND, FOLLOWED_SECONDS = 5000, 20


def _transactions(rows: int) -> Iterator[str]:
    """Each updates and deletes rows from all over the table, and adds some at its end."""
    chance, live, last = random.Random(23), list(range(1, rows + 1)), rows
    while True:
        chosen = []
        for _ in range(UPDATES + DELETES):
            at = chance.randrange(len(live))
            live[at], live[-1] = live[-1], live[at]
            chosen.append(live.pop())
        new = range(last + 1, (last := last + INSERTS) + 1)
        live += [*chosen[:UPDATES], *new]
        values = (f"({n},{n % 9973},'new',{n % 997}.25,'note of order {n}',now())" for n in new)
        yield (
            "BEGIN; UPDATE orders SET status = 'shipped', total = total + 1, updated_at = now()"
            f" WHERE id IN {tuple(chosen[:UPDATES])};"
            f" DELETE FROM orders WHERE id IN {tuple(chosen[UPDATES:])};"
            f" INSERT INTO orders VALUES {','.join(values)}; COMMIT;\n"
        )


def _write(source: Server, transactions: Iterator[str]) -> None:
    client = source.client(LOGGED, None)
    with subprocess.Popen(client, stdin=subprocess.PIPE, text=True, bufsize=1, env=ENV) as process:
        assert process.stdin
        process.stdin.writelines(transactions)


@dataclass
class Mirror(Output):
    """Before each run, the contender makes its first copy of a new source."""

    source: Server
    rows: int
    first_load: Callable[[], object]

    def clear(self) -> None:
        if POSTGRES.admin("SELECT 1 FROM pg_subscription"):
            for change in ("DISABLE", "SET (slot_name = NONE)"):
                POSTGRES.admin(f"ALTER SUBSCRIPTION orders {change}", TARGET)
            POSTGRES.admin("DROP SUBSCRIPTION orders", TARGET)
        while POSTGRES.admin("SELECT 1 FROM pg_replication_slots WHERE active"):
            time.sleep(0.1)
        POSTGRES.admin("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots")

    def prepare(self) -> None:
        POSTGRES.recreate(TARGET)
        self.source.recreate(LOGGED)
        if self.source is POSTGRES:
            moment, numbers = "TIMESTAMP", f"generate_series(1, {self.rows}) AS seq"
        else:
            moment, numbers = "DATETIME(6)", f"seq_1_to_{self.rows}"
            MARIADB.admin("RESET MASTER")
        self.source.query(
            LOGGED,
            f"CREATE TABLE orders ({COLUMNS.format(moment=moment)}); INSERT INTO orders"
            " SELECT seq, seq % 9973, 'new', seq % 997, concat('note of order ', seq), now()"
            f" FROM {numbers}",
        )
        self.first_load()
        for database in (TARGET, LOGGED) if self.source is POSTGRES else (TARGET,):
            POSTGRES.admin("VACUUM ANALYZE orders", database)

    def check(self, log: str) -> None:
        compare(POSTGRES.query(TARGET, TOTALS), self.source.query(LOGGED, TOTALS))


@dataclass
class Backlog(Mirror):
    """Twice as many changes as rows wait in the log."""

    def prepare(self) -> None:
        super().prepare()
        count = 2 * self.rows // CHANGES_IN_TRANSACTION
        _write(self.source, islice(_transactions(self.rows), count))
        POSTGRES.admin("CHECKPOINT")


@dataclass
class SteadyLoad(Mirror):
    """The lag is the age of the newest row that a reader of the target sees."""

    lags: list[float] = field(default_factory=list)
    load: threading.Thread | None = None

    def prepare(self) -> None:
        super().prepare()
        self.load = threading.Thread(target=self._write_and_watch)
        self.load.start()

    def _paced(self) -> Iterator[str]:
        start, interval = time.monotonic(), CHANGES_IN_TRANSACTION / CHANGES_A_SECOND
        for number, transaction in enumerate(_transactions(self.rows)):
            if number * interval >= FOLLOWED_SECONDS:
                return
            time.sleep(max(0.0, start + number * interval - time.monotonic()))
            yield transaction.replace("now()", "now(6)") if self.source is MARIADB else transaction

    def _write_and_watch(self) -> None:
        writer = threading.Thread(target=_write, args=(self.source, self._paced()))
        writer.start()
        # Until then, the newest row may be one of the first load.
        time.sleep(2)
        while writer.is_alive():
            self.lags.append(float(POSTGRES.query(TARGET, f"SET timezone = 'UTC'; {LAG}")))
            time.sleep(0.1)

    def check(self, log: str) -> None:
        assert self.load
        self.load.join()
        super().check(log)

    def remark(self) -> str:
        lags = sorted(self.lags)
        return f"lag: median {lags[len(lags) // 2]:.2f} s, highest {lags[-1]:.2f} s"


def _start(bench: Bench, source: Server) -> tuple[int, Command]:
    """The number of rows in the first load, and the product's command."""
    POSTGRES.start()
    POSTGRES.admin(f"ALTER ROLE {USER} REPLICATION")
    source.start()
    url = source.url(LOGGED)
    if source is MARIADB:
        MARIADB.admin(f"GRANT REPLICATION CLIENT, REPLICATION SLAVE ON *.* TO {USER}@'{HOST}'")
        url += "?useSSL=false"
    command = [*bench.product, "copy", url, POSTGRES.url(TARGET), "--changes", "--tables=orders"]
    return round(500_000 * bench.data.scale), command


def _subscribe() -> None:
    """Within one server, the slot has to be made first."""
    POSTGRES.admin("CREATE PUBLICATION orders FOR TABLE orders", LOGGED)
    POSTGRES.admin("SELECT pg_create_logical_replication_slot('orders', 'pgoutput')", LOGGED)
    POSTGRES.query(TARGET, f"CREATE TABLE orders ({COLUMNS.format(moment='TIMESTAMP')})")
    rows = subprocess.check_output(POSTGRES.client(LOGGED, "COPY orders TO STDOUT"))
    subprocess.run(POSTGRES.client(TARGET, "COPY orders FROM STDIN"), input=rows, check=True)
    login = f"host={HOST} port={POSTGRES.port} user={USER} password={PASSWORD} dbname={LOGGED}"
    options = "enabled = false, create_slot = false, copy_data = false, binary = true"
    POSTGRES.admin(
        f"CREATE SUBSCRIPTION orders CONNECTION '{login}' PUBLICATION orders WITH ({options})",
        TARGET,
    )


def _drain(bench: Bench, source: Server) -> int:
    rows, product = _start(bench, source)
    table = "public.orders" if source is POSTGRES else "orders"
    apitap = APITAP.driver(
        "apitap_changes", source=source.url(LOGGED), target=POSTGRES.url(TARGET), table=table
    )
    for name, command in (("apitap", apitap), (PRODUCT, product)):
        bench.add(name, Backlog(source, rows, partial(call, *command)), command)
    return rows


def pg_changes(bench: Bench) -> None:
    rows = _drain(bench, POSTGRES)
    last = rows + 2 * rows // CHANGES_IN_TRANSACTION * INSERTS
    wait = (
        f"DO $$ BEGIN WHILE NOT EXISTS (SELECT FROM orders WHERE id = {last}) LOOP"
        " PERFORM pg_sleep(0.02); COMMIT; END LOOP; END $$"
    )
    command = [*POSTGRES.admin_client(TARGET), "-cALTER SUBSCRIPTION orders ENABLE", f"-c{wait}"]
    bench.add(SUBSCRIPTION, Backlog(POSTGRES, rows, _subscribe), command)


def mysql_changes(bench: Bench) -> None:
    _drain(bench, MARIADB)


def _follow(bench: Bench, source: Server) -> None:
    rows, product = _start(bench, source)
    until_stopped = ["sh", "-c", f'timeout {FOLLOWED_SECONDS + 4} "$@"; test $? = 124', "sh"]
    output = SteadyLoad(source, rows, partial(call, *product))
    bench.add(PRODUCT, output, [*until_stopped, *product, "--follow"])


def pg_follow(bench: Bench) -> None:
    _follow(bench, POSTGRES)


def mysql_follow(bench: Bench) -> None:
    _follow(bench, MARIADB)


WORKLOADS = (pg_changes, mysql_changes, pg_follow, mysql_follow)
