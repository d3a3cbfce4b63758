//! Truth values, which take a bit each and need no dictionary.

use arrow::array::{Array, AsArray};
use arrow::util::bit_mask::set_bits;
use datax_arrow_engine::Result;
use parquet::file::statistics::Statistics;

use super::column::{DictionarySize, Plain, Values};

#[derive(Default)]
pub(super) struct Booleans {
    bits_in_page: usize,
    has_false: bool,
    has_true: bool,
}

impl Values for Booleans {
    const HAS_DICTIONARY: bool = false;

    fn write_plain(&mut self, array: &dyn Array, out: &mut Plain) -> Result<()> {
        let bits = array.as_boolean().values();
        let start = if out.bytes.is_empty() { 0 } else { self.bits_in_page };
        self.bits_in_page = start + bits.len();
        out.bytes.resize(self.bits_in_page.div_ceil(8), 0);
        let unset = set_bits(&mut out.bytes, bits.values(), start, bits.offset(), bits.len());
        self.has_false |= unset > 0;
        self.has_true |= unset < bits.len();
        Ok(())
    }

    fn index(&mut self, _: &dyn Array, _: &mut [u32]) -> Result<usize> {
        Ok(0)
    }

    fn dictionary(&self) -> DictionarySize {
        DictionarySize::default()
    }

    fn drain_dictionary(&mut self, _: Option<&[u32]>, _: &mut Plain) {}

    fn take_statistics(&mut self, nulls: u64) -> Option<Statistics> {
        let Self { has_false, has_true, .. } = std::mem::take(self);
        let (least, most) = (has_false || has_true).then_some((!has_false, has_true)).unzip();
        Some(Statistics::boolean(least, most, None, Some(nulls), false))
    }
}
