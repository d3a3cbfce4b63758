//! The reader of every SQL database.
//!
//! It holds at most one connection for each running task, and one more for each snapshot.

mod capture;
mod cursor_params;
mod incremental;
mod inventory;
mod log;
mod many;
mod nanos;
mod params;
mod planner;
mod selection;
mod since;
mod snapshot;
mod source;
mod split;
mod tasks;
mod unify;

use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema, SchemaRef};
use datax_arrow_engine::{
    Batch, Error, ErrorKind, Identified, Identity, JobContext, Origin, Output, Reader,
    ReaderAbilities, Result, Source, Split, SplitAdvice, Table, TablePatterns, Timing, Want, Wants,
};
use incremental::{Cursor, Pick};
use many::Group;
pub(crate) use params::Params;
use params::{Subject, ZeroDates};
use selection::Selection;
use serde::{Deserialize, Serialize};
use snapshot::Moment;
use source::{SourceDatabase, View};
use unify::{Widener, common_field};

use crate::connection::{Connection, Scan, ServerOptions, try_for_all};
use crate::database::{Database, Login, Pool, lock};
use crate::dialect::{Dialect, Snapshots};
use crate::products::Product;

/// No new connection can join a frozen snapshot. So when a task's writer fails, the rest of its rows
/// are read and dropped for this long, to save the connection for another attempt.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

/// What a job reads from. It owns the connections and the snapshot, for one reader or for many.
struct Session {
    dialect: &'static Dialect,
    has_catalog: bool,
    tracks_runs: bool,
    params: Params,
    patterns: TablePatterns,
    wants_snapshot: bool,
    databases: Vec<SourceDatabase>,
    pool: Pool,
    /// Set once it has handed out a reader for each of many tables.
    group: OnceLock<Group>,
    /// For an incremental job, what each database has said before its snapshot was taken.
    surveys: OnceLock<Vec<since::Survey>>,
    /// Set if the job has `changes`.
    captured: Option<capture::Captured>,
}

pub(crate) struct SqlReader {
    session: Arc<Session>,
    selections: Vec<Selection>,
    wants: Wants,
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Part {
    selection: usize,
    condition: Option<String>,
    /// Whether the condition names pages, which hold other rows in another snapshot.
    is_by_pages: bool,
    view: View,
    /// Set if it is one of several parts of a table that must all show one moment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    moment: Option<Moment>,
    /// More rows to read, for an incremental job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pick: Option<Pick>,
}

impl SqlReader {
    pub fn new(
        product: &Product,
        (login, mut params, patterns): (Login, Params, TablePatterns),
        job: &JobContext,
    ) -> Result<Self> {
        params.check(job)?;
        let options = ServerOptions {
            mandatory_encoding: params.encoding()?,
            visible_rows_only: params.visible_rows_only,
            rejects_zero_dates: params.zero_dates == ZeroDates::Dirty,
            ..product.options()
        };
        let dialect = product.dialect;
        if !patterns.is_empty() {
            dialect.catalog().map_err(|error| error.key("tables"))?;
        }
        let (mut databases, mut selections, mut seen) = (Vec::new(), Vec::new(), Vec::new());
        for (index, entry) in params.connection.iter().enumerate() {
            let key = format!("connection[{index}]");
            // Entries with one URL are one database, with one snapshot.
            let database =
                seen.iter().position(|urls| *urls == &entry.jdbc_url).unwrap_or(seen.len());
            if database == seen.len() {
                let open = |url: &String| Database::new(url, &login, dialect, options, job);
                let candidates = source::readable(&entry.jdbc_url, open, job);
                let candidates = candidates.map_err(|error| error.key(format!("{key}.jdbcUrl")))?;
                let exports = !matches!(dialect.snapshots, Snapshots::None | Snapshots::Locking);
                databases.push(SourceDatabase::new(candidates, exports));
                seen.push(&entry.jdbc_url);
            }
            if !patterns.is_empty() {
                params.check_names_none()?;
                continue;
            }
            let subjects = entry.subjects().map_err(|error| error.key(&key))?;
            let is_alone = subjects.len() == 1;
            selections.extend(subjects.into_iter().map(|subject| match subject {
                Subject::Table(table) => {
                    Selection { is_alone, ..Selection::of_table(database, &key, table) }
                }
                Subject::Query(select) => {
                    Selection { database, key: key.clone(), select, ..Selection::default() }
                }
            }));
        }
        let by_default = (dialect.snapshots == Snapshots::Exported || !patterns.is_empty())
            && !product.compatible_only;
        let captured = capture::Captured::new(product, &params, &selections)?;
        let session = Session {
            captured,
            dialect,
            has_catalog: product.has_catalog(),
            tracks_runs: product.tracks_runs(),
            wants_snapshot: params.consistent_snapshot.unwrap_or(by_default),
            params,
            patterns,
            databases,
            pool: Pool::default(),
            group: OnceLock::new(),
            surveys: OnceLock::new(),
        };
        Ok(Self::of(Arc::new(session), selections))
    }

