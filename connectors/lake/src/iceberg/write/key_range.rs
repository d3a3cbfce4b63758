//! Which of a table's files can have one of some keys.

use std::collections::BTreeSet;

use arrow::array::ArrayRef;
use datax_arrow_engine::Result;

use super::removal::{KeyBounds, may_overlap};
use crate::iceberg::read::Range;
use crate::iceberg::spec::{Column, DataFile, Value, Values};

/// Keys that are few are looked for one by one among a file's bounds.
const MOST_LISTED_VALUES: usize = 1 << 17;

#[derive(Default)]
pub(super) struct KeyRange {
    pub bounds: Vec<KeyBounds>,
    /// The values of the key's first column, unless they are too many.
    listed: BTreeSet<Value<'static>>,
}

impl KeyRange {
    /// `arrays` are the values of `columns`.
    pub fn widen(&mut self, arrays: &[ArrayRef], columns: &[Column]) -> Result<()> {
        for (at, (array, column)) in arrays.iter().zip(columns).enumerate() {
            let values = Values::new(array, &column.kind)?;
            let values = (0..array.len()).filter_map(|row| values.get(row));
            if at == 0 && self.listed.len() <= MOST_LISTED_VALUES {
                self.listed.extend(values.clone().map(Value::into_owned));
            }
            let Some((least, most)) = values.clone().min().zip(values.max()) else { continue };
            let (least, most) = (least.into_owned(), most.into_owned());
            match self.bounds.get_mut(at) {
                Some(KeyBounds(_, lower, upper)) => {
                    (*lower, *upper) = (least.min(lower.clone()), most.max(upper.clone()))
                }
                None => self.bounds.push(KeyBounds(column.clone(), least, most)),
            }
        }
        Ok(())
    }

    pub fn may_be_in(&self, file: &DataFile, first: &Column) -> bool {
        let Range { lower, upper, .. } = Range::of_column(file, first);
        let next = match lower {
            Some(lower) => self.listed.range(lower.into_owned()..).next(),
            None => self.listed.first(),
        };
        let may_have_one = next.is_some_and(|next| upper.is_none_or(|upper| *next <= upper));
        (may_have_one || self.listed.len() > MOST_LISTED_VALUES) && may_overlap(&self.bounds, file)
    }
}
