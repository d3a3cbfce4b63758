//! Lays out one file: stripes, their statistics, the footer and the postscript.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, StructArray};
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Fields};
use datax_arrow_engine::convert::Zone;
use datax_arrow_engine::{Error, Result};
use prost::Message;

use super::codec::OrcCodec;
use super::column::{StripeEncoder, empty_summaries};
use super::statistics::Summary;
use super::stream::{BLOCK_BYTES, compressed};
use crate::block_codec::BlockCodec;
use crate::orc::proto::{self, codec, kind};
use crate::orc::{INSTANT_ZONE, MAGIC};
use crate::size::value_bytes;

const GROUP_ROWS: usize = 10_000;

/// Hive 2.1 fails on a file from a writer that is newer than itself.
const WRITER_VERSION: u32 = 4;

pub(in crate::orc) struct FileEncoder<'a> {
    sink: &'a mut (dyn Write + Send),
    codec: (u32, Option<BlockCodec>),
    stripe_bytes: usize,
    footer: proto::Footer,
    metadata: proto::Metadata,
    /// For each column, over all stripes so far.
    summaries: Vec<Summary>,
    written: u64,
    /// The rows of the open stripe, in full groups and the start of the next.
    groups: Vec<ArrayRef>,
    rest: Vec<RecordBatch>,
    rest_rows: usize,
    held_bytes: usize,
    /// What the rows of earlier stripes took in memory.
    flushed_bytes: u64,
}

impl<'a> FileEncoder<'a> {
    /// Instants are to arrive as the clocks of `zone` show them.
    pub fn new(
        fields: &Fields,
        codec: OrcCodec,
        stripe_bytes: usize,
        zone: &Zone,
        sink: &'a mut (dyn Write + Send),
    ) -> Result<Self> {
        let types = describe(fields, zone)?;
        sink.write_all(MAGIC.as_bytes())?;
        Ok(Self {
            sink,
            codec: match codec {
                OrcCodec::None => (codec::NONE, None),
                OrcCodec::Zlib => (codec::ZLIB, Some(BlockCodec::Deflate)),
                OrcCodec::Snappy => (codec::SNAPPY, Some(BlockCodec::Snappy)),
                OrcCodec::Lz4 => (codec::LZ4, Some(BlockCodec::Lz4)),
                OrcCodec::Zstd => (codec::ZSTD, Some(BlockCodec::Zstd)),
            },
            stripe_bytes,
            summaries: empty_summaries(&DataType::Struct(fields.clone()))?,
            footer: proto::Footer { types, ..Default::default() },
            metadata: proto::Metadata::default(),
            written: MAGIC.len() as u64,
            groups: Vec::new(),
            rest: Vec::new(),
            rest_rows: 0,
            held_bytes: 0,
            flushed_bytes: 0,
        })
    }

    pub fn append(&mut self, records: &RecordBatch) -> Result<()> {
        let mut start = 0;
        while start < records.num_rows() {
            let slice =
                records.slice(start, (GROUP_ROWS - self.rest_rows).min(records.num_rows() - start));
            start += slice.num_rows();
            self.rest_rows += slice.num_rows();
            self.held_bytes +=
                slice.columns().iter().map(|array| value_bytes(array)).sum::<usize>();
            self.rest.push(slice);
            if self.held_bytes >= self.stripe_bytes {
                self.end_stripe()?;
            } else if self.rest_rows == GROUP_ROWS {
                self.end_group()?;
            }
        }
        Ok(())
    }

    /// Goes by how well the earlier stripes shrank. Before the first it assumes that none will.
    pub fn size(&self) -> u64 {
        let ratio = if self.flushed_bytes == 0 {
            1.0
        } else {
            self.written as f64 / self.flushed_bytes as f64
        };
        self.written + (self.held_bytes as f64 * ratio) as u64
    }

    fn end_group(&mut self) -> Result<()> {
        if let Some(first) = self.rest.first() {
            self.groups
                .push(Arc::new(StructArray::from(concat_batches(first.schema_ref(), &self.rest)?)));
        }
        self.rest.clear();
        self.rest_rows = 0;
        Ok(())
    }

