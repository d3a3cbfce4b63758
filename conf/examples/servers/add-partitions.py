#!/usr/bin/env python3
"""Print the statement that tells Hive of the partitions that a job has written.

The handler `exec` gives it the job's report: add-partitions.py TABLE [CLIENT...]. A client, such as
`beeline -u URL -e`, gets the statement as its last argument.
"""

import json
import subprocess
import sys
from urllib.parse import unquote


def assignment(name: str, value: str) -> str:
    name, value = name.replace("`", "``"), value.replace("\\", "\\\\").replace("'", "\\'")
    return f"`{name}`='{value}'"


def clause(partition: str) -> str:
    pairs = (map(unquote, folder.split("=", 1)) for folder in partition.split("/"))
    values = [assignment(name, value) for name, value in pairs]
    return f"PARTITION ({', '.join(values)})"


def main() -> int:
    table, *client = sys.argv[1:]
    clauses = [clause(partition) for partition in json.load(sys.stdin)["partitions"]]
    if not clauses:
        return 0
    statement = f"ALTER TABLE {table} ADD IF NOT EXISTS {' '.join(clauses)}"
    print(statement, flush=True)
    return subprocess.call([*client, statement]) if client else 0


if __name__ == "__main__":
    sys.exit(main())
