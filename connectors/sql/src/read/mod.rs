//! The reader of every SQL database.
//!
//! It holds at most one connection for each running task, and one more for each snapshot.

mod params;
mod planner;
mod selection;
mod source;
mod split;
mod unify;

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use datax_arrow_engine::{
    Batch, Error, ErrorKind, JobContext, Origin, Output, Reader, Result, Source, Split,
    SplitAdvice, Want, Wants,
};
pub(crate) use params::Params;
use params::Subject;
use planner::Planner;
use selection::Selection;
use serde::{Deserialize, Serialize};
use source::{SourceDatabase, View};
use unify::{Widener, common_field};

use crate::database::{Database, Login, Pool};
use crate::dialect::{Connection, Scan, ServerOptions, TableFacts};
use crate::products::Product;

pub(crate) struct SqlReader {
    params: Params,
    wants_snapshot: bool,
    databases: Vec<SourceDatabase>,
    selections: Vec<Selection>,
    wants: Wants,
    pool: Pool,
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Part {
    selection: usize,
    condition: Option<String>,
    /// Whether the condition names pages, which hold other rows in another snapshot.
    is_by_pages: bool,
    view: View,
}

impl SqlReader {
    pub fn new(
        product: &Product,
        (login, mut params): (Login, Params),
        job: &JobContext,
    ) -> Result<Self> {
        params.check(job)?;
        let options = ServerOptions { mandatory_encoding: params.encoding()?, ..product.options() };
        let dialect = product.dialect;
        let (mut databases, mut selections, mut seen) = (Vec::new(), Vec::new(), Vec::new());
        for (index, entry) in params.connection.iter().enumerate() {
            let key = format!("connection[{index}]");
            // Entries with one URL are one database, with one snapshot.
            let database =
                seen.iter().position(|urls| *urls == &entry.jdbc_url).unwrap_or(seen.len());
            if database == seen.len() {
                let candidates = entry
                    .jdbc_url
                    .iter()
                    .map(|url| Database::new(url, &login, dialect, options, job));
                let candidates =
                    candidates.collect::<Result<Vec<_>>>().and_then(|all| match all.is_empty() {
                        true => {
                            Err(Error::new("the list is empty").help("give the database's URL"))
                        }
                        false => Ok(all),
                    });
                let candidates = candidates.map_err(|error| error.key(format!("{key}.jdbcUrl")))?;
                databases.push(SourceDatabase::new(candidates, dialect.exports_snapshots));
                seen.push(&entry.jdbc_url);
            }
            let subjects = entry.subjects().map_err(|error| error.key(&key))?;
            let is_alone = subjects.len() == 1;
            selections.extend(subjects.into_iter().map(|subject| {
                let (table, select) = match subject {
                    Subject::Table(table) => (Some(table), String::new()),
                    Subject::Query(query) => (None, query),
                };
                let (key, facts) = (key.clone(), TableFacts::default());
                Selection { database, key, table, is_alone, select, columns: Vec::new(), facts }
            }));
        }
        let by_default = dialect.exports_snapshots && !product.compatible_only;
        let wants_snapshot = params.consistent_snapshot.unwrap_or(by_default);
        Ok(Self {
            params,
            wants_snapshot,
            databases,
            selections,
            wants: Wants::new(Vec::new()),
            pool: Pool::default(),
        })
    }

    /// The fields that hold the columns of every selection, as they will be delivered.
    fn schema(&self) -> SchemaRef {
        let all = self.selections.iter().map(|selection| selection.fields(&self.wants));
        let common = all.reduce(|a, b| {
            let pairs = a.iter().zip(&b).zip(&self.wants.columns);
            pairs.map(|((a, b), want)| common_field(a, b, want)).collect()
        });
        Arc::new(Schema::new(common.unwrap_or_default()))
    }

    fn split_database(
        &self,
        number: usize,
        planner: &Planner<'_>,
        with_snapshot: bool,
    ) -> Result<Vec<Split<Part>>> {
        let (source, job) = (&self.databases[number], planner.job);
        let selections =
            || self.selections.iter().enumerate().filter(|(_, each)| each.database == number);
        let mut connection = self.pool.take(number, || source.database().connect(job))?;
        let mut ranges = Vec::new();
        for (index, selection) in selections() {
            let found = planner.ranges(selection, connection.as_mut(), with_snapshot);
            let found =
                found.map_err(|error| error.at(format!("cannot split {}", selection.name())))?;
            ranges.extend(found.into_iter().map(|range| (index, range)));
        }

        let view = if with_snapshot && ranges.len() > 1 {
            match self.share_snapshot(number, connection, ranges.len(), job) {
                Err(error)
                    if self.params.consistent_snapshot.is_none()
                        && error.kind() == ErrorKind::Fatal =>
                {
                    job.warn(format!(
                        "tasks read the source at different moments: {}",
                        error.message()
                    ));
                    return self.split_database(number, planner, false);
                }
                view => view.map_err(|error| error.key("consistentSnapshot"))?,
            }
        } else {
            self.pool.give_back(number, connection);
            View::Own
        };
        let splits = ranges.into_iter().map(|(selection, range)| {
            let name = self.selections[selection].label(range.condition.as_deref());
            let part = Part {
                selection,
                condition: range.condition,
                is_by_pages: range.is_by_pages,
                view: view.clone(),
            };
            let mut split = Split::new(part, name).with_resource(source.database().url.address());
            split.size = range.bytes;
            split
        });
        Ok(splits.collect())
    }

