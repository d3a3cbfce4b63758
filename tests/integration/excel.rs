//! `excelreader`, on workbooks that XlsxWriter and xlwt have made.

use serde_json::{Value, json};

use crate::support::{Job, Run, Sandbox, merged, plugin};

/// Defines `save`, which writes rows from a given cell on, and the `rows` that most tests use.
const WORKBOOKS: &str = r#"
import xlsxwriter, xlwt
def pattern(value):
    kinds = {datetime.datetime: "yyyy-mm-dd hh:mm:ss", datetime.date: "yyyy-mm-dd", datetime.time: "hh:mm"}
    return kinds.get(type(value), "General")
def save(name, rows, top=0, left=0, **options):
    cells = [(top + r, left + c, v) for r, row in enumerate(rows) for c, v in enumerate(row) if v is not None]
    if name.endswith(".xls"):
        book = xlwt.Workbook()
        sheet = book.add_sheet("Orders")
        for row, column, value in cells:
            sheet.write(row, column, value, xlwt.easyxf(num_format_str=pattern(value)))
        return book.save(name)
    with xlsxwriter.Workbook(name, options) as book:
        sheet = book.add_worksheet("Orders")
        for row, column, value in cells:
            sheet.write(row, column, value, book.add_format({"num_format": pattern(value)}))
        book.add_worksheet("Empty")
rows = [
    [" id ", "code", "price", "paid", "day", "at", "opens"],
    [1, "007", 19.9, True, datetime.date(2031, 1, 2), datetime.datetime(2031, 1, 2, 3, 4, 5), datetime.time(9, 30)],
    [],
    [2, 8, None, False, None, datetime.datetime(2031, 1, 3), None],
]
"#;

const ROWS: [&str; 2] = [
    "1|007|19.9|true|2031-01-02|2031-01-02 03:04:05|09:30:00",
    "2|8|NULL|false|NULL|2031-01-03 00:00:00|NULL",
];

fn reader(path: &str, more: Value) -> Value {
    plugin("excelreader", merged(json!({"path": path, "header": true}), more))
}

fn copy(sandbox: &Sandbox, name: &str) -> Run {
    let job = Job::new(reader(name, json!({})), plugin("streamwriter", json!({})));
    sandbox.run_job(&job.setting("errorLimit.record", 0))
}

/// Defines `edited`, which saves a workbook with the header `v`, and then a row for each line of XML.
const EDITED: &str = r#"
import re, zipfile
def edited(name, *lines, style="General", **options):
    with xlsxwriter.Workbook("plain.xlsx", options) as book:
        book.add_worksheet().write(0, 0, "v", book.add_format({"num_format": style}))
    more = "".join(f'<row r="{at}">{line}</row>' for at, line in enumerate(lines, 2))
    with zipfile.ZipFile("plain.xlsx") as old, zipfile.ZipFile(name, "w") as new:
        for part in old.namelist():
            text = old.read(part).decode().replace("</sheetData>", more + "</sheetData>")
            new.writestr(part, re.sub("<calcPr.*?>", "", text))
"#;

