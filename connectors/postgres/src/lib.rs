//! PostgreSQL, and the servers that speak its protocol.

mod batching;
mod catalog;
mod client;
mod connect;
mod ddl;
mod definition;
mod failure;
mod libpq;
mod log;
mod login;
mod numeric;
mod objects;
mod privileges;
mod protocol;
mod read;
mod sequences;
mod session;
mod settings;
mod types;
mod wire;
mod write;

use datax_arrow_engine::{Registry, Table};
use datax_arrow_sql::database::Login;
use datax_arrow_sql::dialect::{Dialect, MarkerSql, Snapshots};
use datax_arrow_sql::products::Product;
use datax_arrow_sql::write::{ConnectionParams, Destination, Params};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::JsonSchema;
use serde::Deserialize;

/// From 1970, where Arrow starts counting, to 2000, where PostgreSQL does.
const EPOCH_DAYS: i32 = 10_957;
const DAY_MICROS: i64 = 86_400_000_000;
const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * DAY_MICROS;

/// The start of a binary `COPY`: its signature, no flags and no extension.
const COPY_HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const COPY_TRAILER: &[u8] = b"\xff\xff";

/// The dialect, for the plugins of other crates that take its URLs.
pub static DIALECT: Dialect = Dialect {
    complete_url: libpq::complete,
    snapshots: Snapshots::Exported,
    has_infinities: true,
    parse_name: |written| datax_arrow_sql::schema::parse_name(written, true),
    tracks_runs: true,
    log: Some(&log::Wal),
    schemas: Some((&definition::PostgresCatalog, &ddl::PostgresDdl)),
    markers: Some(MarkerSql::USUAL),
    timeout_unit: std::time::Duration::from_secs(1),
    ..Dialect::basic(&["postgresql", "postgres", "greenplum", "kingbase8"], |url, options| {
        Ok(Box::new(connect::Cluster::new(&url, options)?))
    })
};

static PRODUCTS: [Product; 4] = [
    Product::native("postgresql", "PostgreSQL", &DIALECT),
    Product::compatible("greenplum", "Greenplum", &DIALECT),
    Product::compatible("kingbasees", "KingbaseES", &DIALECT),
    Product::compatible("hologresjdbc", "Hologres", &DIALECT).with_mode("replace"),
];

static ADB_PG: Product = Product::compatible("adbpg", "AnalyticDB for PostgreSQL", &DIALECT);

/// Adds the readers and the writers.
pub fn register(registry: &mut Registry) {
    for product in &PRODUCTS {
        product.register_reader(registry);
        product.register_writer(registry);
    }
    ADB_PG.register_reader(registry);
    ADB_PG.register_writer_with(registry, adb_pg_params);
}

/// `adbpgwriter` names its table without a URL.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct AdbPgTable {
    /// The server's name.
    host: String,
    /// Its port.
    port: u16,
    /// The database.
    database: String,
    /// The table's schema.
    schema: Option<String>,
    /// The table.
    table: String,
    /// Whether a row whose key is already there is passed over. Default true.
    insert_ignore: Option<bool>,
}

fn adb_pg_params(
    (login, at, mut params): (Login, AdbPgTable, Params),
) -> (Login, Destination, Params) {
    let database = utf8_percent_encode(&at.database, NON_ALPHANUMERIC);
    let jdbc_url = format!("postgresql://{}:{}/{database}", at.host, at.port);
    let table = at.schema.map_or(at.table.clone(), |schema| format!("{schema}.{}", at.table));
    if at.insert_ignore != Some(false) {
        params.write_mode.get_or_insert_with(|| "insert ignore".to_owned());
    }
    params.empty_as_null.get_or_insert(false);
    let connection = vec![ConnectionParams { jdbc_url, table: vec![table] }];
    (login, Destination { connection }, params)
}

/// `text` as a string literal, whatever `standard_conforming_strings` is.
fn literal(text: &str) -> String {
    let quoted = datax_arrow_sql::schema::quoted(text, '\'');
    if text.contains('\\') { format!("E{}", quoted.replace('\\', r"\\")) } else { quoted }
}

fn identifier(name: &str) -> String {
    datax_arrow_sql::schema::quoted(name, '"')
}

/// The table's OID, or null if there is none.
fn regclass(table: &Table) -> String {
    format!("to_regclass({})", literal(&datax_arrow_sql::schema::sql_name(table, '"')))
}
