//! One ORC file: its tail, its types, and the streams of a stripe.

use std::collections::HashMap;
use std::ops::Range;

use arrow::datatypes::{DataType, Field, Fields, UnionFields, UnionMode};
use datax_arrow_engine::{Error, Result, decimal_type};
use prost::Message;

use super::clock::Clock;
use super::column::Column;
use super::error::corrupt;
use super::stream::{Compression, Stream};
use super::stripe::StripeParts;
use crate::SourceFile;
use crate::block_codec::BlockCodec;
use crate::orc::MAGIC;
use crate::orc::proto::{self, Footer, PostScript, Stripe, StripeFooter, codec, kind};
use crate::range_reader::RangeReader;
use crate::timestamps::Precision;

/// The first request reaches this far back, which mostly takes in the footer too.
const TAIL_BYTES: u64 = 16 << 10;
const LARGEST_FOOTER: usize = 64 << 20;
const DEEPEST_TYPE: usize = 64;

/// What Hive wraps the rows of a transactional table in.
const TRANSACTIONAL: [&str; 6] =
    ["operation", "originalTransaction", "bucket", "rowId", "currentTransaction", "row"];

pub(super) struct OrcFile<'a> {
    source: &'a dyn SourceFile,
    compression: Compression,
    footer: Footer,
    /// Whether it is in the draft of version 2.
    has_plain_decimals: bool,
    pub fields: Fields,
}

impl<'a> OrcFile<'a> {
    pub fn open(source: &'a dyn SourceFile, precision: &Precision) -> Result<Self> {
        let size = source.size();
        let tail = source.bytes(size.saturating_sub(TAIL_BYTES)..size)?;
        let (script, script_bytes) = match post_script(&tail) {
            Some(found) if found.0.magic() == MAGIC => found,
            // The first writers marked only the start of a file.
            Some(found @ (PostScript { magic: None, footer_length: Some(1..), .. }, _))
                if source.bytes(0..size.min(3))? == MAGIC =>
            {
                found
            }
            _ => return Err(no_tail(source)?.at(source.name())),
        };
        let placed = |error: Error| error.at(source.name());
        let compression = compression(&script).map_err(placed)?;
        let end = size - script_bytes;
        let start = end.checked_sub(script.footer_length());
        let start = start.filter(|start| end - start <= LARGEST_FOOTER as u64);
        let start = start.ok_or_else(|| placed(corrupt("its footer has an impossible size")))?;
        let bytes = match tail.len().checked_sub((size - start) as usize) {
            Some(offset) => tail.slice(offset..tail.len() - script_bytes as usize),
            None => source.bytes(start..end)?,
        };
        let footer: Footer = message(compression, &bytes).map_err(placed)?;
        let fields = fields(&footer, start, precision).map_err(placed)?;
        Ok(Self {
            source,
            compression,
            footer,
            has_plain_decimals: script.version == [1, 9999],
            fields,
        })
    }

    pub fn stripes(&self) -> &[Stripe] {
        &self.footer.stripes
    }

    /// Decoders for the top-level columns at `positions`. Only their streams are fetched.
    pub fn columns(
        &self,
        stripe: &Stripe,
        positions: &[usize],
        memory: usize,
    ) -> Result<Vec<Column>> {
        let placed = |error: Error| error.at(self.source.name());
        let data_end = stripe.offset() + stripe.index_length() + stripe.data_length();
        let bytes = self.source.bytes(data_end..data_end + stripe.footer_length())?;
        let footer: StripeFooter = message(self.compression, &bytes).map_err(placed)?;

        // Types are numbered depth first, so those of one column follow one another.
        let roots = &self.footer.types[0].subtypes;
        let is_needed = |id: u32| {
            let position = roots.partition_point(|root| *root <= id).checked_sub(1);
            position.is_some_and(|position| positions.binary_search(&position).is_ok())
        };
        let (mut names, mut ranges): (Vec<_>, Vec<Range<u64>>) = Default::default();
        let mut start = stripe.offset();
        for stream in &footer.streams {
            let end = start.checked_add(stream.length()).filter(|end| *end <= data_end);
            let end = end.ok_or_else(|| placed(corrupt("a stream lies outside its stripe")))?;
            if stream.kind() < proto::stream::ROW_INDEX && is_needed(stream.column()) {
                names.push((stream.column(), stream.kind()));
                ranges.push(start..end);
            }
            start = end;
        }
        let readers = RangeReader::all(self.source, &ranges, memory)?.into_iter();
        let streams = readers.map(|reader| Stream::new(reader, self.compression));
        let mut parts = StripeParts {
            types: &self.footer.types,
            encodings: &footer.columns,
            has_plain_decimals: self.has_plain_decimals,
            streams: names.into_iter().zip(streams).collect::<HashMap<_, _>>(),
            clock: Clock::new(&self.footer, footer.writer_timezone.as_deref()),
        };
        let column = |at: &usize| Column::new(roots[*at], self.fields[*at].data_type(), &mut parts);
        positions.iter().map(column).collect::<Result<_>>().map_err(placed)
    }
}

/// With the number of bytes that it takes.
fn post_script(tail: &[u8]) -> Option<(PostScript, u64)> {
    let (length, rest) = tail.split_last()?;
    let script = PostScript::decode(&rest[rest.len().checked_sub(usize::from(*length))?..]).ok()?;
    Some((script, u64::from(*length) + 1))
}