    fn share_snapshot(
        &self,
        number: usize,
        mut connection: Box<dyn Connection>,
        tasks: usize,
        job: &JobContext,
    ) -> Result<View> {
        let selections = || self.selections.iter().filter(|each| each.database == number);
        let tables: Vec<&str> = selections().filter_map(|each| each.table.as_deref()).collect();
        selections().for_each(|each| connection.pin(&each.select));
        self.databases[number].share(connection, &tables, tasks.min(job.channels()), job)
    }

    fn selection(&self, part: &Part) -> Result<&Selection> {
        self.selections
            .get(part.selection)
            .ok_or_else(|| Error::new("the split belongs to another job"))
    }

    fn scan(
        &self,
        part: &Part,
        connection: &mut dyn Connection,
        output: &mut Output<'_>,
    ) -> Result<()> {
        let selection = &self.selections[part.selection];
        let own_schema = Arc::new(Schema::new(selection.fields(&self.wants)));
        let widener = Widener::new(&own_schema, output.schema(), output.job().conventions())?;
        let source = Source::rows(selection.label(part.condition.as_deref()));
        let mut next_row = 1;
        let query = selection.query(self.params.filter.as_deref(), part.condition.as_deref());
        let scan = Scan { query: &query, schema: &own_schema, wants: &self.wants };
        connection.scan(&scan, &mut |records, mut rejections| {
            if records.schema_ref().fields() != own_schema.fields() {
                return Err(
                    Error::new("its columns changed while the job ran").help("run the job again")
                );
            }
            let records = widener.widen(&records, &mut rejections)?;
            let batch = Batch { records, origin: Origin::consecutive(&source, next_row) };
            next_row += batch.num_rows() as u64;
            output.advance(batch.num_bytes() as u64);
            output.send_except(batch, rejections)
        })
    }
}

impl Reader for SqlReader {
    type Split = Part;

    fn is_database(&self) -> bool {
        true
    }

    fn init(&mut self, job: &JobContext) -> Result<SchemaRef> {
        for (number, source) in self.databases.iter_mut().enumerate() {
            self.pool.close();
            let mut connection = source.choose(&self.params, job)?;
            for selection in self.selections.iter_mut().filter(|each| each.database == number) {
                selection.resolve(
                    connection.as_mut(),
                    &self.params,
                    &source.database().url.database,
                )?;
            }
            self.pool.give_back(number, connection);
        }
        // Nothing of ours may be in the way of the writer's `preSql`, or time out during it.
        self.pool.close();

        let first = &self.selections[0];
        if let Some(other) =
            self.selections.iter().find(|each| each.columns.len() != first.columns.len())
        {
            let (a, b) = (first.columns.len(), other.columns.len());
            let cause = format!("{} has {a} columns, but {} has {b}", first.name(), other.name());
            return Err(Error::new(cause)
                .key(&other.key)
                .help("read the same columns from each, or give each an entry of `job.content`"));
        }
        self.wants = Wants::new(vec![Want::Any; first.columns.len()]);
        Ok(self.schema())
    }

    fn negotiate(&mut self, _: SchemaRef, wants: &Wants) -> Result<SchemaRef> {
        self.wants.clone_from(wants);
        Ok(self.schema())
    }

    fn split(&self, advice: SplitAdvice, job: &JobContext) -> Result<Vec<Split<Part>>> {
        let planner = Planner { params: &self.params, advice, selections: &self.selections, job };
        let mut splits = Vec::new();
        for number in 0..self.databases.len() {
            splits.extend(self.split_database(number, &planner, self.wants_snapshot)?);
        }
        splits.sort_by_key(|split| split.part.selection);
        Ok(splits)
    }

    fn resume(&self, mut parts: Vec<Part>, job: &JobContext) -> Result<Option<Vec<Part>>> {
        if parts.iter().any(|part| part.is_by_pages) {
            return Ok(None);
        }
        job.warn("a snapshot does not outlive its process: the remaining tasks read the source as it is now");
        let (tasks, mut views) = (parts.len(), vec![None; self.databases.len()]);
        for part in parts.iter_mut().filter(|part| !matches!(part.view, View::Own)) {
            let number = self.selection(part)?.database;
            part.view = match &mut views[number] {
                Some(view) => View::clone(view),
                none => {
                    let connection = self.databases[number].database().connect(job)?;
                    none.insert(self.share_snapshot(number, connection, tasks, job)?).clone()
                }
            };
        }
        Ok(Some(parts))
    }

    fn read(&self, part: Part, output: &mut Output<'_>) -> Result<()> {
        let selection = self.selection(&part)?;
        let (number, job) = (selection.database, output.job());
        let source = &self.databases[number];
        let mut connection = match part.view {
            View::Frozen => source.take_frozen()?,
            _ => self.pool.take(number, || source.connect(&part.view, job))?,
        };
        self.scan(&part, connection.as_mut(), output)
            .inspect_err(|error| self.pool.close_after(error))
            .map_err(|error| error.at(selection.name()))?;
        match part.view {
            View::Frozen => source.held().push(connection),
            _ => self.pool.give_back(number, connection),
        }
        Ok(())
    }

    fn close(&self) {
        self.pool.close();
        self.databases.iter().for_each(|source| source.held().clear());
    }
}
