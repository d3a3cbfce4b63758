//! MySQL, MariaDB and the servers that speak their protocol.
//!
//! The client is our own, because the drivers allocate for every value that they read.

mod batching;
mod catalog;
mod client;
mod connection;
mod ddl;
mod decode;
mod definition;
mod encode;
mod error;
mod log;
mod login;
mod objects;
mod option_file;
mod scan;
mod screen;
mod session;
mod settings;
mod target;
mod types;
mod wire;
mod zone;

use datax_arrow_engine::Registry;
use datax_arrow_sql::dialect::{Dialect, MarkerSql, Snapshots};
use datax_arrow_sql::products::Product;

/// The dialect, for the plugins of other crates that take its URLs.
pub static DIALECT: Dialect = Dialect {
    password_variable: Some("MYSQL_PWD"),
    complete_url: option_file::complete,
    snapshots: Snapshots::Locking,
    rounds_to_integers: true,
    quote: '`',
    epoch_seconds: Some(("UNIX_TIMESTAMP", "FROM_UNIXTIME")),
    schemas: Some((&definition::MySqlCatalog, &ddl::MySqlDdl)),
    tracks_runs: true,
    log: Some(&log::Binlog),
    markers: Some(MarkerSql {
        insert_if_absent: ("INSERT IGNORE INTO", ""),
        with_transactions: "ENGINE = InnoDB",
        ..MarkerSql::USUAL
    }),
    ..Dialect::basic(&["mysql", "mariadb", "oceanbase", "doris", "starrocks"], |url, options| {
        Ok(Box::new(settings::Settings::new(url, options)?))
    })
};

static READ_AND_WRITTEN: [Product; 4] = [
    Product::native("mysql", "MySQL and MariaDB", &DIALECT),
    Product::compatible("drds", "DRDS", &DIALECT).with_mode("replace"),
    Product::compatible("adbmysql", "AnalyticDB for MySQL", &DIALECT),
    Product::compatible("oceanbasev10", "OceanBase in MySQL mode", &DIALECT).with_mode("update"),
];

static ONLY_READ: [Product; 2] = [
    Product::compatible("doris", "Doris", &DIALECT),
    Product::compatible("starrocks", "StarRocks", &DIALECT),
];

/// Adds the readers and the writers.
pub fn register(registry: &mut Registry) {
    READ_AND_WRITTEN.iter().chain(&ONLY_READ).for_each(|product| product.register_reader(registry));
    READ_AND_WRITTEN.iter().for_each(|product| product.register_writer(registry));
}
