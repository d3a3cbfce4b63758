//! `excelreader`, on workbooks that XlsxWriter and xlwt have made.

use serde_json::{Value, json};

use crate::support::{Job, Sandbox, merged, plugin};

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
        other = book.add_worksheet("Sums")
        other.write_formula(0, 0, "=1+1", None, 2)
        other.write_formula(0, 1, "=NA()", None, '#N/A')
        other.write(0, 2, "end")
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
    assert_eq!(
        sandbox.rows_of(reader("a.xlsx", json!({"sheet": "sums", "header": false}))),
        ["2|NULL|end"]
    );
    assert!(sandbox.report()["warnings"].to_string().contains("#N/A"));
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
    assert_eq!(sandbox.rows_of(reader("many", json!({}))), ["1|1", "2|2.5"]);
    assert_eq!(sandbox.rows_of(reader("sums.xlsx", json!({}))), ["1|1", "Total|1"]);
    let warnings = sandbox.report()["warnings"].to_string();
    assert!(warnings.contains("looks like a total") && warnings.contains("only `Orders` is read"));
    sandbox.write("cut.xlsx", &sandbox.read("title.xlsx")[..2000]);
    sandbox.write("text.xls", "id,n\n");
    for (path, more, message) in [
        ("title.xlsx", json!({}), "set `headerRow` to the header's row, perhaps 3"),
        ("notes.xlsx", json!({}), "perhaps 3"),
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