    fn of(session: Arc<Session>, selections: Vec<Selection>) -> Self {
        Self { session, selections, wants: Wants::new(Vec::new()) }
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

    /// A connection that sees `view`, which is given back unless `work` fails.
    fn with_connection<T>(
        &self,
        number: usize,
        view: &View,
        job: &JobContext,
        work: impl FnOnce(&mut dyn Connection) -> Result<T>,
    ) -> Result<T> {
        let source = &self.session.databases[number];
        if matches!(view, View::Frozen) {
            let mut connection = source.take_frozen(job)?;
            let outcome = work(connection.as_mut());
            source.return_frozen(outcome.is_ok().then_some(connection));
            return outcome;
        }
        // A connection that has not joined the snapshot must not serve a task that reads it.
        let kind =
            if matches!(view, View::Own) { number } else { number + self.session.databases.len() };
        let join = |connection: &mut dyn Connection| match view {
            View::Exported(token) => connection.join_snapshot(token),
            _ => Ok(()),
        };
        let mut connection = self.session.pool.take(kind, source.database(), job, join)?;
        let outcome =
            work(connection.as_mut()).inspect_err(|error| self.session.pool.close_after(error))?;
        self.session.pool.give_back(kind, connection);
        Ok(outcome)
    }

    fn cursor<'a>(
        &'a self,
        selection: &'a Selection,
        connection: &'a mut dyn Connection,
    ) -> Result<Option<Cursor<'a>>> {
        let (Some(params), Some(table)) = (&self.session.params.incremental, &selection.table)
        else {
            return Ok(None);
        };
        Cursor::new(
            params,
            (table, self.session.params.filter.as_deref()),
            self.session.dialect,
            connection,
        )
        .map(Some)
    }

    fn resolve(&mut self, number: usize, job: &JobContext) -> Result<()> {
        let source = &self.session.databases[number];
        let mut connection = match self.session.group.get() {
            Some(_) => self.session.pool.take(number, source.database(), job, |_| Ok(()))?,
            None => source.choose(&self.session.params, job)?,
        };
        let Session { params, dialect, group, .. } = &*self.session;
        let resolve = |connection: &mut dyn Connection, selection: &Selection| {
            let (mut selection, database) = (selection.clone(), &source.database().url.database);
            selection.resolve(connection, params, database, dialect.quote).map(|()| selection)
        };
        let own: Vec<&mut Selection> =
            self.selections.iter_mut().filter(|each| each.database == number).collect();
        let resolved = match group.get() {
            Some(group) => vec![group.resolve(own[0], connection.as_mut(), resolve)?],
            None => try_for_all(connection.as_mut(), &own, |it, selection| resolve(it, selection))?,
        };
        for (selection, resolved) in own.into_iter().zip(resolved) {
            *selection = resolved;
        }
        for selection in self.selections.iter().filter(|each| each.database == number) {
            self.cursor(selection, connection.as_mut())?;
        }
        // Nothing of ours may be in the way of the writer's `preSql`, or time out during it. With
        // many tables, a login for each would take longer than all else.
        if let Some(group) = self.session.group.get() {
            group.bytes.fetch_add(self.selections[0].facts.bytes.unwrap_or(0), Ordering::Relaxed);
            self.session.pool.give_back(number, connection);
        }
        Ok(())
    }

    fn selection(&self, part: &Part) -> Result<&Selection> {
        self.selections
            .get(part.selection)
            .ok_or_else(|| Error::new("the split belongs to another job"))
    }

