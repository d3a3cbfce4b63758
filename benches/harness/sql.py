"""SQL text that the preparation, the contenders and the checks share."""

from collections.abc import Sequence
from pathlib import Path

from .base import COLUMNS, MAX_QUANTITY, PREFIX_LENGTH, Column, quoted

TOTALS = "count(*), sum(CAST(l_extendedprice AS DECIMAL(15,2)))"
# For the transform workload, so that skipping substr or md5 cannot pass.
DIGEST = "sum(md5_number_lower(l_shipinstruct || l_comment))"


def duckdb_csv(
    files: Sequence[Path], header: bool = True, columns: Sequence[Column] = COLUMNS
) -> str:
    paths = ", ".join(map(quoted, files))
    types = ", ".join(f"{column.name}: '{column.sql}'" for column in columns)
    return (
        f"read_csv([{paths}], columns={{{types}}}, header={header}, auto_detect=false,"
        " delim=',', quote='\"', escape='\"')"
    )


def duckdb_json_lines(file: Path) -> str:
    types = ", ".join(f"{column.name}: '{column.sql}'" for column in COLUMNS)
    return f"read_json({quoted(file)}, columns={{{types}}}, format='newline_delimited')"


def duckdb_parquet(files: Sequence[Path]) -> str:
    return f"read_parquet([{', '.join(map(quoted, files))}])"


def transform(source: str, md5: str = "md5(l_comment)") -> str:
    return (
        f"SELECT * REPLACE (substr(l_shipinstruct, 1, {PREFIX_LENGTH}) AS l_shipinstruct,"
        f" {md5} AS l_comment) FROM {source} WHERE l_quantity <= {MAX_QUANTITY}"
    )


def load_data(csv: Path, table: str) -> str:
    return (
        f"LOAD DATA LOCAL INFILE {quoted(csv)} INTO TABLE {table}"
        " FIELDS TERMINATED BY ',' OPTIONALLY ENCLOSED BY '\"' IGNORE 1 LINES"
    )
