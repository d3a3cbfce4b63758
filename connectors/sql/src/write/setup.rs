//! Makes a writer from its parameters, and refuses those that do not go together.

use std::sync::{Arc, Mutex};

use super::designer::Casts;
use crate::schema::quoted;
use arrow::datatypes::Schema;
use datax_arrow_engine::{Error, JobContext, Result};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::adapt::{Fit, Rules};
use super::params::{ConnectionParams, Destination, MatchColumns, OnNewColumn, Params};
use super::route::Route;
use super::session::Session;
use super::{Sink, SqlWriter};
use crate::connection::{Atomicity, ServerOptions, TargetColumn};
use crate::database::{Database, Login};
use crate::products::Product;
use crate::tables;
use crate::write_mode::{self, OldRows};

impl SqlWriter {
    pub fn new(
        product: &'static Product,
        (login, mut destination, params): (Login, Destination, Params),
        job: &JobContext,
    ) -> Result<Self> {
        let mode = params.write_mode.as_deref().filter(|mode| !mode.trim().is_empty());
        let (mode, old_rows) = write_mode::parse(mode.unwrap_or(product.default_mode))
            .map_err(|error| error.key("writeMode"))?;
        (product.check_mode)(&mode).map_err(|error| error.key("writeMode"))?;
        let options = ServerOptions {
            writes: true,
            may_create: params.create_table,
            strip_nul: params.strip_nul == Some(true),
            ..product.options()
        };
        if let Some(schema) = &params.target_schema {
            if !product.dialect.ddl().is_ok_and(|ddl| ddl.rules().has_search_path) {
                return Err(Error::new("only PostgreSQL has it")
                    .key("targetSchema")
                    .help("name the database in the URL, or write `schema.@table`"));
            }
            let path = quoted(schema, product.dialect.quote);
            for ConnectionParams { jdbc_url, .. } in &mut destination.connection {
                let separator = if jdbc_url.contains('?') { '&' } else { '?' };
                *jdbc_url += &format!(
                    "{separator}currentSchema={}",
                    utf8_percent_encode(&path, NON_ALPHANUMERIC)
                );
            }
        }
        let (mut databases, mut tables) = (Vec::new(), Vec::new());
        for (database, ConnectionParams { jdbc_url, table }) in
            destination.connection.iter().enumerate()
        {
            let key =
                |name| move |error: Error| error.key(format!("connection[{database}].{name}"));
            databases.push(
                Database::new(jdbc_url, &login, product.dialect, options, job)
                    .map_err(key("jdbcUrl"))?,
            );
            let names = tables::expand(table).map_err(key("table"))?;
            tables.extend(names.into_iter().map(|name| Sink {
                rows: name.clone(),
                name,
                database,
            }));
        }
        if tables.is_empty() {
            return Err(Error::new("there is no table to write")
                .key("connection")
                .help("name one in `table`"));
        }
        if params.column.is_empty()
            || (params.column.len() > 1 && params.column.iter().any(|name| name.trim() == "*"))
        {
            return Err(Error::new("this is no list of columns")
                .key("column")
                .help(r#"name each, or write ["*"] alone"#));
        }
        let needs_ddl = [
            ("createTable", params.create_table),
            ("writeMode", old_rows == OldRows::Replaced),
            ("onNewColumn", params.on_new_column == OnNewColumn::Add),
        ];
        if let Some((key, _)) =
            needs_ddl.iter().find(|(_, is_set)| *is_set && !product.has_catalog())
        {
            return Err(Error::new("this server's DDL is not known")
                .key(key)
                .help("prepare the table with a `preSql`"));
        }
        let mut needs_one = needs_ddl
            .into_iter()
            .chain([("matchColumns", params.match_columns == MatchColumns::Name)]);
        if let Some((key, _)) = needs_one.find(|(_, is_set)| *is_set && tables.len() > 1) {
            return Err(Error::new("it is for one table, or for `@table`")
                .key(key)
                .help("give each table an entry of `job.content`"));
        }
        if params.round == Some(false) && !product.has_catalog() {
            return Err(Error::new("what this server would round is not known")
                .key("round")
                .help("leave it out, and give the table columns that hold every value"));
        }
        let casts = Casts::new(params.column_types.clone(), params.cast_types.clone());
        Ok(Self {
            product,
            login,
            destination,
            params,
            mode,
            old_rows,
            tables,
            session: Arc::new(Session::new(product.dialect, databases, casts)),
            member: None,
            has_stage: Mutex::default(),
            captured: None,
            route: Route::Direct,
            is_one_transaction: false,
            atomicity: Atomicity::Savepoints,
            has_keys: true,
            columns: None,
            picks: None,
            offered: Schema::empty().into(),
            forms: Vec::new(),
            cast_columns: Vec::new(),
            alterations: Vec::new(),
            new_partitions: Vec::new(),
        })
    }

    /// How the values of each column are made to fit it.
    pub(super) fn rules(&self, columns: &[TargetColumn]) -> Vec<Rules> {
        let params = &self.params;
        let rules = |column: &TargetColumn| {
            let fit = match params.round {
                Some(true) => Fit::Rounded,
                None if !params.create_table || self.declares_type(&column.name) => Fit::AsDeclared,
                _ => Fit::Exact,
            };
            Rules {
                fit,
                empty_as_null: params.empty_as_null.unwrap_or(fit != Fit::Exact),
                rounds_to_integers: self.product.dialect.rounds_to_integers,
                fractions: params.fractions,
            }
        };
        columns.iter().map(rules).collect()
    }

    pub(super) fn create_target_schema(&self, job: &JobContext) -> Result<()> {
        let Some(schema) = &self.params.target_schema else { return Ok(()) };
        self.with_connection(&self.tables[0], job, |connection| {
            if !self.product.dialect.catalog()?.home(connection)?.is_empty() {
                return Ok(());
            }
            connection
                .execute(&format!("CREATE SCHEMA {}", quoted(schema, self.product.dialect.quote)))
        })
    }

    /// Whether the user has given the type of this column.
    fn declares_type(&self, column: &str) -> bool {
        if self.cast_columns.iter().any(|name| name == column) {
            return true;
        }
        self.params.column_types.keys().any(|key| match (key.strip_suffix(column), &self.member) {
            (None, _) => false,
            (Some(""), _) => true,
            (Some(prefix), Some(member)) => prefix == format!("{}.", member.source),
            (Some(prefix), None) => prefix.ends_with('.'),
        })
    }
}
