//! Tells the rows near a watermark apart, by 16 bytes for each.
//!
//! Watermarks store these hashes, so the way in which they are made must never change.

use std::collections::HashMap;
use std::fmt::Write;

use arrow::array::{ArrayRef, BooleanArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use datax_arrow_engine::Result;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use twox_hash::XxHash64;

/// The `id` of a row that has neither a key nor a value in the incremental column.
const NO_ID: u64 = 0;
/// The `content` that stands for any.
const ANY_CONTENT: u64 = 0;

#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub(super) struct Fingerprint {
    /// Of the incremental column and the primary key.
    id: u64,
    /// Of the other columns.
    content: u64,
}

/// A list in which one may come several times. It is stored as Base64.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Fingerprints(Vec<Fingerprint>);

/// What makes a row that is seen now the same as one that is known.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sameness {
    /// All its values, so that a row which has changed in place is new.
    Content,
    /// Its id, unless several rows have that.
    Id,
}

impl Fingerprints {
    /// Of the rows of `columns`, whose first so many are the `ids`.
    pub fn of(columns: &[ArrayRef], ids: usize) -> Result<Self> {
        let rows = columns.first().map_or(0, |column| column.len());
        let (ids, contents) = (hashes(&columns[..ids], rows)?, hashes(&columns[ids..], rows)?);
        Ok(Self(
            ids.into_iter()
                .zip(contents)
                .map(|(id, content)| Fingerprint { id, content })
                .collect(),
        ))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn extend(&mut self, more: &Self) {
        self.0.extend_from_slice(&more.0);
    }

    /// Those that are not among the `known` ones, for [`Wanted`].
    pub fn new_beside(&self, known: &Self, sameness: Sameness) -> Self {
        let (own_ids, known_ids) = (self.count_by(|row| row.id), known.count_by(|row| row.id));
        let (mut unmatched, mut new) = (known.count_by(|row| row), Vec::new());
        for &row in &self.0 {
            let is_alone = row.id != NO_ID && own_ids[&row.id] == 1;
            let has_known_id = is_alone && known_ids.get(&row.id) == Some(&1);
            if take(&mut unmatched, row) || (sameness == Sameness::Id && has_known_id) {
                continue;
            }
            // It may change in place before it is read.
            new.push(Fingerprint {
                content: if is_alone { ANY_CONTENT } else { row.content },
                ..row
            });
        }
        Self(new)
    }

    /// Whether it has several of the `known` ids, and other values under every one of them.
    pub fn has_rewritten(&self, known: &Self) -> bool {
        let (ids, rows) = (known.count_by(|row| row.id), known.count_by(|row| row));
        let again = || self.0.iter().filter(|row| row.id != NO_ID && ids.contains_key(&row.id));
        again().count() > 1 && !again().any(|row| rows.contains_key(row))
    }

    /// Whether one of them can be found only by its content.
    pub fn needs_content(&self) -> bool {
        self.0.iter().any(|row| row.content != ANY_CONTENT)
    }

    fn count_by<K: Eq + std::hash::Hash>(
        &self,
        key: impl Fn(Fingerprint) -> K,
    ) -> HashMap<K, usize> {
        let mut counts = HashMap::new();
        for row in &self.0 {
            *counts.entry(key(*row)).or_default() += 1;
        }
        counts
    }
}

/// The rows that a task still has to pick out of those that it reads.
pub(super) struct Wanted(HashMap<Fingerprint, usize>);

impl Wanted {
    pub fn new(rows: &Fingerprints) -> Self {
        Self(rows.count_by(|row| row))
    }

