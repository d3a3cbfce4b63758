//! How values are told apart in a dictionary.

use arrow::datatypes::{ArrowNativeType, ArrowNativeTypeOp};
use parquet::file::statistics::{Statistics, ValueStatistics};

/// A value, or a digest of one, as whole words.
pub(super) trait Key: Copy + Eq {
    fn hash(self) -> u64;
}

impl<const WORDS: usize> Key for [u64; WORDS] {
    #[inline]
    fn hash(self) -> u64 {
        mix(self.iter().fold(0, |sum: u64, word| sum.rotate_left(23).wrapping_add(*word)))
    }
}

#[inline]
pub(super) fn mix(word: u64) -> u64 {
    let product = u128::from(word) * 0x9E37_79B9_7F4A_7C15;
    (product >> 64) as u64 ^ product as u64
}

/// A number as it is held in memory. Floats are told apart by their bits.
pub(super) trait Number: ArrowNativeType + ArrowNativeTypeOp {
    type Key: Key;

    fn key(self) -> Self::Key;

    /// The value, if it is an integer of up to 64 bits.
    fn integer(self) -> Option<i64>;

    /// The value of an integer of any width.
    fn wide(self) -> i128 {
        self.integer().unwrap_or_default().into()
    }

    /// Statistics of the physical type that has the same layout, if there is one.
    fn statistics(range: ValueStatistics<Self>) -> Option<Statistics>;
}

macro_rules! number {
    ($type:ty, $variant:ident, |$value:ident| $bits:expr, $integer:expr) => {
        impl Number for $type {
            type Key = [u64; 1];

            fn key(self) -> Self::Key {
                let $value = self;
                [$bits as u64]
            }

            fn integer(self) -> Option<i64> {
                $integer(self)
            }

            fn statistics(range: ValueStatistics<Self>) -> Option<Statistics> {
                Some(Statistics::$variant(range))
            }
        }
    };
}

number!(i32, Int32, |value| value, |value| Some(i64::from(value)));
number!(i64, Int64, |value| value, Some);
number!(f32, Float, |value| value.to_bits(), |_| None);
number!(f64, Double, |value| value.to_bits(), |_| None);

impl Number for i128 {
    type Key = [u64; 2];

    fn key(self) -> Self::Key {
        [self as u64, (self >> 64) as u64]
    }

    fn integer(self) -> Option<i64> {
        self.try_into().ok()
    }

    fn wide(self) -> i128 {
        self
    }

    fn statistics(_: ValueStatistics<Self>) -> Option<Statistics> {
        None
    }
}
