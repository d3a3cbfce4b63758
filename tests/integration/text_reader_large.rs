//! `txtfilereader` on files that are cut into parts, and on rows of great size.

use std::fs::File;
use std::io::{BufWriter, Write};

use serde_json::json;

use crate::support::Sandbox;
use crate::text_reader::{by_index, dirty_rows, to_parquet, to_text, with_file};

fn with_rows(rows: impl Iterator<Item = String>) -> Sandbox {
    let sandbox = with_file("");
    let mut file = BufWriter::new(File::create(sandbox.path("in/data.csv")).unwrap());
    rows.for_each(|row| file.write_all(row.as_bytes()).unwrap());
    file.flush().unwrap();
    sandbox
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn one_and_eight_channels_give_the_same_rows_and_lines_whatever_the_quoting_needs_python() {
    const ROWS: u64 = 500_000;
    let padding = "x".repeat(120);
    let is_dirty = |id: u64| id % 100_000 == 50_000;
    let row = |id| match is_dirty(id) {
        true => format!("{id},\"never closed\n\n"),
        false => format!("{id},\"a\n8,\"\"{padding}\"\"\"\n"),
    };
    let (header, footer) = (["id,text\n".to_owned()], ["the end\n".to_owned()]);
    let sandbox = with_rows(header.into_iter().chain((0..ROWS).map(row)).chain(footer));
    let read =
        json!({"column": by_index(&["long", "string"]), "skipHeader": true, "skipFooter": 1});
    let query = format!(
        "select count(*), count(distinct c0), bool_and(c1 = 'a' || chr(10) || '8,\"{padding}\"') \
         from 'out/*.parquet'"
    );
    let dirty: Vec<u64> = (0..ROWS).filter(|id| is_dirty(*id)).map(|id| 2 + 2 * id).collect();
    for (channels, tasks) in [(1, 1), (8, 4)] {
        sandbox.run_job(&to_parquet(read.clone()).channels(channels)).success();
        assert_eq!(sandbox.report()["tasks"]["total"], tasks);
        assert_eq!(sandbox.duckdb(&query)[0].to_lowercase(), "499995|499995|true");
        assert_eq!(dirty_rows(&sandbox).iter().map(|row| row.0).collect::<Vec<_>>(), dirty);
    }
}

#[test]
fn a_file_that_cannot_be_cut_keeps_its_order_on_several_cores() {
    let rows = || (0..500_000).map(|id| format!("{id}|{}", "x".repeat(64)));
    let sandbox = with_rows(rows().map(|row| row + "\n"));
    let read =
        json!({"column": by_index(&["long", "string"]), "fieldDelimiter": "|", "encoding": "GBK"});
    sandbox.run_job(&to_text(read).channels(4)).success();
    assert_eq!(sandbox.report()["tasks"]["total"], 1);
    let written = sandbox.text(format!("out/{}", sandbox.files("out")[0]));
    assert!(written.lines().eq(rows()));
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn over_two_gigabytes_of_giant_rows_all_arrive_needs_python() {
    let sizes = [(100_000, 1), (600, 4_000_000), (1, 80_000_000)];
    let sizes = sizes.into_iter().flat_map(|(count, size)| std::iter::repeat_n(size, count));
    let sandbox =
        with_rows(sizes.enumerate().map(|(id, size)| format!("{id},{}\n", "x".repeat(size))));
    sandbox
        .run_job(&to_parquet(json!({"column": by_index(&["long", "string"])})).channels(1))
        .success();
    let totals = sandbox.python(
        "import pyarrow.compute as pc
rows = size = 0
for name in glob.glob('out/*.parquet'):
    file = pq.ParquetFile(name)
    for group in range(file.num_row_groups):
        text = file.read_row_group(group)['c1']
        rows, size = rows + len(text), size + pc.sum(pc.binary_length(text)).as_py()
print(rows, size)",
    );
    assert_eq!(totals.trim(), "100601 2480100000");
}

#[test]
fn a_quote_that_stays_open_past_the_row_limit_fails_the_job_for_any_channel_count() {
    let rows = std::iter::repeat_n(format!("3,{}\n", "x".repeat(1000)), 280_000);
    let sandbox = with_rows(["1,a\n2,\"b\n".to_owned()].into_iter().chain(rows));
    for channels in [1, 8] {
        let job = to_text(json!({"column": ["*"]})).channels(channels);
        sandbox.run_job(&job).failure().says("data.csv, line 2").says("256 MiB");
        assert!(sandbox.all_files("out").is_empty());
    }
}
