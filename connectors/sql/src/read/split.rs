//! Cuts a table into ranges.
//!
//! The first and the last range have no outer bound, neighbours share one literal, and nulls have a
//! range of their own. So every row is in exactly one, however stale or skewed the estimates are.

use std::collections::BTreeSet;

use datax_arrow_engine::{Error, Result};

use crate::connection::{Connection, Keys, Pages, SourceColumn, TableFacts};

/// With this many sampled keys for each range, the largest is rarely a third above the mean.
const SAMPLES_PER_RANGE: usize = 200;

/// Joins the conditions that there are. Each gets its own lines, since it may end in a comment.
pub(super) fn all_of<'a>(conditions: impl IntoIterator<Item = Option<&'a str>>) -> Option<String> {
    let wrapped: Vec<String> =
        conditions.into_iter().flatten().map(|sql| format!("({sql}\n)")).collect();
    (!wrapped.is_empty()).then(|| wrapped.join(" AND "))
}

pub(super) fn key_column(
    connection: &mut dyn Connection,
    table: &str,
    key: &str,
) -> Result<SourceColumn> {
    let columns = connection.describe(&format!("SELECT {key} FROM {table}"))?;
    let [column] = <[_; 1]>::try_from(columns)
        .map_err(|_| Error::new("it is not one column").help("name one"))?;
    Ok(column)
}

pub(super) fn by_pages(pages: Pages, count: usize) -> Vec<String> {
    let count = (count as u64).min(pages.count).max(1);
    let bound = |index: u64| if index == count { u64::MAX } else { pages.count * index / count };
    (0..count).map(|index| (pages.condition)(bound(index)..bound(index + 1))).collect()
}

/// A column to split a table by.
pub(super) struct KeySplit<'a> {
    pub connection: &'a mut dyn Connection,
    pub table: &'a str,
    pub facts: &'a TableFacts,
    pub filter: Option<&'a str>,
    pub key: &'a str,
    pub is_integer: bool,
}

impl KeySplit<'_> {
    /// The conditions of up to `count` ranges of the keys that are not null, or none if there are
    /// no such keys.
    pub fn ranges(&mut self, count: usize) -> Result<Vec<String>> {
        let Self { table, key, .. } = *self;
        let has_key =
            all_of([self.filter, Some(&format!("{key} IS NOT NULL"))]).unwrap_or_default();
        let keys = Keys { table, column: key, condition: &has_key };
        // Not every type that can be sorted has a `MIN`.
        if !self.is_integer {
            let sample = self.sample(&keys, count)?;
            let ranges = (!sample.is_empty()).then(|| conditions(key, &quantiles(&sample, count)));
            return Ok(ranges.unwrap_or_default());
        }
        // Both pass over nulls anyway, and MariaDB would scan the whole index for `IS NOT NULL`.
        let filter = all_of([self.filter]).map_or(String::new(), |sql| format!(" WHERE {sql}"));
        let row = self.one_row(&format!("SELECT MIN({key}), MAX({key}) FROM {table}{filter}"))?;
        let [Some(least), Some(greatest)] = &row[..] else { return Ok(Vec::new()) };
        let bounds = match (
            least.parse::<i64>().map(i128::from).or(least.parse::<u64>().map(i128::from)),
            greatest.parse::<i128>(),
        ) {
            (Ok(least), Ok(greatest)) if greatest <= u64::MAX.into() => self
                .integer_bounds(&keys, least, greatest, count)?
                .iter()
                .map(i128::to_string)
                .collect(),
            _ => quantiles(&self.sample(&keys, count)?, count),
        };
        Ok(conditions(key, &bounds))
    }

    /// As many ranges as DataX makes: even ones if the keys are spread evenly, and else by quantile.
    fn integer_bounds(
        &mut self,
        keys: &Keys<'_>,
        least: i128,
        greatest: i128,
        count: usize,
    ) -> Result<Vec<i128>> {
        let even = even_bounds(least, greatest, count);
        if even.is_empty() || self.are_even(&even)? {
            return Ok(even);
        }
        let sampled = quantiles(&self.sample(keys, count)?, even.len() + 1);
        let mut bounds: BTreeSet<i128> =
            sampled.iter().filter_map(|key| key.parse().ok()).collect();
        for bound in &even {
            if bounds.len() < even.len() {
                bounds.insert(*bound);
            }
        }
        Ok(bounds.into_iter().collect())
    }

    fn are_even(&mut self, bounds: &[i128]) -> Result<bool> {
        let bounds: Vec<String> = bounds.iter().map(i128::to_string).collect();
        let mut estimates = Vec::new();
        for range in conditions(self.key, &bounds) {
            let condition = all_of([self.filter, Some(&range)]).unwrap_or_default();
            match self.connection.estimate_rows(self.table, &condition)? {
                Some(rows) => estimates.push(rows),
                None => return Ok(false),
            }
        }
        let (least, most) = (estimates.iter().min(), estimates.iter().max());
        Ok(least.zip(most).is_some_and(|(least, most)| most / 3 <= least / 2))
    }

    fn sample(&mut self, keys: &Keys<'_>, ranges: usize) -> Result<Vec<String>> {
        let wanted = (ranges * SAMPLES_PER_RANGE) as u64;
        // A small estimate may be a stale one, and trusting it would fetch every key of a large table.
        let rows = match self.facts.rows.filter(|rows| self.filter.is_none() && *rows > 20 * wanted)
        {
            Some(rows) => rows,
            None => {
                let row = self.one_row(&format!(
                    "SELECT COUNT(*) FROM {} WHERE {}",
                    keys.table, keys.condition
                ))?;
                row.first().and_then(|count| count.as_ref()?.parse().ok()).unwrap_or_default()
            }
        };
        self.connection.sample_keys(keys, (wanted as f64 / rows.max(1) as f64).min(1.0))
    }

    fn one_row(&mut self, sql: &str) -> Result<Vec<Option<String>>> {
        self.connection.query(sql)?.pop().ok_or_else(|| Error::new(format!("`{sql}` gave no row")))
    }
}

