//! Tells rows apart by some of their columns, in 16 bytes each.

use std::hash::{BuildHasher, Hash, Hasher, RandomState};

use arrow::array::ArrayRef;
use datax_arrow_engine::Result;

use crate::iceberg::spec::{Column, Values};

/// Two hashes with secret seeds, so that no data can be made to collide. By chance, a thousand
/// million keys do so once in 10^20 runs.
#[derive(Clone, Default)]
pub(crate) struct Keys([RandomState; 2]);

impl Keys {
    /// One for each row of `arrays`, which are the values of `columns`.
    pub fn of(&self, arrays: &[ArrayRef], columns: &[Column]) -> Result<Vec<u128>> {
        let values = arrays.iter().zip(columns).map(|(array, it)| Values::new(array, &it.kind));
        let values = values.collect::<Result<Vec<_>>>()?;
        let key = |row: usize| {
            let [high, low] = self.0.each_ref().map(|seed| {
                let mut hasher = seed.build_hasher();
                values.iter().for_each(|values| values.get(row).hash(&mut hasher));
                u128::from(hasher.finish())
            });
            high << 64 | low
        };
        Ok((0..arrays.first().map_or(0, |array| array.len())).map(key).collect())
    }
}
