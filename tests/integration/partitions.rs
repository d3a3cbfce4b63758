//! Hive-style partition folders, written and read.

use serde_json::{Value, json};

use crate::support::{Job, Sandbox, plugin};

const AWKWARD: &str = "id,k\n1,a/b\n2,x=1\n3,5%\n4,09:30\n5,..\n6,\\N\n7,杭 州\n8,a/b\n";

fn partitioned(writer: &str, mut parameter: Value) -> Job {
    parameter["path"] = "out".into();
    Job::new(
        plugin("txtfilereader", json!({"path": "in.csv", "nullFormat": "\\N"})),
        plugin(writer, parameter),
    )
}

fn read_back(sandbox: &Sandbox, reader: &str, parameter: Value) -> Vec<String> {
    let run = sandbox
        .run_job(&Job::new(
            plugin(reader, parameter),
            plugin("streamwriter", json!({"fieldDelimiter": "|"})),
        ))
        .success();
    let mut rows: Vec<String> = run.stdout.lines().map(str::to_owned).collect();
    rows.sort();
    rows
}

/// The files of `out`, with `*` for the names that jobs make up.
fn tree(sandbox: &Sandbox) -> Vec<String> {
    let shown = |file: String| {
        file.split_once("part__").map_or(file.clone(), |(folder, _)| format!("{folder}*"))
    };
    sandbox.all_files("out").into_iter().map(shown).collect()
}

#[test]
fn values_are_escaped_as_hive_does_and_read_back() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", AWKWARD);
    sandbox
        .run_job(&partitioned("parquetwriter", json!({"partitionBy": ["K"], "successFile": true})))
        .success();
    let folders = [
        "k=..",
        "k=09%3A30",
        "k=5%25",
        "k=__HIVE_DEFAULT_PARTITION__",
        "k=a%2Fb",
        "k=x%3D1",
        "k=杭 州",
    ];
    assert_eq!(sandbox.report()["partitions"], json!(folders));
    assert_eq!(tree(&sandbox)[0], "_SUCCESS");
    assert_eq!(tree(&sandbox)[1..], folders.map(|folder| format!("{folder}/*")));
    assert_eq!(
        read_back(&sandbox, "parquetreader", json!({"path": "out"})),
        ["1|a/b", "2|x=1", "3|5%", "4|09:30", "5|..", "6|null", "7|杭 州", "8|a/b"]
    );
}

#[test]
#[ignore = "needs Spark; run tests/run"]
fn spark_reads_our_partitions_and_we_read_its_needs_spark() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", AWKWARD.replace("杭 州", "a b"));
    sandbox.run_job(&partitioned("parquetwriter", json!({"partitionBy": ["k"]}))).success();
    let printed = sandbox.spark(
        r#"
        ours = spark.read.parquet("out").orderBy("id")
        print(*(f"{row.id}|{row.k or 'null'}" for row in ours.collect()), sep="\n")
        ours.write.partitionBy("k").parquet("theirs")
        "#,
    );
    let expected = ["1|a/b", "2|x=1", "3|5%", "4|09:30", "5|..", "6|null", "7|a b", "8|a/b"];
    assert_eq!(printed, expected.join("\n"));
    assert_eq!(read_back(&sandbox, "parquetreader", json!({"path": "theirs"})), expected);
}

#[test]
fn each_write_mode_deletes_only_what_it_names() {
    let old = [
        "_keep",
        "part=1/.hidden",
        "part=1/000000_0",
        "part=1/part__old",
        "part=2/000000_0",
        "part=3/part__old",
    ];
    for (mode, kept) in [
        (
            "overwritePartitions",
            &["_keep", "part=1/.hidden", "part=1/*", "part=2/000000_0", "part=3/*"][..],
        ),
        (
            "truncate",
            &["_keep", "part=1/.hidden", "part=1/000000_0", "part=1/*", "part=2/000000_0"],
        ),
    ] {
        let sandbox = Sandbox::allowing_dirty_rows();
        old.iter().for_each(|file| sandbox.write(format!("out/{file}"), "old\n"));
        sandbox.write("in.csv", "part,v\n1,a\n4,b\n9\n1,c\n");
        let job = |mode: &str| {
            partitioned("txtfilewriter", json!({"partitionBy": "part", "writeMode": mode}))
        };

        sandbox.run_job(&job("nonConflict")).failure().says("part=1/part__old is already there");
        sandbox.run_job(&job(mode).setting("errorLimit.percentage", 0)).failure();
        assert_eq!(sandbox.all_files("out"), old);
        assert!(!sandbox.path("out/part=4").exists());

        sandbox.run_job(&job(mode)).success();
        assert_eq!(tree(&sandbox), [kept, &["part=4/*"]].concat(), "{mode}");
        assert!(!sandbox.path("out/part=1/part__old").exists());
        assert_eq!(sandbox.path("out/part=3").exists(), mode != "truncate");
    }
}

