//! Keeps the footer to what readers of every age understand.
//!
//! The `parquet` crate declares column orders for floats and INT96 that were added to the format
//! lately. Older readers refuse such a file or ignore its bounds, and the crate has no setting for
//! it. So every column is declared to have the order of its type, and has bounds that hold under it.

use std::io::{self, BufWriter, Write};

use arrow::datatypes::ArrowNativeTypeOp;
use datax_arrow_engine::{Error, Result};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::file::writer::SerializedFileWriter;

use crate::parquet::from_parquet;

/// The crate copies chunks in small steps, each of which would be a system call.
const BUFFER_BYTES: usize = 256 << 10;

/// `ColumnOrder::TYPE_ORDER` in Thrift's compact form: a union whose field 1 is an empty struct.
const TYPE_ORDER: [u8; 3] = [0x1C, 0, 0];

/// What follows the column orders: the end of their struct, the footer's length and `PAR1`.
const TRAILER_BYTES: usize = 9;

/// Passes pages on, and holds the footer back.
pub(super) struct Sink<'a> {
    out: BufWriter<&'a mut (dyn Write + Send)>,
    footer: Option<Vec<u8>>,
}

impl<'a> Sink<'a> {
    pub fn new(out: &'a mut (dyn Write + Send)) -> Self {
        Self { out: BufWriter::with_capacity(BUFFER_BYTES, out), footer: None }
    }
}

impl Write for Sink<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.footer {
            Some(footer) => footer.write(bytes),
            None => self.out.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// Ends the file with a footer in which every column has the order of its type.
pub(super) fn finish(mut file: SerializedFileWriter<Sink<'_>>) -> Result<ParquetMetaData> {
    file.flush()?;
    file.inner_mut().footer = Some(Vec::new());
    let metadata = file.finish().map_err(from_parquet)?;
    let sink = file.inner_mut();
    let mut footer = sink.footer.take().unwrap_or_default();

    let columns = metadata.file_metadata().schema_descr().num_columns();
    let end = footer.len().saturating_sub(TRAILER_BYTES);
    let start = end.saturating_sub(columns * TYPE_ORDER.len());
    for order in footer[start..end].as_chunks_mut().0 {
        if !matches!(order, [0x1C | 0x2C | 0x3C, 0, 0]) {
            return Err(Error::new("the Parquet footer does not end with its column orders")
                .help("please report this as a bug"));
        }
        *order = TYPE_ORDER;
    }
    sink.write_all(&footer)?;
    sink.flush()?;
    Ok(metadata)
}

/// `statistics` with bounds that hold under the order of the column's type.
pub(super) fn in_type_order(statistics: Statistics) -> Statistics {
    match statistics {
        Statistics::Float(floats) => Statistics::Float(float_bounds(&floats)),
        Statistics::Double(floats) => Statistics::Double(float_bounds(&floats)),
        other => other,
    }
}

fn float_bounds<T: ArrowNativeTypeOp>(floats: &ValueStatistics<T>) -> ValueStatistics<T> {
    let (nulls, nans) = (floats.null_count_opt(), floats.nan_count_opt());
    // Readers disagree on where NaN sorts, and would skip rows by a range that leaves it out.
    let (Some(&least), Some(&most), None | Some(0)) = (floats.min_opt(), floats.max_opt(), nans)
    else {
        return ValueStatistics::new(None, None, None, nulls, false).with_nan_count(nans);
    };
    // Some readers tell the two zeros apart and some do not, so a bound of zero takes in both.
    let lower = if least.is_zero() { T::ZERO.neg_wrapping() } else { least };
    let upper = if most.is_zero() { T::ZERO } else { most };
    ValueStatistics::new(Some(lower), Some(upper), None, nulls, false)
        .with_nan_count(nans)
        .with_min_is_exact(lower.is_eq(least))
        .with_max_is_exact(upper.is_eq(most))
}
