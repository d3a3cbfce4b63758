//! The plain tables of a real metastore, which Spark SQL shares.

use serde_json::json;

use super::{copying, load, rows};
use crate::support::{Job, Run, Sandbox, plugin, provided};

struct Database {
    server: String,
    name: String,
}

impl Database {
    fn new() -> Self {
        Self { server: provided("TEST_METASTORE"), name: format!("shop{}", fastrand::u32(..)) }
    }

    fn url(&self, table: &str) -> String {
        format!("hive://{}/{}?table={table}", self.server, self.name)
    }

    /// Runs statements, each on a line, and gives the rows of all of them.
    fn sql(&self, sandbox: &Sandbox, statements: &str) -> Vec<String> {
        sandbox.write("statements.sql", statements.trim());
        let script = format!(
            r#"
            spark.sql("CREATE DATABASE IF NOT EXISTS {0}"), spark.sql("USE {0}")
            for statement in open("statements.sql"):
                for row in sorted("|".join(map(str, row)) for row in spark.sql(statement).collect()):
                    print(row)
            "#,
            self.name
        );
        sandbox.spark_with_metastore(&self.server, &script).lines().map(str::to_owned).collect()
    }
}

#[test]
#[ignore = "needs a metastore and Spark; run tests/run"]
fn spark_reads_by_name_what_each_mode_has_left_needs_metastore_needs_spark() {
    let (sandbox, database) = (Sandbox::new(), Database::new());
    let header = "id,Note,city,at,day\n";
    for format in ["parquet", "orc", "text"] {
        let write = |lines: &str, flags: &str| {
            load(&sandbox, &format!("{header}{lines}"), &database.url(format), flags)
        };
        write(
            "9,old,gone,2031-01-01 00:00:00,2031-01-01\n",
            &format!("--write partitionBy=day,city --write fileType={format} --verify"),
        )
        .success();
        write("9,old,gone,,2031-01-01\n", "").failure().says("has rows already");
        write("9,old,other,,2031-01-01\n", "--mode overwrite")
            .failure()
            .says("city=gone would be deleted");
        write(
            "1,杭州,a/b,2031-01-02 03:04:05.678,2031-01-02\n2,x,c,,2031-01-02\n",
            "--mode overwrite-all --verify",
        )
        .success();
        write("3,,c,,2031-01-02\n", "--mode overwrite-partitions --verify").success();
        sandbox.write("in.csv", "day,ID,city\n2031-01-03,4,\n");
        let append = || copying(&sandbox, "in.csv", &database.url(format), "--mode append");
        append().env("DATAX_ARROW_FAIL_AT", "before-registering").run().exits(Run::AT_FAIL_POINT);
        append().run().success();
        assert_eq!(
            rows(&sandbox, &database.url(format), &[]),
            [
                "1,杭州,2031-01-02 03:04:05.678,2031-01-02,a/b",
                "3,,,2031-01-02,c",
                "4,,,2031-01-03,"
            ],
            "{format}"
        );
        assert_eq!(
            rows(
                &sandbox,
                &database.url(format),
                &["--read", "partition=city=a%2Fb", "--read", "column=day"]
            ),
            ["2031-01-02"]
        );
    }

    sandbox.write("in.csv", "7,seven\n");
    let column = json!([{"name": "id", "type": "int"}, {"name": "note", "type": "string"}]);
    let job = |day: &str, column| {
        let writer = json!({"defaultFS": "file:///", "path": sandbox.path(format!("loaded/dt={day}")), "fileName": "f", "fileType": "orc",
            "writeMode": "append", "column": column, "hiveTable": database.url("loaded")});
        Job::new(
            plugin(
                "txtfilereader",
                json!({"path": "in.csv", "column": [{"index": 0, "type": "long"}, {"index": 1, "type": "string"}]}),
            ),
            plugin("hdfswriter", writer),
        )
    };
    for day in ["0101", "0102", "0102"] {
        sandbox.run_job(&job(day, column.clone())).success();
    }
    sandbox
        .run_job(&job("0103", json!([column[1], column[0]])))
        .failure()
        .says("has `id int` where the job has `note string`");

    // For text, Spark gives the name of the partition of nulls as it is.
    let city = "nullif(city, '__HIVE_DEFAULT_PARTITION__')";
    let queries = ["parquet", "orc", "text"]
        .map(|table| format!("SELECT id, note, CAST(at AS string), day, {city} FROM {table}\n"));
    let each = [
        "1|杭州|2031-01-02 03:04:05.678|2031-01-02|a/b",
        "3|None|None|2031-01-02|c",
        "4|None|None|2031-01-03|None",
    ];
    let more = [
        "day=2031-01-02/city=a%2Fb",
        "day=2031-01-02/city=c",
        "day=2031-01-03/city=__HIVE_DEFAULT_PARTITION__",
        "0101|7",
        "0102|14",
    ];
    assert_eq!(
        database.sql(
            &sandbox,
            &(queries.concat() + "SHOW PARTITIONS orc\nSELECT dt, sum(id) FROM loaded GROUP BY dt")
        ),
        [&each[..], &each, &each, &more].concat()
    );
}