#[test]
#[ignore = "needs Python; run tests/run"]
fn cells_keep_their_columns_and_types_needs_python() {
    let sandbox = Sandbox::new();
    sandbox.python(&format!(
        "{WORKBOOKS}
save('a.xlsx', rows); save('a.xls', rows); save('mac.xlsx', rows, date_1904=True)
save('margin.xlsx', rows, 2, 1); save('inline.xlsx', rows, constant_memory=True)"
    ));
    for name in ["a.xlsx", "a.xls", "mac.xlsx", "margin.xlsx", "inline.xlsx"] {
        assert_eq!(sandbox.rows_of(reader(name, json!({}))), ROWS, "{name}");
    }
    sandbox.run(["copy", "a.xlsx", "out.parquet"]).success();
    let types = sandbox
        .duckdb("SELECT column_name || ':' || column_type FROM (DESCRIBE FROM 'out.parquet')");
    assert_eq!(
        types.join(" "),
        "id:BIGINT code:VARCHAR price:DOUBLE paid:BOOLEAN day:DATE at:TIMESTAMP opens:VARCHAR"
    );

    let column = json!([{"name": "PRICE", "type": "decimal(5,2)"}, {"index": 0}]);
    assert_eq!(sandbox.rows_of(reader("a.xls", json!({"column": column}))), ["19.90|1", "NULL|2"]);
    assert_eq!(sandbox.rows_of(reader("a.xls", json!({"skipRows": 1}))).len(), 1);
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn what_is_not_plainly_a_table_gets_a_message_that_names_the_cause_needs_python() {
    let sandbox = Sandbox::new();
    sandbox.write("many/~$a.xlsx", "locked");
    sandbox.python(&format!(
        "{WORKBOOKS}
save('title.xlsx', [['Orders of January'], [], *rows])
save('notes.xlsx', [['Exported today'], ['by the shop'], *rows])
save('tiers.xlsx', [['Order', None, 'Money'], *rows]); save('sums.xlsx', [['id', 'n'], [1, 1], ['Total', 1]])
save('many/a.xlsx', [['id', 'n'], [1, 1]]); save('many/b.xls', [['N', 'id'], [2.5, 2]])"
    ));
    assert_eq!(sandbox.rows_of(reader("title.xlsx", json!({"headerRow": 3}))), ROWS);
    for titled in ["title.xlsx", "notes.xlsx"] {
        assert_eq!(sandbox.rows_of(reader(titled, json!({}))), ROWS, "{titled}");
    }
    assert_eq!(sandbox.rows_of(reader("many", json!({}))), ["1|1", "2|2.5"]);
    assert_eq!(sandbox.rows_of(reader("sums.xlsx", json!({}))), ["1|1", "Total|1"]);
    let warnings = sandbox.report()["warnings"].to_string();
    assert!(warnings.contains("looks like a total"));
    sandbox.write("cut.xlsx", &sandbox.read("title.xlsx")[..2000]);
    sandbox.write("text.xls", "id,n\n");
    for (path, more, message) in [
        ("tiers.xlsx", json!({}), "perhaps 2"),
        ("title.xlsx", json!({"sheet": "Order"}), "did you mean `Orders`"),
        ("cut.xlsx", json!({}), "cut.xlsx: the workbook is corrupt"),
        ("text.xls", json!({}), "txtfilereader"),
    ] {
        sandbox
            .run_job(&Job::new(reader(path, more), plugin("streamwriter", json!({}))))
            .failure()
            .says(message);
    }
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn a_cell_without_a_true_value_makes_its_row_dirty_needs_python() {
    let sandbox = Sandbox::new();
    sandbox.python(&format!(
        r#"{WORKBOOKS}{EDITED}
edited("unsaved.xlsx", "<c><f>1+1</f><v></v></c>")
edited("error.xlsx", "<c><f>1+1</f><v>2</v></c>", '<c t="e"><f>NA()</f><v>#N/A</v></c>')
edited("early.xlsx", '<c s="1"><v>-400</v></c>', style="yyyy-mm-dd")
edited("ids.xlsx", "<c><v>1234567890123456789</v></c>", "<c><v>1234567890123456788</v></c>")
save("uncalculated.xlsx", [["v"], ["=1+1"]])"#
    ));
    for (name, cause) in [
        ("unsaved.xlsx", "formula"),
        ("uncalculated.xlsx", "formula"),
        ("error.xlsx", "#N/A"),
        ("early.xlsx", "date"),
        ("ids.xlsx", "digits"),
    ] {
        copy(&sandbox, name).failure().says(cause);
    }
    assert_eq!(sandbox.rows_of(reader("error.xlsx", json!({"errorsAsNull": true}))), ["2", "NULL"]);
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn spaces_long_numbers_and_first_days_arrive_needs_python() {
    let sandbox = Sandbox::new();
    sandbox.python(&format!(
        r#"{WORKBOOKS}{EDITED}
save("spaces.xlsx", [["a", "b"], [" x ", "  "]])
edited("id.xlsx", "<c><v>1234567890123456789</v></c>")
edited("empty.xlsx", '<c><v>1</v></c><c t="str"><f>""</f><v></v></c>')
edited("1904.xlsx", '<c s="1"><v>0</v></c>', '<c s="1"><v>1.5</v></c>', style="yyyy-mm-dd", date_1904=True)
edited("1900.xlsx", '<c s="1"><v>59</v></c>', '<c s="1"><v>61</v></c>', style="yyyy-mm-dd")"#
    ));
    for (name, more, rows) in [
        ("spaces.xlsx", json!({}), &[" x |  "][..]),
        ("spaces.xlsx", json!({"trim": true}), &["x|NULL"]),
        ("id.xlsx", json!({}), &["1234567890123456789"]),
        ("empty.xlsx", json!({"header": false}), &["1|", "v|NULL"]),
        ("1904.xlsx", json!({}), &["1904-01-01 00:00:00", "1904-01-02 12:00:00"]),
        ("1900.xlsx", json!({}), &["1900-02-28", "1900-03-01"]),
    ] {
        assert_eq!(sandbox.rows_of(reader(name, more)), rows, "{name}");
    }
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn a_second_sheet_or_a_wrong_crc_stops_the_job_needs_python() {
    let sandbox = Sandbox::new();
    sandbox.python(&format!(
        r#"{WORKBOOKS}{EDITED}
edited("whole.xlsx", "<c><v>1234</v></c>")
open("damaged.xlsx", "wb").write(open("whole.xlsx", "rb").read().replace(b">1234<", b">1235<"))
with xlsxwriter.Workbook("two.xlsx") as book:
    for month in ["January", "February"]:
        book.add_worksheet(month).write_column(0, 0, ["month", month])"#
    ));
    copy(&sandbox, "whole.xlsx").success();
    copy(&sandbox, "damaged.xlsx").failure().says("checksum");
    sandbox.run(["copy", "two.xlsx", "out.csv"]).failure().says("`January`, `February`");
    assert_eq!(sandbox.rows_of(reader("two.xlsx", json!({"sheet": "february"}))), ["February"]);
}
