//! Checksums of rows that depend neither on their order nor on how a type lays out a value.
//!
//! Each is a sum of hashes, so those of tasks add up, and a doubled row shows as well as a lost one.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Decimal64Type, Decimal128Type, Float64Type, Int64Type, TimeUnit,
    UInt64Type,
};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash64;

use crate::convert::{Conventions, row_texts};
use crate::{Error, Result};

#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub(crate) struct Checksum {
    pub rows: u64,
    /// Of whole rows, which shows values that have changed places within a column.
    pub whole: u64,
    /// Empty until there is a row.
    pub columns: Vec<u64>,
}

impl Checksum {
    pub fn of(columns: &[ArrayRef]) -> Result<Self> {
        let rows = columns.first().map_or(0, |column| column.len());
        let (mut of_rows, mut sums) = (vec![0u64; rows], Vec::new());
        for array in columns.iter().filter(|_| rows > 0) {
            let mut hashes = hashes(array)?;
            if let Some(nulls) = array.logical_nulls() {
                (0..rows).filter(|row| nulls.is_null(*row)).for_each(|row| hashes[row] = 0);
            }
            for (of_row, hash) in of_rows.iter_mut().zip(&hashes) {
                *of_row = XxHash64::oneshot(*of_row, &hash.to_le_bytes());
            }
            sums.push(sum(&hashes));
        }
        Ok(Self { rows: rows as u64, whole: sum(&of_rows), columns: sums })
    }

    pub fn add(&mut self, other: &Self) {
        self.rows += other.rows;
        self.whole = self.whole.wrapping_add(other.whole);
        self.columns.resize(self.columns.len().max(other.columns.len()), 0);
        self.columns
            .iter_mut()
            .zip(&other.columns)
            .for_each(|(own, more)| *own = own.wrapping_add(*more));
    }
}

fn sum(hashes: &[u64]) -> u64 {
    hashes.iter().fold(0, |sum, hash| sum.wrapping_add(*hash))
}

/// Those of nulls mean nothing.
fn hashes(array: &ArrayRef) -> Result<Vec<u64>> {
    use DataType::*;
    fn each<T: ArrowPrimitiveType>(array: &dyn Array, hash: impl Fn(T::Native) -> u64) -> Vec<u64> {
        array.as_primitive::<T>().values().iter().map(|value| hash(*value)).collect()
    }
    let bytes = |value: Option<&[u8]>| XxHash64::oneshot(0, value.unwrap_or_default());
    let nanos = |unit: &TimeUnit| match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    };
    Ok(match array.data_type() {
        Null => vec![0; array.len()],
        Binary => array.as_binary::<i32>().iter().map(bytes).collect(),
        Utf8 | LargeUtf8 | Utf8View | LargeBinary | BinaryView => {
            return hashes(&cast(array, &Binary)?);
        }
        UInt64 => each::<UInt64Type>(array, |value| number(value.into(), 0)),
        &Decimal64(_, scale) => each::<Decimal64Type>(array, |value| number(value.into(), scale)),
        &Decimal128(_, scale) => each::<Decimal128Type>(array, |value| number(value, scale)),
        // Adding zero makes the two zeros one, as most databases do.
        Float16 | Float32 | Float64 => each::<Float64Type>(&cast(array, &Float64)?, |value| {
            XxHash64::oneshot(1, &if value.is_nan() { f64::NAN } else { value + 0.0 }.to_le_bytes())
        }),
        Timestamp(unit, _) | Time64(unit) | Duration(unit) => {
            each::<Int64Type>(&cast(array, &Int64)?, |ticks| {
                number(i128::from(ticks) * nanos(unit), 0)
            })
        }
        whole if whole.is_integer() || matches!(whole, Boolean | Date32) => {
            each::<Int64Type>(&cast(array, &Int64)?, |value| number(value.into(), 0))
        }
        _ => {
            let records = arrow::array::RecordBatch::try_from_iter([("", array.clone())])
                .map_err(Error::new)?;
            let rows: Vec<usize> = (0..array.len()).collect();
            let texts = row_texts(&records, &rows, &Arc::new(Conventions::default()));
            texts.iter().map(|row| bytes(row[0].as_deref().map(str::as_bytes))).collect()
        }
    })
}

/// `1.50` and `1.5` are one number.
fn number(mut digits: i128, mut scale: i8) -> u64 {
    while scale > 0 && digits % 10 == 0 {
        (digits, scale) = (digits / 10, scale - 1);
    }
    XxHash64::oneshot(2u64.wrapping_add(scale as u64), &digits.to_le_bytes())
}

#[cfg(test)]
mod tests {
    use arrow::array::{Decimal128Array, Int32Array, StringArray};

    use super::*;

    fn checksum(rows: &[(Option<i32>, &str)]) -> Checksum {
        let numbers: Int32Array = rows.iter().map(|row| row.0).collect();
        let texts = StringArray::from_iter_values(rows.iter().map(|row| row.1));
        Checksum::of(&[Arc::new(numbers), Arc::new(texts)]).unwrap()
    }

    #[test]
    fn order_and_layout_do_not_count_and_all_else_does() {
        let rows = [(Some(1), "a"), (None, ""), (Some(0), "b")];
        let mut parts = checksum(&rows[2..]);
        parts.add(&checksum(&[]));
        parts.add(&checksum(&rows[..2]));
        assert_eq!(parts, checksum(&rows));

        let cents =
            Decimal128Array::from(vec![Some(100), None, Some(0)]).with_precision_and_scale(9, 2);
        assert_eq!(Checksum::of(&[Arc::new(cents.unwrap())]).unwrap().columns[0], parts.columns[0]);

        let null_as_zero = checksum(&[(Some(1), "a"), (Some(0), ""), (Some(0), "b")]);
        assert_ne!(null_as_zero.columns[0], parts.columns[0]);
        assert_eq!(null_as_zero.columns[1], parts.columns[1]);
        let swapped = checksum(&[(Some(1), "b"), (None, ""), (Some(0), "a")]);
        assert_eq!(swapped.columns, parts.columns);
        assert_ne!(swapped.whole, parts.whole);
    }

    /// Journals keep checksums, so a later release must get the same ones.
    #[test]
    fn the_hashes_stay_as_they_are() {
        assert_eq!(checksum(&[(Some(1), "a")]).columns[1], 0xD24E_C4F1_A98C_6E5B);
    }
}