#[test]
#[ignore = "needs a metastore and Spark; run tests/run"]
fn sparks_tables_are_read_partition_by_partition_or_refused_by_name_needs_metastore_needs_spark() {
    let (sandbox, database) = (Sandbox::new(), Database::new());
    let elsewhere = sandbox.path("elsewhere").display().to_string();
    sandbox.write("new.csv", "id,day\n1,a\n");
    let incrementally = || {
        copying(
            &sandbox,
            "new.csv",
            &database.url("dropped"),
            "--incremental --write partitionBy=day",
        )
        .run()
    };
    incrementally().success();
    database.sql(
        &sandbox,
        &format!(
            "CREATE TABLE t (id int, code varchar(2), tags array<struct<a:int>>) PARTITIONED BY (n int) STORED AS PARQUET
             ALTER TABLE t ADD PARTITION (n = 1) LOCATION 'file://{elsewhere}'
             INSERT INTO t PARTITION (n = 1) VALUES (1, 'ab', array(named_struct('a', 5)))
             ALTER TABLE t ADD COLUMNS (price decimal(9,2))
             INSERT INTO t PARTITION (n = 2) VALUES (2, NULL, NULL, 1.5)
             CREATE TABLE plain (id int, note string) ROW FORMAT DELIMITED FIELDS TERMINATED BY '\\t'
             INSERT INTO plain VALUES (1, ' \"q\" '), (NULL, NULL)
             DROP TABLE dropped
             CREATE TABLE acid (id int) STORED AS ORC TBLPROPERTIES ('transactional' = 'true')
             CREATE TABLE buckets (id int) CLUSTERED BY (id) INTO 2 BUCKETS STORED AS ORC"
        )
        .replace("STORED AS ORC TBL", "CLUSTERED BY (id) INTO 2 BUCKETS STORED AS ORC TBL"),
    );
    let (t, flags) = (database.url("t"), ["--select", "id, code, tags[1]['a'] AS a, price, n"]);
    load(&sandbox, "id,code,n\n3,abc,2\n", &t, "--mode append")
        .failure()
        .says("more than 2 characters");
    load(&sandbox, "id,n\n3,1\n", &t, "--mode append")
        .failure()
        .says(&format!("lies in file:{elsewhere}"));
    load(&sandbox, "id,nope,n\n3,1,2\n", &t, "--mode append").failure().says("no column `nope`");
    load(&sandbox, "n,price,id\n2,0.25,3\n", &t, "--mode append").success();
    assert_eq!(rows(&sandbox, &t, &flags), ["1,ab,5,,1", "2,,,1.50,2", "3,,,0.25,2"]);
    assert_eq!(rows(&sandbox, &database.url("plain"), &[]), [",", "1,\" \"\"q\"\" \""]);
    incrementally().failure().says("has files that are no part of");
    copying(&sandbox, &database.url("acid"), "-", "").run().failure().says("a transactional table");
    load(&sandbox, "id\n1\n", &database.url("buckets"), "").failure().says("a bucketed table");
}

#[test]
#[ignore = "needs a metastore; run tests/run"]
fn four_appends_at_once_make_one_table_needs_metastore() {
    let url = Database::new().url("raced");
    super::commits::race(&Sandbox::new(), &url, &[], 2);
}