    /// The inner error is that of a writer which has stopped, where the connection is still of use.
    fn scan(
        &self,
        part: &Part,
        connection: &mut dyn Connection,
        output: &mut Output<'_>,
    ) -> Result<Result<()>> {
        let selection = &self.selections[part.selection];
        let own_schema = Arc::new(Schema::new(selection.fields(&self.wants)));
        let widener = Widener::new(&own_schema, output.schema(), output.job().conventions())?;
        let source = Source::rows(selection.label(part.condition.as_deref()));
        let mut next_row = 1;
        let query =
            selection.query(self.session.params.filter.as_deref(), part.condition.as_deref());
        let scan = Scan { query: &query, schema: &own_schema, wants: &self.wants };
        let _timing = Timing::of(&query);
        let mut stopped: Option<(Instant, Error)> = None;
        let mut sink = |records: RecordBatch, mut rejections| {
            if let Some((since, error)) = &stopped {
                output.job().check_cancelled()?;
                return if since.elapsed() < DRAIN_TIMEOUT { Ok(()) } else { Err(error.clone()) };
            }
            if records.schema_ref().fields() != own_schema.fields() {
                return Err(
                    Error::new("its columns changed while the job ran").help("run the job again")
                );
            }
            let records = widener.widen(&records, &mut rejections)?;
            let batch = Batch { records, origin: Origin::consecutive(&source, next_row) };
            next_row += batch.num_rows() as u64;
            output.advance(batch.num_bytes() as u64);
            match output.send_except(batch, rejections) {
                Err(error)
                    if error.kind() == ErrorKind::Cancelled
                        && matches!(part.view, View::Frozen) =>
                {
                    stopped = Some((Instant::now(), error));
                    Ok(())
                }
                sent => sent,
            }
        };
        connection.scan(&scan, &mut sink)?;
        if let Some(pick) = &part.pick {
            pick.scan(
                (selection, self.session.params.filter.as_deref()),
                &scan,
                connection,
                &mut sink,
            )?;
        }
        Ok(stopped.map_or(Ok(()), |(_, error)| Err(error)))
    }
}

impl Reader for SqlReader {
    type Split = Part;

    fn is_database(&self) -> bool {
        true
    }

    fn abilities() -> ReaderAbilities<Self> {
        ReaderAbilities::none()
            .with_identity()
            .with_tables()
            .with_definition()
            .with_increments()
            .with_changes()
            .with_renewal()
    }

    fn init(&mut self, job: &JobContext) -> Result<SchemaRef> {
        (0..self.session.databases.len()).try_for_each(|number| self.resolve(number, job))?;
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

    fn negotiate(&mut self, offered: SchemaRef, wants: &Wants) -> Result<SchemaRef> {
        self.wants.clone_from(wants);
        for (want, field) in self.wants.columns.iter_mut().zip(offered.fields()) {
            let is_instant = matches!(field.data_type(), DataType::Timestamp(_, Some(_)));
            if wants.offsets && is_instant && *want == Want::Text {
                *want = Want::Any;
            }
        }
        self.note_delivery();
        Ok(self.schema())
    }

    fn split(&self, advice: SplitAdvice, job: &JobContext) -> Result<Vec<Split<Part>>> {
        if let Some(group) = self.session.group.get() {
            group.warn_of_others(job);
        }
        self.split_all(&[], advice, job)
    }

    fn resume(&self, parts: Vec<Part>, job: &JobContext) -> Result<Option<Vec<Part>>> {
        self.renew_snapshots(parts, job)
    }

    fn read(&self, part: Part, output: &mut Output<'_>) -> Result<()> {
        let selection = self.selection(&part)?;
        let job = output.job();
        self.with_connection(selection.database, &part.view, job, |connection| {
            self.scan(&part, connection, output).map_err(|error| error.at(selection.name()))
        })?
    }

    fn close(&self) {
        self.session.pool.close();
        for source in &self.session.databases {
            source.held().clear();
        }
        if let Some(group) = self.session.group.get() {
            *lock(&group.view) = None;
        }
    }
}

impl Identified for SqlReader {
    fn identity(&self) -> Identity {
        let Session { databases, params, patterns, .. } = &*self.session;
        let mut places = Vec::new();
        for (number, database) in databases.iter().enumerate() {
            let own = self.selections.iter().filter(|each| each.database == number);
            let mut subjects: Vec<&str> =
                own.map(|each| each.table.as_deref().unwrap_or(&each.select)).collect();
            if subjects.is_empty() && !patterns.is_empty() {
                subjects.push(Table::PLACEHOLDER);
            }
            places.push(format!("{} {}", database.identity(), subjects.join(", ")));
        }
        // Jobs that follow other tables of one database each need a log of their own.
        let filter = match self.session.captured {
            Some(_) => format!("changes {patterns}"),
            None => params.filter.clone().unwrap_or_default(),
        };
        Identity { place: places.join(", "), filter }
    }
}
