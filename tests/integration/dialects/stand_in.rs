//! Stands in for a server that is not to be had. Its catalogue views and its rows are tables in
//! SQLite, on which a dialect's own queries run. Statements are only written down.

use datax_arrow::{Job, JobContext, Options, Result, Run};
use datax_arrow_sql::connection::{
    Connection, Keys, Scan, Server, ServerOptions, Sink, SourceColumn, TableFacts, Target,
    TargetSpec, TextRows,
};
use datax_arrow_sql::products::Product;
use datax_arrow_sql::url::Url;
use serde_json::{Value, json};
use sqlparser::parser::Parser;

use crate::support::{Sandbox, merged, plugin};

/// How a family's SQL is run on SQLite.
pub struct Family {
    /// Each piece of syntax that SQLite lacks, and what takes its place.
    pub spellings: &'static [(&'static str, &'static str)],
    pub grammar: fn() -> Box<dyn sqlparser::dialect::Dialect>,
    /// Makes the views, and fills them.
    pub catalogue: &'static str,
}

pub struct StandIn {
    pub sandbox: Sandbox,
    product: &'static Product,
}

impl StandIn {
    /// `changes` are made to the family's catalogue.
    pub fn new(product: &'static Product, family: &Family, changes: &str) -> Self {
        let sandbox = Sandbox::new();
        let database = rusqlite::Connection::open(sandbox.path("server.db")).unwrap();
        database.execute_batch(&format!("BEGIN; {}; {changes}; COMMIT", family.catalogue)).unwrap();
        Self { sandbox, product }
    }

    fn url(&self) -> String {
        format!("sqlite:{}", self.sandbox.path("server.db").display())
    }

    /// Of all its tables.
    pub fn reader(&self) -> Value {
        plugin("standinreader", json!({"tables": ["*"], "connection": [{"jdbcUrl": [self.url()]}]}))
    }

    pub fn writer(&self) -> Value {
        plugin(
            "standinwriter",
            json!({"connection": [{"jdbcUrl": self.url(), "table": ["@table"]}]}),
        )
    }

    /// A job that creates its tables, with `more` parameters for the writer.
    pub fn job(&self, reader: Value, mut writer: Value, more: Value) -> Run {
        let file = self.sandbox.path("remaining.sql");
        let own = json!({"createTable": true, "matchColumns": "name", "remainingSchemaFile": file});
        writer["parameter"] = merged(merged(writer["parameter"].take(), own), more);
        let mut registry = datax_arrow::registry();
        self.product.register_reader(&mut registry);
        self.product.register_writer(&mut registry);
        let content = json!({"reader": reader, "writer": writer});
        let job = json!({"job": {"setting": {"errorLimit": {"record": 0}}, "content": content}});
        Run::new(Job::from_json(&job).unwrap(), &registry, Options::default()).unwrap()
    }

    /// The statements that `work` runs.
    pub fn statements(
        &self,
        family: &'static Family,
        work: impl FnOnce(&mut dyn Connection) -> Result<()>,
    ) -> Result<Vec<String>> {
        let inner =
            sqlite(&self.url(), ServerOptions::default())?.connect(&JobContext::default())?;
        let mut session = Session { inner, family, statements: Vec::new() };
        work(&mut session)?;
        Ok(session.statements)
    }
}

/// The lines of an error that list what cannot be carried: the vital ones, and the others.
pub fn leftovers(message: &str) -> [Vec<&str>; 2] {
    let (vital, minor) = message.split_once("These would not").unwrap_or((message, ""));
    [vital, minor].map(|part| part.lines().filter_map(|line| line.strip_prefix("  ")).collect())
}

#[track_caller]
pub fn assert_parses(family: &Family, sql: &str) {
    if let Err(error) = Parser::parse_sql(&*(family.grammar)(), sql) {
        panic!("{error}: {sql}");
    }
}

pub fn server(
    family: &'static Family,
    url: &Url,
    options: ServerOptions,
) -> Result<Box<dyn Server>> {
    Ok(Box::new(File(sqlite(&format!("sqlite:{}", url.database), options)?, family)))
}

fn sqlite(url: &str, options: ServerOptions) -> Result<Box<dyn Server>> {
    (datax_arrow_sqlite::DIALECT.server)(Url::parse(url)?, options)
}

struct File(Box<dyn Server>, &'static Family);

impl Server for File {
    fn connect(&self, job: &JobContext) -> Result<Box<dyn Connection>> {
        Ok(Box::new(Session {
            inner: self.0.connect(job)?,
            family: self.1,
            statements: Vec::new(),
        }))
    }
}

struct Session {
    inner: Box<dyn Connection>,
    family: &'static Family,
    statements: Vec<String>,
}

impl Session {
    fn respelt(&self, query: &str) -> String {
        assert_parses(self.family, query);
        self.family
            .spellings
            .iter()
            .fold(query.to_owned(), |sql, (own, other)| sql.replace(own, other))
    }
}

impl Connection for Session {
    fn execute(&mut self, sql: &str) -> Result<()> {
        self.statements.push(sql.to_owned());
        Ok(())
    }

    fn query(&mut self, sql: &str) -> Result<TextRows> {
        self.inner.query(&self.respelt(sql))
    }

    fn literal(&self, text: &str) -> String {
        self.inner.literal(text)
    }

    fn describe(&mut self, query: &str) -> Result<Vec<SourceColumn>> {
        self.inner.describe(&self.respelt(query))
    }

    fn scan(&mut self, scan: &Scan<'_>, sink: &mut Sink<'_>) -> Result<()> {
        self.inner.scan(&Scan { query: &self.respelt(scan.query), ..*scan }, sink)
    }

    fn inspect(&mut self, _: &str) -> Result<TableFacts> {
        Ok(TableFacts::default())
    }

    fn sample_keys(&mut self, keys: &Keys<'_>, share: f64) -> Result<Vec<String>> {
        self.inner.sample_keys(keys, share)
    }

    fn target(&mut self, spec: &TargetSpec<'_>) -> Result<Box<dyn Target + '_>> {
        self.inner.target(spec)
    }
}