fn no_tail(source: &dyn SourceFile) -> Result<Error> {
    Ok(match source.bytes(0..source.size().min(3))? == MAGIC {
        true => Error::new("the ORC file is cut short: it has no footer")
            .help("wait until it is completely written, or copy it again"),
        false => Error::new("this is not an ORC file")
            .help("narrow `path` to the ORC files, or use the reader for this format"),
    })
}

fn compression(script: &PostScript) -> Result<Compression> {
    let codec = match script.compression() {
        codec::NONE => return Ok(None),
        codec::ZLIB => BlockCodec::Deflate,
        codec::SNAPPY => BlockCodec::Snappy,
        codec::LZ4 => BlockCodec::Lz4,
        codec::ZSTD => BlockCodec::Zstd,
        _ => return Err(corrupt("its codec is none of zlib, Snappy, LZ4 and Zstandard")),
    };
    // The header of a chunk has 23 bits for its length.
    Ok(Some((codec, script.block_size.unwrap_or(256 << 10).min(1 << 23) as usize)))
}

fn message<T: Message + Default>(compression: Compression, bytes: &[u8]) -> Result<T> {
    T::decode(&*super::stream::decompress_all(compression, bytes, LARGEST_FOOTER)?).map_err(corrupt)
}

/// The columns, once the footer has proven to describe a file whose stripes end by `end`.
fn fields(footer: &Footer, end: u64, precision: &Precision) -> Result<Fields> {
    let fits = |stripe: &Stripe| {
        let sizes = [stripe.offset, stripe.index_length, stripe.data_length, stripe.footer_length];
        sizes.into_iter().flatten().try_fold(0, u64::checked_add).is_some_and(|sum| sum <= end)
            && stripe.footer_length() <= LARGEST_FOOTER as u64
    };
    let rows = footer.stripes.iter().map(Stripe::rows).try_fold(0, u64::checked_add);
    if !footer.stripes.iter().all(fits) || rows != Some(footer.rows()) {
        return Err(corrupt("its stripes do not add up"));
    }
    if footer.encryption.is_some() {
        return Err(Error::new("the ORC file has encrypted columns")
            .help("decrypt it with the tool that wrote it"));
    }
    let DataType::Struct(fields) = arrow_type(&footer.types, &mut 0, 0, (precision, ""))? else {
        return Err(corrupt("its rows are not structs"));
    };
    if fields.iter().map(|field| field.name()).eq(TRANSACTIONAL) {
        return Err(Error::new(
            "the file belongs to a transactional Hive table, whose deletes lie elsewhere",
        )
        .help("copy the table into one that is not transactional, and read that"));
    }
    Ok(fields)
}

/// The type with the number `next`, which moves on past its parts. It belongs to `column`.
fn arrow_type(
    types: &[proto::Type],
    next: &mut u32,
    depth: usize,
    (precision, column): (&Precision, &str),
) -> Result<DataType> {
    use DataType::*;
    let own = types.get(*next as usize).filter(|_| depth <= DEEPEST_TYPE);
    let own = own.ok_or_else(|| corrupt("a type is missing, or nested too deeply"))?;
    *next += 1;
    let mut parts = Vec::new();
    for (at, id) in own.subtypes.iter().enumerate() {
        if *id != *next {
            return Err(corrupt("its types are no tree"));
        }
        let column = own.field_names.get(at).filter(|_| depth == 0).map_or(column, String::as_str);
        parts.push(arrow_type(types, next, depth + 1, (precision, column))?);
    }
    let field = |name: &str, part: &DataType| Field::new(name, part.clone(), true);
    Ok(match (own.kind(), &parts[..]) {
        (kind::BOOLEAN, []) => Boolean,
        (kind::BYTE, []) => Int8,
        (kind::SHORT, []) => Int16,
        (kind::INT, []) => Int32,
        (kind::LONG, []) => Int64,
        (kind::FLOAT, []) => Float32,
        (kind::DOUBLE, []) => Float64,
        (kind::STRING | kind::VARCHAR | kind::CHAR, []) => Utf8,
        (kind::BINARY, []) => Binary,
        (kind::DATE, []) => Date32,
        (kind::TIMESTAMP | kind::INSTANT, []) => precision.data_type(column, own.is_instant()),
        (kind::DECIMAL, []) => match (own.precision(), own.scale()) {
            // Hive 0.11 had no precision.
            (0, _) => Some(Decimal128(38, 18)),
            (digits @ ..=38, scale @ ..=38) => decimal_type(digits as u8, scale as i8),
            _ => None,
        }
        .ok_or_else(|| corrupt("a decimal type is impossible"))?,
        (kind::LIST, [item]) => List(field("item", item).into()),
        (kind::MAP, [key, value]) => {
            let pair = vec![field("key", key).with_nullable(false), field("value", value)];
            Map(Field::new_struct("entries", pair, false).into(), false)
        }
        (kind::STRUCT, _) if own.field_names.len() == parts.len() => Struct(
            own.field_names.iter().zip(&parts).map(|(name, part)| field(name, part)).collect(),
        ),
        _ => Union(UnionFields::empty(), UnionMode::Sparse),
    })
}

/// Whether it stands for a column that cannot be read, and so must be left out.
pub(super) fn is_unsupported(field: &Field) -> bool {
    matches!(field.data_type(), DataType::Union(..))
}
