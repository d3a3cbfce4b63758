//! What the columns of one stripe share while they are decoded.

use std::collections::HashMap;

use datax_arrow_engine::Result;

use super::clock::Clock;
use super::error::corrupt;
use super::stream::{Runs, Stream};
use crate::orc::proto::{ColumnEncoding, Type, encoding};

/// What the columns of one stripe are made from.
pub(super) struct StripeParts<'a> {
    pub types: &'a [Type],
    pub encodings: &'a [ColumnEncoding],
    /// Whether decimals of up to 18 digits are stored as integers, all in the scale of their type.
    pub has_plain_decimals: bool,
    /// By column and kind.
    pub streams: HashMap<(u32, u32), Stream>,
    pub clock: Clock,
}

impl StripeParts<'_> {
    pub fn stream(&mut self, id: u32, kind: u32) -> Stream {
        self.streams.remove(&(id, kind)).unwrap_or_default()
    }

    pub fn encoding(&self, id: u32) -> Result<&ColumnEncoding> {
        self.encodings.get(id as usize).ok_or_else(|| corrupt("a column has no encoding"))
    }

    pub fn integers(&mut self, id: u32, kind: u32, is_signed: bool) -> Result<Runs<i64>> {
        let is_v2 =
            matches!(self.encoding(id)?.kind(), encoding::DIRECT_V2 | encoding::DICTIONARY_V2);
        Ok(Runs::integers(self.stream(id, kind), is_v2, is_signed))
    }
}