/// The inner bounds of DataX's ranges: `count` of them, or one for each step if that is fewer.
fn even_bounds(least: i128, greatest: i128, count: usize) -> Vec<i128> {
    let gap = greatest - least;
    let count = gap.min(count as i128);
    (1..count).map(|index| least + gap / count * index + index.min(gap % count)).collect()
}

fn quantiles(sorted: &[String], count: usize) -> Vec<String> {
    let picked = (1..count).filter_map(|index| sorted.get(sorted.len() * index / count));
    let mut bounds: Vec<String> =
        picked.filter(|bound| Some(*bound) != sorted.first()).cloned().collect();
    bounds.dedup();
    bounds
}

fn conditions(key: &str, bounds: &[String]) -> Vec<String> {
    let condition = |index: usize| match (
        index.checked_sub(1).map(|below| &bounds[below]),
        bounds.get(index),
    ) {
        (None, None) => format!("{key} IS NOT NULL"),
        (None, Some(end)) => format!("{key} < {end}"),
        (Some(start), None) => format!("{key} >= {start}"),
        (Some(start), Some(end)) => format!("{key} >= {start} AND {key} < {end}"),
    };
    (0..=bounds.len()).map(condition).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn even_bounds_are_those_of_datax() {
        assert_eq!(even_bounds(1, 10, 4), [4, 6, 8]);
        assert_eq!(even_bounds(1, 4, 20), [2, 3]);
        assert!(even_bounds(5, 5, 20).is_empty());
        assert_eq!(even_bounds(i64::MIN.into(), i64::MAX.into(), 2), [0]);
    }

    #[test]
    fn ranges_leave_no_gap_at_either_end() {
        let bounds = quantiles(&["1", "1", "1", "5", "5", "9"].map(String::from), 6);
        assert_eq!(conditions("k", &bounds), ["k < 5", "k >= 5 AND k < 9", "k >= 9"]);
        let pages = Pages { count: 10, condition: |range| format!("{range:?}") };
        assert_eq!(by_pages(pages, 3), ["0..3", "3..6", &format!("6..{}", u64::MAX)]);
    }
}
