"""Whole databases from MariaDB into an empty one in PostgreSQL, with their keys and indexes."""

from collections.abc import Callable
from dataclasses import dataclass

from . import build, prepare, sql
from .base import COLUMNS_DDL, WORK, call
from .bench import PRODUCT, Bench
from .outputs import Output, compare
from .servers import MARIADB, POSTGRES

TARGET = "migrated"
SMALL_TABLES = 500

# Those at which contenders reach MariaDB and PostgreSQL, if not the servers' own.
Ports = tuple[int | None, int | None]

_MONEY = "DECIMAL(15,2)"
# Each table's columns, and then its primary key.
_TPCH = {
    "region": ("r_regionkey INT, r_name CHAR(25), r_comment VARCHAR(152)", "r_regionkey"),
    "nation": (
        "n_nationkey INT, n_name CHAR(25), n_regionkey INT, n_comment VARCHAR(152)",
        "n_nationkey",
    ),
    "supplier": (
        "s_suppkey BIGINT, s_name CHAR(25), s_address VARCHAR(40), s_nationkey INT,"
        f" s_phone CHAR(15), s_acctbal {_MONEY}, s_comment VARCHAR(101)",
        "s_suppkey",
    ),
    "customer": (
        "c_custkey BIGINT, c_name VARCHAR(25), c_address VARCHAR(40), c_nationkey INT,"
        f" c_phone CHAR(15), c_acctbal {_MONEY}, c_mktsegment CHAR(10), c_comment VARCHAR(117)",
        "c_custkey",
    ),
    "part": (
        "p_partkey BIGINT, p_name VARCHAR(55), p_mfgr CHAR(25), p_brand CHAR(10),"
        f" p_type VARCHAR(25), p_size INT, p_container CHAR(10), p_retailprice {_MONEY},"
        " p_comment VARCHAR(23)",
        "p_partkey",
    ),
    "partsupp": (
        f"ps_partkey BIGINT, ps_suppkey BIGINT, ps_availqty INT, ps_supplycost {_MONEY},"
        " ps_comment VARCHAR(199)",
        "ps_partkey, ps_suppkey",
    ),
    "orders": (
        f"o_orderkey BIGINT, o_custkey BIGINT, o_orderstatus CHAR(1), o_totalprice {_MONEY},"
        " o_orderdate DATE, o_orderpriority CHAR(15), o_clerk CHAR(15), o_shippriority INT,"
        " o_comment VARCHAR(79)",
        "o_orderkey",
    ),
    "lineitem": (COLUMNS_DDL, "l_orderkey, l_linenumber"),
}
# MariaDB gives each an index, unless the primary key starts with its columns.
_FOREIGN_KEYS = (
    ("nation", "n_regionkey", "region"),
    ("supplier", "s_nationkey", "nation"),
    ("customer", "c_nationkey", "nation"),
    ("partsupp", "ps_partkey", "part"),
    ("partsupp", "ps_suppkey", "supplier"),
    ("orders", "o_custkey", "customer"),
    ("lineitem", "l_orderkey", "orders"),
    ("lineitem", "l_partkey, l_suppkey", "partsupp"),
)
_KEYS_IN_MARIADB = (
    "SELECT (SELECT count(*) FROM information_schema.statistics"
    " WHERE table_schema = database() AND seq_in_index = 1),"
    " (SELECT count(*) FROM information_schema.referential_constraints"
    " WHERE constraint_schema = database())"
)
_KEYS_IN_POSTGRES = (
    "SELECT (SELECT count(*) FROM pg_indexes WHERE schemaname = 'public'),"
    " (SELECT count(*) FROM pg_constraint WHERE contype = 'f')"
)


@dataclass
class Database(Output):
    """It must give the source's answer to `totals`, and have as many indexes and foreign keys."""

    source: str
    totals: str

    def clear(self) -> None:
        POSTGRES.recreate(TARGET)
        POSTGRES.admin("CHECKPOINT")

    def check(self, log: str) -> None:
        for ours, theirs in ((self.totals, self.totals), (_KEYS_IN_POSTGRES, _KEYS_IN_MARIADB)):
            compare(POSTGRES.query(TARGET, ours), MARIADB.query(self.source, theirs))


def _migrate(
    bench: Bench, name: str, fill: Callable[[str], None], totals: str, ports: Ports
) -> None:
    source = f"{bench.data.database}_{name}"

    def load() -> str:
        MARIADB.recreate(source)
        fill(source)
        return ""

    MARIADB.start()
    POSTGRES.start()
    prepare.once(bench.data, f"mariadb-{name}", load)
    out = Database(source, totals)
    old, new = MARIADB.url(source, ports[0]), POSTGRES.url(TARGET, ports[1])
    script = f"""\
LOAD DATABASE FROM {old} INTO {new}
WITH workers = 4, concurrency = 2, prefetch rows = 10000
ALTER SCHEMA '{source}' RENAME TO 'public';
"""
    file = bench.save("pgloader.load", script)
    bench.add("pgloader", out, ["pgloader", "--root-dir", str(WORK / "pgloader"), file])
    bench.add(PRODUCT, out, [*bench.product, "copy", f"{old}?useSSL=false", new])


def migration(bench: Bench) -> None:
    def fill(database: str) -> None:
        folder = bench.data.folder / "all"
        call(build.release("tpch", "--example"), f"--scale={bench.data.scale:g}", f"--out={folder}")
        for table, (columns, key) in _TPCH.items():
            MARIADB.query(database, f"CREATE TABLE {table} ({columns}, PRIMARY KEY ({key}))")
            MARIADB.query(database, sql.load_data(folder / f"{table}.csv", table))
        for child, columns, parent in _FOREIGN_KEYS:
            key = f"FOREIGN KEY ({columns}) REFERENCES {parent} ({_TPCH[parent][1]})"
            MARIADB.query(database, f"SET foreign_key_checks = 0; ALTER TABLE {child} ADD {key}")
        MARIADB.query(database, f"ANALYZE TABLE {', '.join(_TPCH)}")

    counts = ", ".join(f"(SELECT count(*) FROM {table})" for table in _TPCH)
    _migrate(bench, "all", fill, f"SELECT {counts}, {sql.TOTALS} FROM lineitem", (None, None))


def small_tables(bench: Bench) -> None:
    migrate_small_tables(bench, "small", SMALL_TABLES, (None, None))


def migrate_small_tables(bench: Bench, name: str, count: int, ports: Ports) -> None:
    tables = [f"t{number}" for number in range(count)]

    def fill(database: str) -> None:
        for table in tables:
            MARIADB.query(
                database,
                f"CREATE TABLE {table} (id INT AUTO_INCREMENT PRIMARY KEY, name VARCHAR(20),"
                f" total {_MONEY}, KEY by_name (name))"
                " SELECT seq AS id, concat('name ', seq) AS name, seq / 4 AS total"
                " FROM seq_1_to_100",
            )

    rows = " UNION ALL ".join(f"SELECT total FROM {table}" for table in tables)
    _migrate(bench, name, fill, f"SELECT count(*), sum(total) FROM ({rows}) AS every", ports)


WORKLOADS = (migration, small_tables)
