//! A type that is guessed from the first rows of a file changes no value.

use crate::support::{Run, Sandbox};

#[test]
fn a_later_value_widens_its_column() {
    let sandbox = Sandbox::new();
    for (first, later, arrived) in [
        ("1.5e-7", "9007199254740993", r#""9007199254740993""#),
        ("1.5e-7", "0.12345678901234567891", r#""0.12345678901234567891""#),
        ("7", "7.5", "7.5"),
        ("7", "-0", "-0.0"),
        ("7", "12345678901234567890", r#""12345678901234567890""#),
        ("7", r#""007""#, r#""007""#),
        (r#""2031-01-02""#, r#""2031-02-30""#, r#""2031-02-30""#),
    ] {
        // Only the first 16 files are sampled.
        for index in 0..17 {
            let value = if index < 16 { first } else { later };
            sandbox.write(format!("{index:02}.csv"), format!("v\n{value}\n"));
            sandbox.write(format!("{index:02}.jsonl"), format!("{{\"v\":{value}}}\n"));
        }
        for files in ["*.csv", "*.jsonl"] {
            let copy = ["copy", files, "out/all.parquet", "--mode", "overwrite", "--verify"];
            sandbox.run(copy).success().says("starting again").says("17 written");
            let lines =
                sandbox.run(["copy", "out/all.parquet", "-", "--to", "jsonl"]).success().stdout;
            assert_eq!(lines.lines().last().unwrap(), format!("{{\"v\":{arrived}}}"), "{files}");
            assert_eq!(sandbox.all_files("out").len(), 1);
        }
    }
}

#[test]
fn a_column_that_comes_late_reaches_files_and_tables() {
    for (ending, first, last) in [
        ("csv", "id,empty\n1,\n", "ID,empty,late\n2,5,x\n"),
        ("jsonl", "{\"id\":1,\"empty\":null}\n", "{\"ID\":2,\"empty\":5,\"late\":\"x\"}\n"),
    ] {
        let (sandbox, files) = (Sandbox::new(), format!("in/*.{ending}"));
        for index in 0..20 {
            sandbox.write(format!("in/{index:02}.{ending}"), if index < 19 { first } else { last });
        }
        let database = rusqlite::Connection::open(sandbox.path("a.db")).unwrap();
        database.execute_batch("CREATE TABLE there (id int, empty int, late text)").unwrap();
        for target in ["a.parquet", "sqlite://a.db?table=new", "sqlite://a.db?table=there"] {
            sandbox.run(["copy", &files, target]).success();
            let late =
                sandbox.run(["copy", target, "-", "--to", "jsonl", "--where", "id = 2"]).success();
            assert_eq!(
                late.stdout, "{\"id\":2,\"empty\":5,\"late\":\"x\"}\n",
                "{ending} to {target}"
            );
        }
    }
}

#[test]
fn a_run_that_has_widened_its_columns_can_be_resumed() {
    let sandbox = Sandbox::new();
    for index in 0..20 {
        sandbox.write(format!("in/{index:02}.csv"), if index < 17 { "v\n1\n" } else { "v\n1.5\n" });
    }
    let copy = || sandbox.command(["copy", "in/", "out/", "--resume", "--channels", "1"]);
    copy().env("DATAX_ARROW_FAIL_AT", "after-done:20").run().exits(Run::AT_FAIL_POINT);
    copy().run().success().says("resuming").never_says("starting again");
    let rows = sandbox.run(["copy", "out/", "-"]).success().stdout;
    assert_eq!((rows.matches("1.0\n").count(), rows.matches("1.5\n").count()), (17, 3));
}

#[test]
fn values_keep_their_types_through_the_csv_of_copy() {
    let sandbox = Sandbox::new();
    let lines = concat!(
        r#"{"code":"12","word":"true","hex":"\\x41","n":12,"f":"NaN","z":-0.0,"ok":true,"e":"","d":"2031-01-02"}"#,
        "\n",
        r#"{"code":"1.5","word":"false","hex":"\\x","n":-3,"f":0.5,"z":1.5,"ok":false,"e":null,"d":""}"#,
        "\n",
    );
    sandbox.write("in.jsonl", lines);
    for (from, to) in [("in.jsonl", "a.parquet"), ("a.parquet", "a.csv"), ("a.csv", "out.jsonl")] {
        sandbox.run(["copy", from, to]).success();
    }
    assert_eq!(sandbox.text("out.jsonl"), lines);
}

#[test]
fn quotes_around_every_field_say_nothing_about_types() {
    let sandbox = Sandbox::new();
    sandbox.write("all.csv", "\"n\",\"b\"\n\"12\",\"\\x9c00\"\n");
    sandbox.run(["copy", "all.csv", "out.jsonl"]).success();
    assert_eq!(sandbox.text("out.jsonl"), "{\"n\":12,\"b\":\"nAA=\"}\n");
}

#[test]
fn a_string_of_json_stays_as_it_is_in_text() {
    let sandbox = Sandbox::new();
    sandbox.write("in.jsonl", "{\"at\":\"2031-01-02T03:04:05.60Z\"}\n");
    sandbox.run(["copy", "in.jsonl", "out.csv"]).success();
    assert_eq!(sandbox.text("out.csv"), "at\n2031-01-02T03:04:05.60Z\n");
}

#[test]
fn a_key_with_two_values_is_dirty() {
    let sandbox = Sandbox::new();
    sandbox.write("in.jsonl", "{\"a\":1}\n{\"a\":2}\n{\"a\":3,\"a\":4}\n");
    sandbox.run(["copy", "in.jsonl", "out.csv"]).failure().says("a key comes twice");
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn nanoseconds_in_text_reach_parquet_needs_python() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "at\n2023-11-14 22:13:20.123456789\n");
    sandbox.write("in.jsonl", "{\"at\":\"2023-11-14T22:13:20.123456789Z\"}\n");
    for source in ["in.csv", "in.jsonl"] {
        sandbox.run(["copy", source, "out.parquet", "--mode", "overwrite"]).success();
        let script = "import pyarrow.parquet as pq
print(pq.read_table('out.parquet')['at'].cast('int64')[0])";
        assert_eq!(sandbox.python(script).trim(), "1700000000123456789");
    }
}
