//! The reader's side of an incremental job: from the watermark of all its tables to their splits.

use chrono::Utc;
use datax_arrow_engine::{
    Increment, IncrementalSource, JobContext, Result, Since, SplitAdvice, Watermark,
};

use super::incremental::{Facts, Position};
use super::selection::{Selection, column_names};
use super::source::View;
use super::{Part, SqlReader};
use crate::connection::{Connection, OpenTransactions};
use crate::schema::quoted;

/// How long a transaction may have been open, where the server does not say.
const ASSUMED_TRANSACTION_SECONDS: i64 = 3600;

pub(super) struct Survey {
    home: String,
    open_since: Option<i64>,
}

impl IncrementalSource<Part> for SqlReader {
    fn is_incremental(&self) -> bool {
        self.session.params.incremental.is_some()
    }

    fn split_since(
        &self,
        since: Since<'_>,
        advice: SplitAdvice,
        job: &JobContext,
    ) -> Result<Increment<Part>> {
        let earlier: Vec<Position> =
            since.watermark.map(Watermark::parse).transpose()?.unwrap_or_default();
        let (surveys, view, mut deltas) = (self.surveys(job)?, self.early_view(job)?, Vec::new());
        for selection in &self.selections {
            let Survey { home, open_since } = &surveys[selection.database];
            let delta = self.with_connection(selection.database, &view, job, |connection| {
                let (columns, key) = self.columns_and_key(selection, connection)?;
                let facts = Facts {
                    database: selection.database,
                    home: home.clone(),
                    columns,
                    key,
                    open_since: *open_since,
                    upserts: advice.may_repeat_rows,
                    may_start_again: since.may_start_again,
                };
                let cursor = self.cursor(selection, connection)?;
                cursor
                    .map(|mut it| it.advance(position_of(selection, &earlier), &facts))
                    .transpose()
            });
            deltas.extend(delta?);
        }
        let positions: Vec<&Position> = deltas.iter().map(|delta| &delta.position).collect();
        let summary = match &positions[..] {
            [only] => only.summary(),
            all => Vec::from_iter(all.iter().map(|it| format!("{}: {}", it.table, it.summary())))
                .join(", "),
        };
        let watermark = Some(Watermark::new(summary, positions)?);
        Ok(Increment { splits: self.split_all(&deltas, advice, job)?, watermark })
    }

    fn overlaps(&self, other: &Watermark, job: &JobContext) -> Result<bool> {
        let positions: Vec<Position> = other.parse()?;
        for selection in &self.selections {
            let Some(position) = position_of(selection, &positions) else { continue };
            let overlaps =
                self.with_connection(selection.database, &View::Own, job, |connection| {
                    self.cursor(selection, connection)?
                        .map_or(Ok(false), |mut it| it.overlaps(position))
                });
            if overlaps? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl SqlReader {
    /// A transaction that a snapshot does not show may have ended by the time of a later question.
    fn surveys(&self, job: &JobContext) -> Result<&[Survey]> {
        if let Some(surveys) = self.session.surveys.get() {
            return Ok(surveys);
        }
        let survey = |connection: &mut dyn Connection| {
            let now = Utc::now().timestamp();
            let open_since = match connection.open_transactions()? {
                OpenTransactions::None => None,
                OpenTransactions::Since(age) => Some(now - age.as_secs() as i64),
                OpenTransactions::Unknown => Some(now - ASSUMED_TRANSACTION_SECONDS),
            };
            let home = match self.session.tracks_runs {
                true => self.session.dialect.catalog()?.home(connection)?,
                false => String::new(),
            };
            Ok(Survey { home, open_since })
        };
        let databases = 0..self.session.databases.len();
        let surveys = databases.map(|number| self.with_connection(number, &View::Own, job, survey));
        let surveys = surveys.collect::<Result<Vec<_>>>()?;
        Ok(self.session.surveys.get_or_init(|| surveys))
    }

    /// The table's own columns that the job reads, and its primary key if that is among them.
    fn columns_and_key(
        &self,
        selection: &Selection,
        connection: &mut dyn Connection,
    ) -> Result<(Vec<String>, Vec<String>)> {
        let (dialect, table) =
            (self.session.dialect, selection.table.as_deref().unwrap_or_default());
        let name_in = |sql: &str| (dialect.parse_name)(sql.trim()).map(|it| it.name);
        let mut columns = Vec::new();
        for entry in self.session.params.column.iter().map(|entry| entry.trim()) {
            // An expression may give another value each time, and a number is a constant.
            let is_column =
                name_in(entry).is_some() && !entry.starts_with(|c: char| c.is_ascii_digit());
            if entry == "*" {
                columns.extend(column_names(connection, table, dialect.quote)?);
            } else if is_column && !is_pseudo_column(entry) {
                columns.push(entry.to_owned());
            }
        }
        let name = selection.listed.clone().or_else(|| (dialect.parse_name)(table));
        let Some(name) = name.filter(|_| self.session.tracks_runs) else {
            return Ok((columns, Vec::new()));
        };
        let catalog = dialect.catalog()?;
        let Some(found) = catalog.find(connection, &name)?.filter(|relation| relation.is_table())
        else {
            return Ok((columns, Vec::new()));
        };
        let indexes = catalog.definition(connection, &found.table)?.indexes;
        let is_read = |key: &String| {
            columns.iter().any(|it| name_in(it).is_some_and(|it| it.eq_ignore_ascii_case(key)))
        };
        let key = indexes.iter().find(|index| index.is_primary && index.columns().all(is_read));
        let key = key
            .iter()
            .flat_map(|index| index.columns())
            .map(|name| quoted(name, dialect.quote))
            .collect();
        Ok((columns, key))
    }
}

fn is_pseudo_column(entry: &str) -> bool {
    let entry = entry.to_lowercase();
    ["_source_", "current_", "localtime", "sysdate", "systimestamp", "utc_"]
        .iter()
        .any(|it| entry.starts_with(it))
        || ["null", "rownum"].contains(&entry.as_str())
}

fn position_of<'a>(selection: &Selection, positions: &'a [Position]) -> Option<&'a Position> {
    positions
        .iter()
        .find(|it| (it.database, Some(&it.table)) == (selection.database, selection.table.as_ref()))
}
