//! Readers and writers that share no code with ours: pyarrow, DuckDB and Spark.
//!
//! `tests/run` installs them. A test that uses them has `needs_python` or `needs_spark` in its name
//! or its module's, and is marked `#[ignore = "needs Python; run tests/run"]` (or Spark).

use super::{Program, REPOSITORY, Sandbox};

const PYTHON_PRELUDE: &str = r#"
import datetime, decimal, glob, json
import duckdb, pyarrow as pa, pyarrow.orc as orc, pyarrow.parquet as pq
duckdb.execute("SET autoinstall_known_extensions = false; SET enable_progress_bar = false")
"#;

const SPARK_PRELUDE: &str = r#"
from pyspark.sql import SparkSession
spark = SparkSession.builder.master("local[1]").config(map={
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    "spark.sql.shuffle.partitions": 1,
    "spark.ui.enabled": False,
    "spark.ui.showConsoleProgress": False,
}).getOrCreate()
"#;

/// For Python 2.7. PySpark and its bridge to Java lie in Spark's own folder.
const OLD_SPARK_PRELUDE: &str = r#"
import glob, os, sys
home = os.environ["SPARK_HOME"]
sys.path += [os.path.dirname(home)] + glob.glob(home + "/python/lib/py4j*.zip")
from pyspark.sql import SparkSession
spark = (SparkSession.builder.master("local[1]")
    .config("spark.driver.host", "127.0.0.1").config("spark.driver.bindAddress", "127.0.0.1")
    .config("spark.driver.extraJavaOptions", "-XX:TieredStopAtLevel=1")
    .config("spark.sql.codegen.wholeStage", "false")
    .config("spark.ui.enabled", "false").config("spark.ui.showConsoleProgress", "false").getOrCreate())
"#;

const RUN_ARGUMENT: &str = "import sys, textwrap; exec(textwrap.dedent(sys.argv[1]))";

const PRINT_ROWS: &str = r#"
for row in duckdb.sql(sys.argv[2]).select("coalesce(COLUMNS(*)::VARCHAR, 'NULL')").fetchall():
    print(json.dumps("|".join(row)))
"#;

impl Sandbox {
    /// Runs a script, which may be indented, and returns what it printed less the last newline.
    ///
    /// It starts with `pa`, `pq`, `orc`, `duckdb`, `datetime`, `decimal`, `glob` and `json` imported.
    #[track_caller]
    pub fn python(&self, script: &str) -> String {
        printed(self.script("TEST_PYTHON", PYTHON_PRELUDE, script))
    }

    /// Runs `prelude` and then `script`, with pyiceberg, and a DuckDB and a chDB that read Iceberg.
    #[track_caller]
    pub fn iceberg_python(&self, prelude: &str, script: &str) -> String {
        printed(self.script("TEST_ICEBERG_PYTHON", prelude, script))
    }

    /// Runs a script with `datax_arrow` from this checkout, `pa`, `pd`, `pl` and `duckdb` imported.
    pub fn frames_python(&self, script: &str) -> Program {
        let prelude = format!(
            "import sys; sys.path.insert(0, '{REPOSITORY}/python'); sys.dont_write_bytecode = True\n\
             import datax_arrow, duckdb, os, pandas as pd, polars as pl, pyarrow as pa\n"
        );
        self.script("TEST_FRAMES_PYTHON", &prelude, script).with_binary_on_path()
    }

    /// The rows of a DuckDB query as text, such as `1|2.50|NULL`.
    #[track_caller]
    pub fn duckdb(&self, query: &str) -> Vec<String> {
        let rows = printed(self.script("TEST_PYTHON", PYTHON_PRELUDE, PRINT_ROWS).args([query]));
        rows.lines().map(|row| serde_json::from_str(row).unwrap()).collect()
    }

    /// As [`Self::python`], with only a local session named `spark`. Call it once a test: the JVM
    /// is slow to start.
    #[track_caller]
    pub fn spark(&self, script: &str) -> String {
        self.spark_after(SPARK_PRELUDE, script)
    }

    #[track_caller]
    fn spark_after(&self, prelude: &str, script: &str) -> String {
        let program = self.script("TEST_SPARK_PYTHON", prelude, script);
        let program = program.env("PYSPARK_PYTHON", provided("TEST_SPARK_PYTHON"));
        printed(program.env("SPARK_LOCAL_IP", "127.0.0.1").env("SPARK_LOCAL_HOSTNAME", "localhost"))
    }

    /// The same, with the tables of the metastore at `server`.
    #[track_caller]
    pub fn spark_with_metastore(&self, server: &str, script: &str) -> String {
        let hive = format!(
            r#".config("spark.hadoop.hive.metastore.uris", "thrift://{server}").enableHiveSupport().getOrCreate"#
        );
        self.spark_after(&SPARK_PRELUDE.replace(".getOrCreate", &hive), script)
    }

    /// As [`Self::python`], with an old pyarrow and DuckDB. Polars and DataFusion can be imported.
    #[track_caller]
    pub fn old_python(&self, script: &str) -> String {
        printed(self.script("TEST_OLDREADERS_PYTHON", PYTHON_PRELUDE, script))
    }

    /// As [`Self::spark`], with Spark 3.0 in UTC. The script is Python 2.
    #[track_caller]
    pub fn old_spark(&self, script: &str) -> String {
        let (python, start) =
            (provided("TEST_OLDSPARK_PYTHON"), format!("{OLD_SPARK_PRELUDE}{RUN_ARGUMENT}"));
        let program = Program::new(&python, self.root())
            .args(["-BEs", "-c", &start, script])
            .env("PYSPARK_PYTHON", python)
            .env("SPARK_HOME", provided("TEST_OLDSPARK_HOME"))
            .env("JAVA_HOME", provided("TEST_OLDSPARK_JAVA_HOME"))
            .env("TZ", "UTC");
        printed(program.env("SPARK_LOCAL_IP", "127.0.0.1").env("SPARK_LOCAL_HOSTNAME", "localhost"))
    }

    /// As [`Self::python`], where jsonschema, prometheus_client, kubernetes_validate and
    /// dockerfile_parse can be imported.
    #[track_caller]
    pub fn validate(&self, script: &str) -> String {
        printed(self.script("TEST_VALIDATORS_PYTHON", "import glob, json\n", script))
    }

    /// Runs a script in which `db` is this database of the MongoDB server, with all of `bson` imported.
    #[track_caller]
    pub fn pymongo(&self, database: &str, script: &str) -> String {
        let (port, password) = (provided("TEST_MONGODB_PORT"), provided("TEST_MONGODB_PASSWORD"));
        let prelude = format!(
            "import datetime, json, pymongo; from bson import *\n\
             db = pymongo.MongoClient('127.0.0.1', {port}, username='tester', password='{password}').{database}\n"
        );
        printed(self.script("TEST_MONGODB_PYTHON", &prelude, script))
    }

    #[track_caller]
    fn script(&self, interpreter: &str, prelude: &str, script: &str) -> Program {
        let start = format!("{prelude}{RUN_ARGUMENT}");
        Program::new(provided(interpreter), self.root()).args(["-IXutf8", "-c", &start, script])
    }
}

/// The value of a variable that `tests/run` sets. Without it the test fails; it never skips.
#[track_caller]
pub fn provided(variable: &str) -> String {
    match std::env::var(variable) {
        Ok(value) => value,
        Err(_) => panic!("{variable} is not set; run this test through tests/run"),
    }
}

#[track_caller]
fn printed(program: Program) -> String {
    let stdout = program.run().success().stdout;
    stdout.strip_suffix('\n').unwrap_or(&stdout).to_owned()
}