#[test]
fn thousands_of_unsorted_partitions_get_one_file_each_in_order() {
    let sandbox = Sandbox::allowing_dirty_rows();
    let mut random = fastrand::Rng::with_seed(12);
    let keys: Vec<usize> = (0..150_000).map(|_| random.usize(..2000)).collect();
    let padding = "x".repeat(100);
    let rows = keys.iter().enumerate().map(|(id, key)| {
        format!("{id},{key},{padding}{}\n", if id == 149_000 { "杭" } else { "" })
    });
    sandbox.write("in.csv", format!("id,k,pad\n{}", rows.collect::<String>()));
    // With this little memory the rows go through the temporary file several times over.
    let job = partitioned("txtfilewriter", json!({"partitionBy": ["k"], "encoding": "ISO-8859-1"}))
        .channels(1);
    sandbox.job_command(&job).args(["--memory", "32MiB"]).run().success();

    assert_eq!(
        sandbox.rejects().iter().map(|reject| reject["line"].clone()).collect::<Vec<_>>(),
        [149_002]
    );
    let mut expected = vec![String::new(); 2000];
    keys.iter()
        .enumerate()
        .filter(|(id, _)| *id != 149_000)
        .for_each(|(id, key)| expected[*key] += &format!("{id},{padding}\n"));
    let files = sandbox.files("out");
    assert_eq!(files.len(), 2000);
    for file in files {
        let key: usize = file["k=".len()..file.find('/').unwrap()].parse().unwrap();
        assert_eq!(sandbox.text(format!("out/{file}")), expected[key]);
    }
}

#[test]
fn the_writers_own_names_count_and_what_cannot_be_a_folder_is_reported() {
    let sandbox = Sandbox::allowing_dirty_rows();
    sandbox.write(
        "in.csv",
        format!("2031-01-02,1,hz\n2031-01-02,2,\n2031-01-03,3,{}\n", "x".repeat(300)),
    );
    let reader = plugin("txtfilereader", json!({"path": "in.csv", "column": ["*"]}));
    let job = |keys: Value| {
        let writer = json!({"path": "out", "header": ["day", "id", "city"], "partitionBy": keys});
        Job::new(reader.clone(), plugin("txtfilewriter", writer))
    };
    sandbox.run_job(&job(json!(["ctiy"]))).failure().says("did you mean `city`?");
    sandbox.run_job(&job(json!(["day", "id", "city"]))).failure().says("no column is left");
    sandbox
        .run_job(&job(json!(["city", "day"])))
        .success()
        .says("Hive reads that as null")
        .says("too long to name a folder");
    assert_eq!(tree(&sandbox), ["city=hz/day=2031-01-02/*"]);
    assert_eq!(sandbox.lines("out"), ["1", "id"]);
}

#[test]
fn a_column_list_picks_and_types_partitions() {
    let sandbox = Sandbox::new();
    sandbox.write("t/day=20310102/n=007/a.csv", "id,v\n1,a\n");
    sandbox.write("t/day=20310103/n=8/a.csv", "id,v\n2,b\n");
    sandbox.write("t/_SUCCESS", "{}");
    let rows = |path: &str, column: Value| {
        read_back(
            &sandbox,
            "txtfilereader",
            json!({"path": path, "column": column, "skipHeader": true}),
        )
    };
    assert_eq!(rows("t", json!([])), ["1|a|20310102|007", "2|b|20310103|8"]);
    assert_eq!(rows("t/day=20310103", json!([])), ["2|b|8"]);
    assert_eq!(rows("t/*/n=8/*.csv", json!(["*"])), ["2|b"]);
    assert_eq!(rows("t/day=20310102", json!(["N", "*", "day"])), ["007|1|a|20310102"]);
    assert_eq!(rows("t", json!(["n"])), ["007", "8"]);
    let typed = json!([{"name": "day", "type": "date", "format": "yyyyMMdd"}, {"index": 1}, {"name": "n", "type": "int"}]);
    assert_eq!(rows("t", typed), ["2031-01-02 00:00:00|a|7", "2031-01-03 00:00:00|b|8"]);
}

#[test]
fn copy_tells_the_format_of_a_folder_from_its_partitions() {
    let sandbox = Sandbox::new();
    sandbox.write("in/day=a/1.csv", "id\n1\n");
    sandbox.write("in/day=b/1.csv", "id\n2\n");
    sandbox.run(["copy", "in/", "out.csv"]).success();
    assert_eq!(sandbox.text("out.csv"), "id,day\n1,a\n2,b\n");
}