    fn end_stripe(&mut self) -> Result<()> {
        self.end_group()?;
        if self.groups.is_empty() {
            return Ok(());
        }
        let rows = self.groups.iter().map(|group| group.len() as u64).sum();
        let mut stripe = StripeEncoder::new(self.codec.1);
        stripe.column(std::mem::take(&mut self.groups))?;
        let StripeEncoder { indexes, streams, encodings, summaries, .. } = stripe;

        let offset = self.written;
        let mut footer = proto::StripeFooter { columns: encodings, ..Default::default() };
        footer.writer_timezone = Some("UTC".into());
        let mut lengths = [0; 2];
        for (area, length) in [indexes, streams].into_iter().zip(&mut lengths) {
            for (column, kind, bytes) in area {
                let stored = self.put(&bytes)?;
                footer.streams.push(proto::Stream {
                    kind: Some(kind),
                    column: Some(column),
                    length: Some(stored),
                });
                *length += stored;
            }
        }
        let footer_length = self.put_message(&footer)?;
        self.footer.stripes.push(proto::Stripe {
            offset: Some(offset),
            index_length: Some(lengths[0]),
            data_length: Some(lengths[1]),
            footer_length: Some(footer_length),
            rows: Some(rows),
        });
        let columns = summaries.iter().map(Summary::statistics).collect();
        self.metadata.stripes.push(proto::StripeStatistics { columns });
        self.summaries.iter_mut().zip(&summaries).for_each(|(all, own)| all.merge(own));
        self.flushed_bytes += std::mem::take(&mut self.held_bytes) as u64;
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.end_stripe()?;
        let footer = proto::Footer {
            header_length: Some(MAGIC.len() as u64),
            content_length: Some(self.written),
            rows: Some(self.footer.stripes.iter().map(proto::Stripe::rows).sum()),
            statistics: self.summaries.iter().map(Summary::statistics).collect(),
            row_index_stride: Some(GROUP_ROWS as u32),
            calendar: Some(proto::GREGORIAN_CALENDAR),
            software_version: Some(concat!("datax-arrow ", env!("CARGO_PKG_VERSION")).into()),
            ..std::mem::take(&mut self.footer)
        };
        let metadata = std::mem::take(&mut self.metadata);
        let script = proto::PostScript {
            metadata_length: Some(self.put_message(&metadata)?),
            footer_length: Some(self.put_message(&footer)?),
            compression: Some(self.codec.0),
            block_size: Some(BLOCK_BYTES as u64),
            version: vec![0, 12],
            writer_version: Some(WRITER_VERSION),
            magic: Some(MAGIC.into()),
        };
        let length = self.put(&script.encode_to_vec())?;
        self.put(&[length as u8]).map(drop)
    }

    fn put(&mut self, bytes: &[u8]) -> Result<u64> {
        self.sink.write_all(bytes)?;
        self.written += bytes.len() as u64;
        Ok(bytes.len() as u64)
    }

    fn put_message(&mut self, message: &impl Message) -> Result<u64> {
        self.put(&compressed(self.codec.1, message)?)
    }
}

/// The file's types, depth first. Fails if ORC has none for a column.
pub(super) fn describe(fields: &Fields, zone: &Zone) -> Result<Vec<proto::Type>> {
    let mut types = Vec::new();
    add_type("", &DataType::Struct(fields.clone()), zone, &mut types)?;
    Ok(types)
}

fn add_type(
    name: &str,
    data_type: &DataType,
    zone: &Zone,
    types: &mut Vec<proto::Type>,
) -> Result<u32> {
    use DataType::*;
    let mut own = proto::Type::default();
    let mut parts = Fields::empty();
    own.kind = Some(match data_type {
        Boolean => kind::BOOLEAN,
        Int8 => kind::BYTE,
        Int16 => kind::SHORT,
        Int32 => kind::INT,
        Int64 => kind::LONG,
        Float32 => kind::FLOAT,
        Float64 => kind::DOUBLE,
        Utf8 => kind::STRING,
        Binary => kind::BINARY,
        Date32 => kind::DATE,
        Timestamp(_, None) => kind::TIMESTAMP,
        // Neither Hive 3 nor Spark opens a file with ORC's own type for instants.
        Timestamp(_, Some(_)) => {
            let (key, value) = (Some(INSTANT_ZONE.to_owned()), Some(zone.to_string()));
            own.attributes.push(proto::Attribute { key, value });
            kind::TIMESTAMP
        }
        Decimal64(precision, scale @ 0..) | Decimal128(precision, scale @ 0..) => {
            (own.precision, own.scale) = (Some((*precision).into()), Some(*scale as u32));
            kind::DECIMAL
        }
        List(item) => {
            parts = [item.clone()].into();
            kind::LIST
        }
        Map(entries, _) if let Struct(pair) = entries.data_type() => {
            parts = pair.clone();
            kind::MAP
        }
        Struct(fields) => {
            own.field_names = fields.iter().map(|field| field.name().clone()).collect();
            parts = fields.clone();
            kind::STRUCT
        }
        other => {
            let other = datax_arrow_engine::convert::type_name(other);
            return Err(Error::new(format!("column `{name}`: ORC has no type for {other}"))
                .help("give it the type `string` in the writer's `column`"));
        }
    });
    let id = types.len();
    types.push(own);
    for part in &parts {
        let subtype =
            add_type(if id == 0 { part.name() } else { name }, part.data_type(), zone, types)?;
        types[id].subtypes.push(subtype);
    }
    Ok(id as u32)
}
