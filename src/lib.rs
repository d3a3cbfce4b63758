//! Runs DataX job files from inside a Rust program, with the built-in plugins and your own.
//!
//! ```
//! use datax_arrow::{Job, Options, Run, Status, Variables};
//!
//! let text = r#"{"job": {"setting": {"speed": {"channel": 2}}, "content": [{
//!     "reader": {"name": "streamreader", "parameter": {"sliceRecordCount": 5, "column": [{"value": "x"}]}},
//!     "writer": {"name": "streamwriter", "parameter": {"print": false}}
//! }]}}"#;
//! let job = Job::parse("example.json", text, &Variables::default())?;
//! let report = Run::new(job, &datax_arrow::registry(), Options::default())?.execute(&());
//! assert_eq!((report.status, report.records.written), (Status::Succeeded, 10));
//! # Ok::<(), datax_arrow::Error>(())
//! ```
//!
//! To add a plugin, implement [`Reader`], [`Writer`], [`Transformer`] or [`Handler`], and give it to
//! the [`Registry`]. `examples/embed.rs` in the repository does so.
//!
//! What these pages show keeps working in later releases. The `datax-arrow-*` crates behind them,
//! and the items that the pages hide, may change in any release.

#![warn(missing_docs)]

mod absent;
mod http_handler;

pub use arrow;
#[doc(inline)]
pub use datax_arrow_engine::{
    BATCH_BYTES, Batch, Bottleneck, ByteSize, ChangeReport, Deleted, DirtyRow, Error, ErrorKind,
    Guarantee, Handler, Input, Job, JobContext, Journaling, Location, Make, Observer, Options,
    Origin, Output, Params, Published, PublishedFile, Reader, Records, Registry, Rejection, Report,
    Result, Run, Secret, Source, Split, SplitAdvice, Stage, Status, Stop, TableReport, Task, Tasks,
    Transform, Transformed, Transformer, Variables, Verification, Want, Wants, Warning, Writer,
};
pub use datax_arrow_transformers::datafusion_expr;

/// The built-in plugins.
pub fn registry() -> Registry {
    registry_with_functions(Vec::new())
}

/// The built-in plugins, with more `functions` for the `sql` transformer.
pub fn registry_with_functions(functions: Vec<datafusion_expr::ScalarUDF>) -> Registry {
    let mut registry = Registry::default();
    datax_arrow_documents::register(&mut registry);
    datax_arrow_file::register(&mut registry);
    datax_arrow_lake::register(&mut registry);
    datax_arrow_process::register(&mut registry);
    register_sql(&mut registry);
    datax_arrow_stream::register(&mut registry);
    datax_arrow_transformers::register(&mut registry, functions);
    http_handler::register(&mut registry);
    absent::register(&mut registry);
    registry
}

/// The SQL databases. No dialect knows another, so those that a plugin borrows are handed to it here.
fn register_sql(registry: &mut Registry) {
    datax_arrow_postgres::register(registry);
    datax_arrow_mysql::register(registry);
    datax_arrow_sqlite::register(registry);
    #[cfg(feature = "clickhouse")]
    datax_arrow_clickhouse::register(registry);
    #[cfg(feature = "odbc")]
    datax_arrow_odbc::register(registry);
    #[cfg(feature = "oracle")]
    datax_arrow_oracle::register(registry);
    #[cfg(feature = "sqlserver")]
    datax_arrow_sqlserver::register(registry);
    #[cfg(feature = "stream-load")]
    datax_arrow_stream_load::register(registry, &datax_arrow_mysql::DIALECT);
    let dialects = vec![
        &datax_arrow_postgres::DIALECT,
        &datax_arrow_mysql::DIALECT,
        &datax_arrow_sqlite::DIALECT,
    ];
    datax_arrow_sql::register_handler(registry, dialects);
}
