"""Made-up tables that are unlike lineitem, as SQL over a row number `i`.

Every value comes from a hash of its row and column, so one scale always gives the same rows.
"""

from dataclasses import dataclass
from itertools import cycle

from .base import Column, Dataset, quoted

_CITIES = "北京 上海 广州 深圳 杭州 成都 武汉 西安 南京 重庆 天津 苏州 乌鲁木齐 呼和浩特"
_WORDS = "订单 客户 已经 发货 退款 包装 破损 请 尽快 联系 地址 仓库 快递 发票 周末 不在家 fragile"
_ASIDES = ('"加急"', "备注\n", "a, b", '5" disk')


def _pick(choices: list[str], number: str) -> str:
    return f"[{', '.join(map(quoted, choices))}][1 + ({number} % {len(choices)})::INT]"


def _sentence(number: str) -> str:
    word = _pick([*_WORDS.split(), *_ASIDES], f"hash({number}, k)")
    words = f"list_transform(range(2 + ({number} % 9)::INT), lambda k: {word})"
    return f"array_to_string({words}, '') || '。'"


_MOMENT = "TIMESTAMP '2020-01-01' + to_microseconds(({h} % 200000000000000)::BIGINT)"
_SECOND = "TIMESTAMP '2020-01-01' + to_seconds(({h} % 200000000)::BIGINT)"
# A type, and its values as SQL over the hash `{h}`.
_MIX = (
    ("DOUBLE", "{h} / 1.8e15 - 5000"),
    ("TIMESTAMP", _MOMENT),
    ("VARCHAR", _pick(_CITIES.split(), "{h}")),
    ("BIGINT", "{h} % 1000000000000"),
    ("DOUBLE", "({h} % 1000000) / 100"),
    ("VARCHAR", _sentence("{h}")),
    ("DECIMAL(15,2)", "({h} % 10000000) / 100"),
    ("TIMESTAMP", _SECOND),
    ("INT", "{h} % 1000"),
    ("DATE", "DATE '2020-01-01' + ({h} % 2500)::INT"),
    ("VARCHAR", "'SKU-' || upper(to_hex({h} % 4294967296))"),
    ("BOOLEAN", "{h} % 2 = 0"),
)
_NUMBERS = (
    ("INT", "{h} % 1000"),
    ("DECIMAL(15,2)", "({h} % 100000) / 100"),
    ("BIGINT", "{h} % 100000000"),
    ("VARCHAR", _pick(["new", "paid", "sent", "returned"], "{h}")),
)

# From 1 to about 1,000 items: values of 100 bytes to 100 kB, most of them small.
_SIZE = "(2 ** (hash(i, 'size') % 1000 / 100))::INT"
_ITEM = (
    "{'sku': upper(to_hex(hash(i, k) % 4294967296)), 'price': hash(k, i) % 100000 / 100,"
    f" 'city': {_pick(_CITIES.split(), 'hash(i, k)')}, 'tags': ['gift', 'x' || k % 7]}}"
)
_JSON = f"to_json({{'id': i, 'items': list_transform(range({_SIZE}), lambda k: {_ITEM})}})"
_DIGESTS = f"list_transform(range(4 * {_SIZE}), lambda k: md5(i || '-' || k))"


@dataclass(frozen=True)
class MadeUp:
    name: str
    rows_at_scale_1: int
    values: dict[Column, str]

    @property
    def columns(self) -> list[Column]:
        return list(self.values)

    @property
    def totals(self) -> str:
        """Changes with any value of any row."""
        return f"count(*), sum(hash({', '.join(column.name for column in self.values)}))"

    def query(self, data: Dataset) -> str:
        values = (f"({value})::{sql} AS {name}" for (name, sql), value in self.values.items())
        rows = max(1, round(self.rows_at_scale_1 * data.scale))
        return f"SELECT {', '.join(values)} FROM range({rows}) AS numbers (i)"


def _columns(count: int, mix: tuple[tuple[str, str], ...], nulls: int) -> dict[Column, str]:
    """A key, then columns that go round `mix`, with `nulls` per cent of their values null."""
    values = {Column("id", "BIGINT"): "i"}
    for number, (sql, value) in zip(range(1, count), cycle(mix)):
        present = f"hash(md5_number_lower('{number}'), i) % 100 >= {nulls}"
        value = value.replace("{h}", f"hash(i * {count} + {number})")
        values[Column(f"c{number}", sql)] = f"CASE WHEN {present} THEN {value} END"
    return values


_KEY = {Column("id", "BIGINT"): "i", Column("saved", "TIMESTAMP"): _MOMENT.format(h="hash(i)")}

WIDE = MadeUp("wide", 1_000_000, _columns(60, _MIX, nulls=20))
THOUSAND = MadeUp("thousand", 100_000, _columns(1000, _NUMBERS, nulls=0))
DOCUMENTS = MadeUp("documents", 40_000, _KEY | {Column("body", "VARCHAR"): _JSON})
ATTACHMENTS = MadeUp(
    "attachments",
    40_000,
    DOCUMENTS.values | {Column("content", "BLOB"): f"unhex(array_to_string({_DIGESTS}, ''))"},
)
