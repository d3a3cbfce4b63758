"""A value arrives exactly, or its row is dirty."""

from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

import pyarrow as pa

from .harness import ID, Case, ids

MS, NS = pa.timestamp("ms"), pa.timestamp("ns")
PRICE = pa.decimal128(5, 2)
AWKWARD: list[tuple[str, Any, list[Any]]] = [
    ("tinyint", pa.int8(), [-128, 127]),
    ("smallint", pa.int16(), [-32768, 32767]),
    ("int", pa.int32(), [-(2**31), 2**31 - 1]),
    ("bigint", pa.int64(), [1 - 2**63, 2**63 - 1]),
    ("float", pa.float32(), [1.1, float("-inf")]),
    ("double", pa.float64(), [5e-324, 1.7976931348623157e308]),
    ("boolean", pa.bool_(), [True, False]),
    ("string", pa.string(), ["", "雪\0\n'\\N😀"]),
    ("varchar(2)", pa.string(), ["雪😀", " "]),
    ("char(2)", pa.string(), ["ab", "雪雪"]),
    ("json", pa.string(), ['{"a": [1e400]}', "null"]),
    ("binary", pa.binary(), [b"", b"\xff\0"]),
    ("decimal(38,18)", pa.decimal128(38, 18), [Decimal(f"{'9' * 20}.{'9' * 18}"), Decimal(0)]),
    ("decimal(38,0)", pa.decimal128(38, 0), [1 - 10**38, 7]),
    ("decimal(5,2)", PRICE, [Decimal("-999.99"), Decimal("0.01")]),
    ("date", pa.date32(), [date(1, 1, 1), date(9999, 12, 31)]),
    ("datetime", MS, [-62_135_596_799_999, 253_402_300_799_999]),
    ("timestamp", NS, [-1, 1_700_000_000_123_456_789]),
    ("timestamp_ntz", NS, [1, 671_594_400_000_000_001]),
    ("array<datetime>", pa.list_(MS), [[], [None, -1]]),
    ("array<array<decimal(5,0)>>", pa.list_(pa.list_(pa.decimal128(5, 0))), [[None], [[7], []]]),
    ("map<string,decimal(5,2)>", pa.map_(pa.string(), PRICE), [[], [("a", None), ("", 1)]]),
    (
        "struct<at:timestamp,tags:array<string>>",
        pa.struct([("at", NS), ("tags", pa.list_(pa.string()))]),
        [{"at": 1, "tags": ["a"]}, {"at": None, "tags": None}],
    ),
]


def utc(text: str) -> int:
    return round(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp() * 1000)


