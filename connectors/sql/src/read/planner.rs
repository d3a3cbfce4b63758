//! Decides the tasks of one database: DataX's, and more where a table is large.

use datax_arrow_engine::{JobContext, Result, SplitAdvice, Tag};

use super::params::Params;
use super::selection::Selection;
use super::split::{KeySplit, by_pages, key_column};
use crate::connection::{Connection, TableFacts};

const DEFAULT_SPLIT_FACTOR: usize = 5;

pub(super) struct Planner<'a> {
    pub params: &'a Params,
    pub advice: SplitAdvice,
    pub selections: usize,
    /// Of all that the job reads.
    pub total_bytes: u64,
    pub job: &'a JobContext,
}

/// What the tasks of one table will see.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Moments {
    /// One snapshot.
    Shared,
    /// Each the moment at which it starts, so a row whose key changes may come twice or never.
    Separate,
}

/// The rows of a selection that one task reads.
#[derive(Default)]
pub(super) struct Range {
    pub condition: Option<String>,
    pub is_by_pages: bool,
    pub bytes: Option<u64>,
}

impl Planner<'_> {
    pub fn ranges(
        &self,
        selection: &Selection,
        connection: &mut dyn Connection,
        moments: Moments,
    ) -> Result<Vec<Range>> {
        let Selection { facts, .. } = selection;
        let whole = || vec![Range { bytes: facts.bytes, ..Range::default() }];
        let Some(table) = &selection.table else { return Ok(whole()) };
        let mut by_size = self.advice.parts(facts.bytes.unwrap_or(0), self.total_bytes);
        if by_size > 1 && self.looks_across_rows(selection, connection)? {
            by_size = 1;
        }
        let by_datax = self.datax_ranges(selection);
        let may_use_pages = moments == Moments::Shared;
        // Without a snapshot, a table is split only if the job says so.
        let is_asked_for = self.params.consistent_snapshot == Some(false) || by_datax > 1;
        match moments {
            Moments::Shared if facts.lacks_snapshots => return Ok(whole()),
            Moments::Separate if !is_asked_for => return Ok(whole()),
            _ => {}
        }

        // Ranges of a key outlast the snapshot, and with it the process.
        let prefers_key = self.advice.is_resumable && facts.key.is_some();
        let is_by_place = may_use_pages && !prefers_key && self.params.split_pk.is_none();
        let address = facts.address.filter(|_| is_by_place);
        let key = match (self.params.split_pk.as_deref().or(address), facts.pages) {
            _ if by_datax.max(by_size) == 1 => return Ok(whole()),
            (Some(key), _) => key,
            (None, Some(pages)) if is_by_place => {
                let ranges = sized(by_pages(pages, by_size), facts).into_iter();
                return Ok(ranges.map(|range| Range { is_by_pages: true, ..range }).collect());
            }
            (None, _) => match &facts.key {
                Some(key) => key,
                None => return Ok(whole()),
            },
        };
        let column = key_column(connection, table, key)?;
        if !column.splittable {
            if self.params.split_pk.is_some() {
                self.job.warn(format!("{table} is read as one task: ranges of a column of the type of {key} could overlap"));
            }
            return Ok(whole());
        }
        let data_type = column.field.data_type();
        let is_integer = data_type.is_numeric() || Tag::of(&column.field).is_some();
        let filter = self.params.filter.as_deref();
        let conditions = KeySplit { connection, table, facts, filter, key, is_integer }
            .ranges(by_datax.max(by_size))?;
        if conditions.is_empty() {
            return Ok(whole());
        }
        let mut ranges = sized(conditions, facts);
        ranges.iter_mut().for_each(|range| range.is_by_pages = address.is_some());
        if self.params.split_pk.is_some() {
            ranges.push(Range {
                condition: Some(connection.is_null(key)),
                bytes: facts.bytes.map(|_| 0),
                is_by_pages: false,
            });
        }
        Ok(ranges)
    }

    /// Whether `column` gives other rows for the parts of a table than for the whole of it.
    fn looks_across_rows(
        &self,
        selection: &Selection,
        connection: &mut dyn Connection,
    ) -> Result<bool> {
        let list = self.params.column.join(" ").to_lowercase();
        let mut words = list.split(|c: char| !c.is_alphanumeric() && c != '_');
        if list.contains(":=")
            || words.any(|word| ["distinct", "distinctrow", "over", "rownum"].contains(&word))
        {
            return Ok(true);
        }
        // Only an aggregate makes a row out of none.
        Ok(list.contains('(')
            && !connection.query(&selection.query(Some("1 = 0"), None))?.is_empty())
    }

    /// DataX shares the channels among the tables, and gives a connection's only table more ranges.
    fn datax_ranges(&self, selection: &Selection) -> usize {
        let each = self.advice.channels.div_ceil(self.selections);
        let factor =
            self.params.split_factor.map_or(DEFAULT_SPLIT_FACTOR, |factor| factor.get().min(1000));
        match self.params.split_pk {
            Some(_) if each > 1 && selection.is_alone => each * factor,
            Some(_) => each,
            None => 1,
        }
    }
}

fn sized(conditions: Vec<String>, facts: &TableFacts) -> Vec<Range> {
    let bytes = facts.bytes.map(|bytes| bytes / conditions.len() as u64);
    conditions
        .into_iter()
        .map(|condition| Range { condition: Some(condition), bytes, is_by_pages: false })
        .collect()
}
