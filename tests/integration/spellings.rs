//! Files as people save them give the result of a clean one, with no option set.

use crate::support::Sandbox;

const CLEAN: &str = "id,city,total,day\n1,杭州,1234.50,2031-03-15\n2,\"a, b\",3.00,2031-04-02\n";

/// The rows of `text` with their types, as JSON shows them.
#[track_caller]
fn typed_rows(text: &str) -> String {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", text);
    sandbox.run(["copy", "in.csv", "-", "--to", "jsonl"]).success().never_says("warning").stdout
}

#[test]
fn every_ordinary_spelling_reads_like_the_clean_file() {
    let clean = typed_rows(CLEAN);
    assert!(
        clean.starts_with(r#"{"id":1,"city":"杭州","total":1234.50,"day":"2031-03-15"}"#),
        "{clean}"
    );
    let german = "id;city;total;day\r\n1;杭州;1.234,50;15.03.2031\r\n2;a, b;3,00;02.04.2031\r\n";
    for text in [
        german.to_owned(),
        german.replace(';', "\t"),
        german.replace(';', "|").replace("1.234", "1\u{a0}234"),
        format!("Sales report;;;\r\n;;;\r\n{german};;;\r\n"),
        format!("Sales\n{CLEAN}"),
        format!("# Exported: today\n# By: us, for you\n{CLEAN}"),
        CLEAN.replace("1234.50", "\"1,234.50\""),
        CLEAN.replace("2031-03-15", "3/15/2031").replace("2031-04-02", "4/2/2031"),
        CLEAN.replace("2031-03-15", "15 Mar 2031").replace("2031-04-02", "\"April 2, 2031\""),
        CLEAN.replace("2031-03-15", "2031年3月15日").replace("2031-04-02", "2031/4/2"),
        CLEAN.replace('"', "'"),
        CLEAN.replace('\n', ", \n").replace("day, ", "day"),
    ] {
        assert_eq!(typed_rows(&text), clean, "{text}");
    }
}

#[test]
fn quotes_around_every_field_say_nothing_about_types() {
    assert_eq!(
        typed_rows("\"id\",\"size\"\n\"1\",\"27\"\"\"\n"),
        "{\"id\":1,\"size\":\"27\\\"\"}\n"
    );
}

#[test]
fn an_array_of_records_is_read_under_either_name() {
    let sandbox = Sandbox::new();
    sandbox.write("in.jsonl", "[\n  {\"id\": 1},\n  {\"id\": 2}\n]");
    assert_eq!(sandbox.run(["copy", "in.jsonl", "-"]).success().stdout, "id\n1\n2\n");
}

#[test]
fn a_point_becomes_a_mark_of_thousands_only_where_it_must() {
    let sandbox = Sandbox::new();
    let last_row = |more: &[&str]| {
        let run = sandbox.command(["copy", "in/", "-", "--to", "jsonl"]).args(more).run().success();
        run.stdout.lines().last().unwrap().to_owned()
    };
    sandbox.write("in/1.csv", "a;b\n1,5;48.137\n");
    assert_eq!(last_row(&[]), r#"{"a":1.5,"b":"48.137"}"#);
    assert_eq!(last_row(&["--read", "decimalComma=true"]), r#"{"a":1.5,"b":48137}"#);
    sandbox.write("in/2.csv", "a,b\n1.250,7.5\n");
    assert_eq!(last_row(&[]), r#"{"a":"1.250","b":7.500}"#);
}

#[test]
fn row_numbers_of_r_are_a_column_and_ditto_marks_are_a_doubt() {
    assert_eq!(
        typed_rows("\"a\"\t\"b\"\n\"1\"\t1.5\t\"x\"\n"),
        "{\"c0\":\"1\",\"a\":1.5,\"b\":\"x\"}\n"
    );
    let sandbox = Sandbox::new();
    sandbox.write("in.tsv", "id\tname\tn\n1\tBolt\t3\n2\t\"\t4\n3\t\"\t5\n");
    sandbox.run(["copy", "in.tsv", "-"]).failure().says("ditto");
}

#[test]
fn the_order_of_day_and_month_is_never_guessed() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "id,day\n1,01/02/2031\n");
    assert!(
        sandbox
            .run(["copy", "in.csv", "-", "--to", "jsonl"])
            .success()
            .says("`dayFirst`")
            .stdout
            .contains("01/02/2031")
    );
    let told =
        sandbox.run(["copy", "in.csv", "-", "--to", "jsonl", "--read", "dayFirst=true"]).success();
    assert!(told.stdout.contains("2031-02-01"));

    // Only a file beyond the sample tells.
    for index in 0..20 {
        sandbox.write(
            format!("in/{index:02}.csv"),
            format!("id,day\n1,01/{}/2031\n", if index < 19 { "02" } else { "13" }),
        );
    }
    assert!(
        sandbox.run(["copy", "in/", "-", "--to", "jsonl"]).success().stdout.contains("2031-01-02")
    );
}

#[test]
fn the_printed_job_has_what_was_chosen_and_gives_the_same_rows() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "Report\n\nid;total\n1;2,5\n");
    let job = sandbox.run(["copy", "in.csv", "out.jsonl", "--print-job"]).success().stdout;
    for choice in [
        r#""fieldDelimiter": ";""#,
        r#""skipRows": 2"#,
        r#""skipHeader": true"#,
        r#""decimalComma": true"#,
    ] {
        assert!(job.contains(choice), "{job}");
    }
    sandbox.write("job.json", job);
    sandbox.run(["run", "job.json"]).success();
    assert_eq!(sandbox.text("out.jsonl"), "{\"id\":1,\"total\":2.5}\n");
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn a_workbook_gives_what_its_owner_sees_needs_python() {
    let sandbox = Sandbox::new();
    sandbox.python(
        r#"import xlsxwriter
with xlsxwriter.Workbook("a.xlsx") as book:
    sheet, hidden = book.add_worksheet(), book.add_worksheet()
    hidden.write(0, 0, "lookup"); hidden.hide()
    sheet.write(0, 1, "Sales")
    sheet.write_row(2, 1, ["zip", "day"])
    sheet.write(3, 1, 150, book.add_format({"num_format": "00000"}))
    sheet.write(3, 2, 47850, book.add_format({"num_format": 31}))
with xlsxwriter.Workbook("b.xlsx") as book:
    sheet = book.add_worksheet()
    sheet.write_row(0, 0, [7, "a"]); sheet.write_row(1, 0, [8, "b"])"#,
    );
    let rows = |name| sandbox.run(["copy", name, "-"]).success().stdout;
    assert_eq!(rows("a.xlsx"), "zip,day\n00150,2031-01-02\n");
    assert_eq!(rows("b.xlsx"), "c0,c1\n7,a\n8,b\n");
}

#[test]
fn a_title_above_notes_is_not_taken_for_the_header() {
    let sandbox = Sandbox::new();
    let text = "List of fields,,,\n,,,\nsee,below,,\nname,kind,unit,note\nid,int,m,key\nw,x,y,z\n";
    sandbox.write("in.csv", text);
    sandbox.run(["copy", "in.csv", "-"]).failure().says("title");
}