    pub fn pick(&mut self, rows: &Fingerprints) -> BooleanArray {
        let mut pick = |row: Fingerprint| {
            take(&mut self.0, row) || take(&mut self.0, Fingerprint { content: ANY_CONTENT, ..row })
        };
        rows.0.iter().map(|row| Some(pick(*row))).collect()
    }
}

fn take(counts: &mut HashMap<Fingerprint, usize>, row: Fingerprint) -> bool {
    counts.get_mut(&row).filter(|count| **count > 0).map(|count| *count -= 1).is_some()
}

/// Values are hashed as text, which stays the same when a column's type is widened. A row of nulls
/// has the hash 0.
fn hashes(columns: &[ArrayRef], rows: usize) -> Result<Vec<u64>> {
    let (mut hashes, mut text) = (vec![0u64; rows], String::new());
    for (index, column) in columns.iter().enumerate() {
        // The text of a time would depend on the job's zone, and an infinite one has none.
        let column = match column.data_type() {
            DataType::Timestamp(..) | DataType::Date32 => cast(column, &DataType::Int64)?,
            _ => column.clone(),
        };
        let (formatter, nulls) =
            (ArrayFormatter::try_new(&column, &FormatOptions::new())?, column.logical_nulls());
        for (row, hash) in hashes.iter_mut().enumerate() {
            if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                text.clear();
                let _ = write!(text, "{index} {}", formatter.value(row));
                *hash = XxHash64::oneshot(*hash, text.as_bytes());
            }
        }
    }
    Ok(hashes)
}

impl Serialize for Fingerprints {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let words = self.0.iter().flat_map(|row| [row.id, row.content]);
        BASE64_STANDARD
            .encode(words.flat_map(u64::to_le_bytes).collect::<Vec<_>>())
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Fingerprints {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes =
            BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(D::Error::custom)?;
        let (words, []) = bytes.as_chunks::<8>() else {
            return Err(D::Error::custom("it is cut short"));
        };
        let (rows, []) = words.as_chunks::<2>() else {
            return Err(D::Error::custom("it is cut short"));
        };
        let row = |[id, content]: &[[u8; 8]; 2]| Fingerprint {
            id: u64::from_le_bytes(*id),
            content: u64::from_le_bytes(*content),
        };
        Ok(Self(rows.iter().map(row).collect()))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{Int64Array, StringArray};

    use super::*;

    fn of(rows: &[(Option<i64>, &str)]) -> Fingerprints {
        let ids = Int64Array::from_iter(rows.iter().map(|row| row.0));
        let texts = StringArray::from_iter_values(rows.iter().map(|row| row.1));
        Fingerprints::of(&[Arc::new(ids), Arc::new(texts)], 1).unwrap()
    }

    fn picked(known: &Fingerprints, now: &Fingerprints, sameness: Sameness) -> Vec<usize> {
        Wanted::new(&now.new_beside(known, sameness)).pick(now).values().set_indices().collect()
    }

    #[test]
    fn the_hashes_are_those_that_watermarks_have_stored() {
        let id = XxHash64::oneshot(0, b"0 7");
        let content = XxHash64::oneshot(0, "0 杭".as_bytes());
        assert_eq!(of(&[(Some(7), "杭")]).0, [Fingerprint { id, content }]);
    }

    #[test]
    fn a_change_in_place_is_new_only_to_a_target_that_upserts() {
        let (known, now) = (of(&[(Some(1), "a"), (None, "n")]), of(&[(Some(1), "b"), (None, "m")]));
        assert_eq!(picked(&known, &now, Sameness::Content), [0, 1]);
        assert_eq!(picked(&known, &now, Sameness::Id), [1]);
    }

    #[test]
    fn added_rows_are_picked_once_among_equal_ones() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..200 {
            let mut row =
                || (random.bool().then(|| random.i64(0..3)), ["a", "b"][random.usize(0..2)]);
            let rows: Vec<_> = (0..8).map(|_| row()).collect();
            let (known, added) = rows.split_at(random.usize(0..8));
            let stored = serde_json::to_string(&of(known)).unwrap();
            let known = serde_json::from_str(&stored).unwrap();
            let mut found: Vec<_> =
                picked(&known, &of(&rows), Sameness::Id).into_iter().map(|at| rows[at]).collect();
            let mut added = added.to_vec();
            found.sort();
            added.sort();
            assert_eq!(found, added);
        }
    }
}
