"""DataX's spellings of partitions, and the patterns that select them."""

import re
import sqlite3
from contextlib import closing

from odps_step import Failure, log
from odps_table import Table

# The value at each level, in the table's order. It is empty for a table without partitions.
Partition = dict[str, str]

QUERY = "/*query*/"
WILDCARDS = {"*": ".*", ".*": ".*", "?": ".", ".": r"\.", "$": r"\$"}
# The tunnel's `a=1,b=2` has no escapes, and PyODPS puts SQL into XML as it is.
UNSPEAKABLE = re.compile(r"""[,='"\\;<>&\x00-\x1f]""")


def spell(partition: Partition) -> str:
    return ",".join(f"{name}={value}" for name, value in partition.items())


def clause(partition: Partition) -> str:
    """For SQL. `named` has refused every character that could end a literal."""
    values = ", ".join(f"`{name}`='{value}'" for name, value in partition.items())
    return f" PARTITION ({values})" if partition else ""


def named(table: Table, text: str) -> Partition:
    """The one partition that a writer fills."""
    levels = _levels(table, is_given=bool(text))
    pairs = [pair.partition("=") for pair in _plain(text).split(",")] if text else []
    values = {name: value for name, _, value in pairs}
    if len(pairs) != len(levels) or not all(values.get(level) for level in levels):
        raise _incomplete(text, levels)
    if re.search("[*?]", text):
        raise Failure(f"the partition `{text}` has a wildcard; a writer fills one partition")
    return _speakable({level: values[level] for level in levels})


def matching(table: Table, patterns: list[str]) -> list[Partition]:
    """Each partition once, however many patterns it matches."""
    levels = _levels(table, is_given=bool(patterns))
    if not levels:
        return [{}]
    present = [
        {name.lower(): value for name, value in each.partition_spec.items()}
        for each in table.model.iterate_partitions()
    ]
    chosen: dict[int, Partition] = {}
    for pattern in patterns:
        found = (_query if QUERY in pattern else _match)(pattern, levels, present)
        if not found:
            log(f"none of the table's {len(present)} partitions matches `{pattern}`")
        chosen.update((index, _speakable(present[index])) for index in found)
    return list(chosen.values())


def _match(pattern: str, levels: list[str], present: list[Partition]) -> list[int]:
    plain = _plain(pattern)
    if plain.count(",") + 1 != len(levels):
        raise _incomplete(pattern, levels)
    # DataX takes the rest for a regular expression, and jobs rely on that.
    source = re.sub(r"\\.|\.\*|[*?.$]", lambda it: WILDCARDS.get(it[0], it[0]), plain)
    try:
        expression = re.compile(source)
    except re.error as error:
        raise Failure(f"the partition `{pattern}` is no pattern: {error.msg}; mend it") from error
    spellings = enumerate(_plain(spell(partition)) for partition in present)
    return [index for index, it in spellings if it == plain or expression.fullmatch(it)]


def _query(condition: str, levels: list[str], present: list[Partition]) -> list[int]:
    """As in DataX, SQLite judges it, and compares what looks like a number as one."""
    with closing(sqlite3.connect(":memory:")) as database:
        columns = "".join(f", `{level}` NUMERIC" for level in levels)
        database.execute(f"CREATE TABLE partitions (`#`{columns})")
        rows = ([index, *partition.values()] for index, partition in enumerate(present))
        database.executemany(f"INSERT INTO partitions VALUES (?{', ?' * len(levels)})", rows)
        try:
            found = database.execute(f"SELECT `#` FROM partitions WHERE {condition}")
            return [index for (index,) in found]
        except sqlite3.Error as error:
            raise Failure(f"the partition `{condition}`: {error}; write it for SQLite") from error


def _plain(text: str) -> str:
    text = re.sub(r" *([=,/]) *", r"\1", text).replace("/", ",").replace("'", "")
    return re.sub(r"\w+=", lambda name: name[0].lower(), text)


def _levels(table: Table, is_given: bool) -> list[str]:
    levels = [column.name.lower() for column in table.partition_columns]
    if levels and not is_given:
        raise Failure(f"the table is partitioned by {', '.join(levels)}; give `partition`")
    if is_given and not levels:
        raise Failure("the table has no partitions; remove `partition`")
    return levels


def _incomplete(text: str, levels: list[str]) -> Failure:
    form = spell(dict.fromkeys(levels, "VALUE"))
    return Failure(f"the partition `{text}` does not give each level once; write `{form}`")


def _speakable(partition: Partition) -> Partition:
    for value in partition.values():
        if UNSPEAKABLE.search(value) or value != value.strip():
            raise Failure(
                f"the partition value {value!r} cannot be sent safely; "
                "keep to letters, digits, inner spaces and `_-:.#$@!`"
            )
    return partition
