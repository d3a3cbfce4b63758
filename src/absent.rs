//! The plugins that a job may rightly name, and that this build lacks.

use datax_arrow_engine::{Error, Registry};

/// Each cargo feature, with its plugins' names less `reader` and `writer`.
const FEATURES: [(&str, &[&str]); 8] = [
    ("clickhouse", &["clickhouse"]),
    ("elasticsearch", &["elasticsearch"]),
    ("mongodb", &["mongodb"]),
    ("odbc", &["rdbms"]),
    ("odps", &["odps"]),
    ("oracle", &["oracle"]),
    ("sqlserver", &["sqlserver"]),
    ("stream-load", &["doris", "starrocks"]),
];

/// Those of DataX and Addax whose stores have an ODBC driver.
const BY_ODBC: [&str; 8] =
    ["access", "db2", "gaussdb", "hana", "hive", "oscar", "sybase", "tdengine"];

const OTHERS: [&str; 30] = [
    "ads",
    "cassandra",
    "databend",
    "datahub",
    "dbf",
    "gdb",
    "hbase094x",
    "hbase11x",
    "hbase11xsql",
    "hbase20x",
    "hbase20xsql",
    "http",
    "influxdb",
    "influxdb2",
    "kafka",
    "kudu",
    "loghub",
    "milvus",
    "neo4j",
    "obhbase",
    "ocs",
    "opentsdb",
    "ots",
    "otsstream",
    "paimon",
    "redis",
    "selectdb",
    "tsdb",
    "tdengine30",
    "data",
];

const PROTOCOL: &str = "a program in any language can stand in for it: see docs/plugins.md";

pub(crate) fn register(registry: &mut Registry) {
    let mut explain = |stems: &[&str], cause: &str, remedy: String| {
        for name in stems.iter().flat_map(|stem| [format!("{stem}reader"), format!("{stem}writer")])
        {
            registry.absent(&name, Error::new(format!("`{name}` {cause}")).help(&remedy));
        }
    };
    for (feature, stems) in FEATURES {
        explain(stems, "was left out of this build", format!("build with `--features {feature}`"));
    }
    let lacking = "is a plugin of DataX or Addax that datax-arrow does not have";
    explain(
        &BY_ODBC,
        lacking,
        format!("use the `rdbms` plugins with its ODBC driver; or {PROTOCOL}"),
    );
    explain(&OTHERS, lacking, PROTOCOL.to_owned());
}
