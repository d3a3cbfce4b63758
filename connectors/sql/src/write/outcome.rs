//! The handler `sql`: adds a row for the job to a table. The values travel as a writer's rows do, so
//! none is ever part of a statement.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use arrow::array::{
    ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray,
};
use datax_arrow_engine::{Error, Handler, JobContext, Report, Result, Stage, Table};
use schemars::JsonSchema;
use serde::Deserialize;

use super::adapt::{Adapter, Fit, Rules};
use super::designer::{Brief, Casts, Names, TableDesigner};
use crate::connection::{Connection, ServerOptions, Step, TargetSpec};
use crate::database::{Database, Login};
use crate::dialect::Dialect;
use crate::schema::quoted;
use crate::url::Url;
use crate::write_mode::WriteMode;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Params {
    /// The database: PostgreSQL, MySQL or SQLite.
    jdbc_url: String,
    /// It is created if it is missing. One that is there gets those columns that it has.
    #[serde(default = "usual_table")]
    table: String,
    /// What goes into the column `job_name`.
    job_name: Option<String>,
}

fn usual_table() -> String {
    "datax_arrow_jobs".to_owned()
}

pub(crate) struct OutcomeTable {
    dialect: &'static Dialect,
    database: Database,
    table: Table,
    params: Params,
}

impl OutcomeTable {
    pub fn new(
        dialects: &[&'static Dialect],
        (login, params): (Login, Params),
        job: &JobContext,
    ) -> Result<Self> {
        let open = || {
            let scheme = Url::parse(&params.jdbc_url)?.scheme;
            let dialect =
                dialects.iter().find(|dialect| dialect.schemes.contains(&scheme.as_str()));
            let dialect = *dialect.ok_or_else(|| {
                Error::new(format!("this handler does not take `{scheme}:` URLs"))
                    .help("give one of PostgreSQL, MySQL or SQLite")
            })?;
            let options = ServerOptions {
                writes: true,
                may_create: true,
                strip_nul: true,
                ..ServerOptions::default()
            };
            Ok((dialect, Database::new(&params.jdbc_url, &login, dialect, options, job)?))
        };
        let (dialect, database) = open().map_err(|error: Error| error.key("jdbcUrl"))?;
        let table = (dialect.parse_name)(&params.table).ok_or_else(|| {
            Error::new("this is not the name of a table")
                .key("table")
                .help("write `table` or `schema.table`")
        })?;
        Ok(Self { dialect, database, table, params })
    }

    fn row(&self, report: &Report) -> Result<RecordBatch> {
        let text = |text: Option<&str>| Arc::new(StringArray::from(vec![text])) as ArrayRef;
        let count =
            |count: u64| Arc::new(Int64Array::from(vec![i64::try_from(count).ok()])) as ArrayRef;
        let started_at = report.started_at.duration_since(UNIX_EPOCH).unwrap_or_default();
        let started_at =
            TimestampMicrosecondArray::from(vec![started_at.as_millis() as i64 * 1000]);
        let (json, records) = (serde_json::json!(report), report.records);
        Ok(RecordBatch::try_from_iter_with_nullable(
            [
                ("job_name", text(self.params.job_name.as_deref())),
                ("status", text(json["status"].as_str())),
                ("started_at", Arc::new(started_at.with_timezone("UTC"))),
                ("elapsed_seconds", Arc::new(Float64Array::from(vec![report.elapsed_seconds]))),
                ("records_read", count(records.read)),
                ("records_written", count(records.written)),
                ("records_dirty", count(records.dirty)),
                ("records_filtered", count(records.filtered)),
                ("records_committed", count(records.committed)),
                ("bytes", count(report.bytes)),
                ("tasks", count(report.tasks.total as u64)),
                ("error", text(json["error"]["message"].as_str())),
                ("report", text(Some(&json.to_string()))),
            ]
            .map(|(name, column)| (name, column, true)),
        )?)
    }

    fn create_if_missing(&self, row: &RecordBatch, connection: &mut dyn Connection) -> Result<()> {
        let (catalog, ddl) = (self.dialect.catalog()?, self.dialect.ddl()?);
        if catalog.find(connection, &self.table)?.is_some() {
            return Ok(());
        }
        let (mut survey, casts) = (ddl.survey(connection)?, Casts::default());
        let table = &self.table;
        let brief = Brief {
            table,
            source_name: table,
            source: None,
            inventory: None,
            casts: &casts,
            names: Names::Keep,
        };
        let mut designer = TableDesigner::new(self.dialect, ddl, connection, &mut survey, brief);
        let blueprint = designer.table(row.schema_ref(), &[], &HashMap::new());
        let created =
            ddl.create(&blueprint, &self.table).iter().try_for_each(|sql| connection.execute(sql));
        // Another job may have been quicker.
        created.or_else(|error| catalog.find(connection, &self.table)?.map(drop).ok_or(error))
    }

    fn insert(
        &self,
        row: &RecordBatch,
        connection: &mut dyn Connection,
        job: &JobContext,
    ) -> Result<()> {
        let spec = TargetSpec {
            table: &self.params.table,
            columns: None,
            mode: &WriteMode::Insert,
            forms: &[],
        };
        let theirs = connection.target(&spec)?.columns().to_vec();
        let shared = theirs.iter().filter_map(|column| {
            let ours = row.schema_ref().index_of(&column.name.to_lowercase()).ok()?;
            Some((ours, quoted(&column.name, self.dialect.quote)))
        });
        let (picks, names): (Vec<_>, Vec<_>) = shared.unzip();
        if picks.is_empty() {
            return Err(Error::new("it has none of the handler's columns")
                .help("name a table that is not there yet, to have it made"));
        }
        let row = row.project(&picks)?;
        let mut target = connection.target(&TargetSpec { columns: Some(&names), ..spec })?;
        let rules = Rules {
            fit: Fit::AsDeclared,
            empty_as_null: true,
            rounds_to_integers: true,
            fractions: Some(true),
        };
        let adapter = Adapter::new(
            row.schema_ref(),
            target.columns(),
            target.screen(),
            &vec![rules; names.len()],
            job.conventions(),
        )?;
        let (row, rejections) = adapter.adapt(&row)?;
        let refused = |reason: &str| {
            Error::new(format!("the row does not fit: {reason}"))
                .help("widen the column, or leave it out")
        };
        rejections.first().map_or(Ok(()), |rejection| Err(refused(&rejection.reason)))?;
        target.transact(Step::Begin)?;
        match target.load(&mut std::iter::once(Ok(row)))? {
            Some(refusal) => Err(refused(&refusal.reason)),
            None => target.transact(Step::Commit),
        }
    }
}

impl Handler for OutcomeTable {
    fn handle(
        &self,
        _: Stage,
        _: &serde_json::Value,
        report: &Report,
        job: &JobContext,
    ) -> Result<()> {
        self.database.create()?;
        let (row, mut connection) = (self.row(report)?, self.database.connect(job)?);
        let recorded = self.create_if_missing(&row, connection.as_mut());
        let recorded = recorded.and_then(|()| self.insert(&row, connection.as_mut(), job));
        recorded.map_err(|error| error.at(&self.params.table))
    }
}