class Values(Case):
    def test_awkward_values_of_every_type_survive_a_copy(self) -> None:
        columns = [(f"c{index}", name, arrow) for index, (name, arrow, _) in enumerate(AWKWARD)]
        source, target = self.table("source", *columns), self.table("target", *columns)
        source.fill("", **{f"c{i}": [a, None, b] for i, (_, _, (a, b)) in enumerate(AWKWARD)})
        self.copy(self.reader("source", isCompress="true"), self.writer("target", isCompress=True))
        self.assertEqual(target.rows[""], source.rows[""])
        self.assertEqual(self.double.requests["upload"][0].headers["content-encoding"], "deflate")
        # A mistake that the reader and the writer share would cancel out in the copy.
        read = self.read(self.reader("source", column=["c13", "c16", "c20"]))
        self.assertEqual(read["c13"].to_pylist(), [1 - 10**38, None, 7])
        self.assertEqual(read["c16"][2].as_py(), datetime(9999, 12, 31, 23, 59, 59, 999000, UTC))
        self.assertEqual(read["c20"][2].as_py(), [[7], []])

    def test_a_value_that_does_not_fit_costs_only_its_row(self) -> None:
        cells: list[tuple[str, Any, Any, Any, Any, str]] = [
            ("varchar(2)", pa.string(), None, "雪雪", "abc", "too long"),
            ("string", pa.string(), None, "a" * 1000, "雪" * 334, "1000 bytes"),
            ("tinyint", pa.int8(), None, 127, 128, "128"),
            ("bigint", pa.int64(), None, 0, -(2**63), "BIGINT"),
            ("json", pa.string(), None, "[]", "NaN", "not JSON"),
            ("date", pa.date32(), pa.date32(), 0, 3_000_000, "9999"),
            ("timestamp", NS, pa.timestamp("us"), 0, 10**16, "2262"),
            ("array<tinyint>", pa.list_(pa.int8()), None, [1, 2], [1, 300], "does not fit"),
            (
                "map<tinyint,string>",
                pa.map_(pa.int8(), pa.string()),
                pa.map_(pa.int64(), pa.string()),
                [(1, "a")],
                [(300, "b")],
                "does not fit",
            ),
            (
                "struct<a:char(1)>",
                pa.struct([("a", pa.string())]),
                None,
                {"a": "b"},
                {"a": "bc"},
                "too long",
            ),
            ("int", pa.int32(), None, 1, None, "NOT NULL"),
        ]
        columns = [(f"c{index}", cell[0], cell[1]) for index, cell in enumerate(cells)]
        target = self.table("target", ID, *columns, not_null=(columns[-1][0],))
        rows = range(len(cells) + 2)
        source: dict[str, Any] = {"id": list(rows)}
        for index, (_, _, arrow, good, bad, _) in enumerate(cells):
            values = [bad if row == index + 1 else good for row in rows]
            source[f"c{index}"] = pa.array(values, arrow)
        self.copy(self.from_parquet(source), self.writer("target"), dirty=len(cells))
        self.assertEqual(ids(target.rows[""]), [rows[0], rows[-1]])
        self.assertEqual(target.rows[""]["c8"].to_pylist(), [[(1, "a")]] * 2)
        self.assert_rejects({index + 2: cell[-1] for index, cell in enumerate(cells)})

    def test_wall_clocks_become_instants_in_the_zone_of_the_job(self) -> None:
        target = self.table("target", ("at", "datetime", MS), ("epoch", "datetime", MS))
        clocks = {
            "2024-01-01 00:00:00.0005": "2024-01-01 05:00:00.001",
            "1969-12-31 18:59:59.9984": "1969-12-31 23:59:59.998",
            "2024-11-03 01:30:00": "2024-11-03 06:30:00",
            "2024-11-03T01:30:00-04:00": "2024-11-03 05:30:00",
            "2050-07-01 00:00:00": "2050-07-01 04:00:00",
        }
        first_of_two = utc("2024-11-03 05:30:00")
        source = {"at": [*clocks, "2024-03-10 02:30:00"], "epoch": [first_of_two] * 6}
        common = {"column": {"timeZone": "America/New_York"}}
        self.copy(self.from_parquet(source), self.writer("target"), dirty=1, common=common)
        at, epoch = (column.cast("int64").to_pylist() for column in target.rows[""].columns)
        self.assertEqual((at, epoch), (list(map(utc, clocks.values())), [first_of_two] * 5))
        self.assert_rejects({6: "2024-03-10 02:30:00"})

    def test_an_instant_becomes_a_wall_clock_at_a_fixed_offset(self) -> None:
        target = self.table("target", ("at", "timestamp_ntz", NS))
        source = self.from_parquet({"at": pa.array([1], pa.timestamp("ns", "UTC"))})
        self.copy(source, self.writer("target"), common={"column": {"timeZone": "GMT-03:30"}})
        self.assertEqual(target.rows[""]["at"][0].value, 1 - 12_600 * 10**9)

    def test_json_text_fills_nested_columns_and_unlisted_columns_are_null(self) -> None:
        item = pa.struct([("price", PRICE), ("sizes", pa.map_(pa.int32(), pa.bool_()))])
        items = "array<struct<price:decimal(5,2),sizes:map<int,boolean>>>"
        columns = [("note", "string", pa.string()), ("items", items, pa.list_(item))]
        target = self.table("target", ID, ("old", "decimal", pa.decimal256(54, 18)), *columns)
        texts = ['[{"price": 1.10, "sizes": {"7": true}}]', "", '[{"price": 1.001}]', '[{"x": 1}]']
        texts.append('[{"price": 1, "price": 2}]')
        source = self.from_parquet({"items": texts, "note": ["", " ", "", "", ""]})
        writer = self.writer("target", column=["ITEMS", "note"], emptyAsNull="true")
        self.copy(source, writer, dirty=3)
        parsed = [{"price": Decimal("1.10"), "sizes": [(7, True)]}]
        expected = {"id": [None] * 2, "old": [None] * 2, "note": [None, " "]}
        self.assertEqual(target.rows[""].to_pydict(), expected | {"items": [parsed, None]})
        self.assert_rejects(dict.fromkeys([3, 4, 5], "not JSON that fits"))

    def test_a_string_that_is_not_utf_8_is_dirty(self) -> None:
        texts = pa.list_(pa.binary())
        source = self.table("t", ID, ("a", "string", pa.binary()), ("b", "array<string>", texts))
        source.fill(id=[1, 2, 3, 4], a=[b"a", b"\xff", b"", b"d"], b=[[], [], [b"\xfe"], [b"x"]])
        read = self.read(self.reader("t"), dirty=2)
        self.assertEqual(read.to_pydict(), {"id": [1, 4], "a": ["a", "d"], "b": [[], ["x"]]})
        self.assert_rejects({2: "`a` is not UTF-8", 3: "`b` is not UTF-8"})
