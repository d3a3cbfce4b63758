"""What the scripts of the Iceberg tests start with: three readers that share no code."""

import glob
import importlib
import os
import sys

import duckdb
import pyarrow as pa
from pyiceberg.catalog import load_catalog
from pyiceberg.table import StaticTable

sys.path.append(os.environ["TEST_CHDB_PACKAGES"])
chdb = importlib.import_module("chdb")

duck = duckdb.connect(config={"autoinstall_known_extensions": False})
for name in ("avro", "iceberg"):
    package = importlib.import_module(f"duckdb_extension_{name}").__path__[0]
    duck.load_extension(glob.glob(f"{package}/**/*.duckdb_extension", recursive=True)[0])
duck.execute("SET TimeZone = 'UTC'")


def catalog():
    """pyiceberg's own, whose tables lie in the folder `theirs`."""
    folder = os.path.abspath("theirs")
    os.makedirs(folder, exist_ok=True)
    found = load_catalog("own", uri="sqlite:///catalog.db", warehouse=f"file://{folder}")
    found.create_namespace_if_not_exists("shop")
    return found


def table(folder):
    with open(f"{folder}/metadata/version-hint.text") as hint:
        return StaticTable.from_metadata(f"{folder}/metadata/v{hint.read()}.metadata.json")


def texts(rows):
    query = duck.from_arrow(rows).select("coalesce(COLUMNS(*)::VARCHAR, 'NULL')")
    return sorted("|".join(row) for row in query.fetchall())


def agreed(folder, columns, condition):
    """Prints all rows, how many fit the condition, and the count. The readers must agree."""
    folder, names = os.path.abspath(folder), columns.split(", ")

    def by_pyiceberg(row_filter):
        return table(folder).scan(row_filter, tuple(names)).to_arrow().select(names)

    def by_duckdb(what, rest):
        return duck.sql(f"SELECT {what} FROM iceberg_scan('{folder}') {rest}").to_arrow_table()

    def by_chdb(what, rest):
        reply = chdb.query(f"SELECT {what} FROM icebergLocal('{folder}') {rest}", "Arrow").bytes()
        return pa.ipc.open_file(reply).read_all()

    first = (texts(by_pyiceberg("true")), texts(by_pyiceberg(condition)))
    count = [str(table(folder).scan().count())]
    for read in (by_duckdb, by_chdb):
        other = (texts(read(columns, "")), texts(read(columns, f"WHERE {condition}")))
        assert other == first, (read.__name__, other, first)
        assert texts(read("count(*)", "")) == count, read.__name__
    print(*first[0], f"{len(first[1])} of {count[0]}", sep="\n")
