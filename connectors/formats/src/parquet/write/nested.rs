//! Lists, maps, structs and rare flat types, which the `parquet` crate encodes as they come.

use std::io;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datax_arrow_engine::Result;
use parquet::arrow::add_encoded_arrow_schema_to_metadata;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::LogicalType;
use parquet::file::properties::{WriterProperties, WriterPropertiesPtr};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{Type, TypePtr};

use super::codec::Compressor;
use super::footer::in_type_order;
use super::group::{Column, RowGroup, Size};
use crate::parquet::from_parquet;
use crate::select::map_leaves;

pub(super) struct NestedColumn {
    field: FieldRef,
    factory: ArrowRowGroupWriterFactory,
    leaves: Vec<ArrowColumnWriter>,
}

impl NestedColumn {
    pub fn new(field: &FieldRef, stored: &TypePtr, settings: &WriterPropertiesPtr) -> Result<Self> {
        let build = || {
            // A factory makes writers for all columns of a file, so it is shown one with no others.
            let root = Type::group_type_builder("schema").with_fields(vec![stored.clone()]);
            let file =
                SerializedFileWriter::new(io::sink(), root.build()?.into(), settings.clone())?;
            let schema = Arc::new(Schema::new([field.clone()]));
            let factory = ArrowRowGroupWriterFactory::try_new(&file, schema)?;
            Ok(Self { field: field.clone(), leaves: factory.create_column_writers(0)?, factory })
        };
        build().map_err(from_parquet)
    }
}

impl Column for NestedColumn {
    fn write(&mut self, array: &ArrayRef, _: &mut Compressor) -> Result<()> {
        let leaves = compute_leaves(&self.field, array).map_err(from_parquet)?;
        let mut pairs = self.leaves.iter_mut().zip(&leaves);
        pairs.try_for_each(|(writer, leaf)| writer.write(leaf)).map_err(from_parquet)
    }

    fn size(&self) -> Size {
        Size {
            encoded: self.leaves.iter().map(ArrowColumnWriter::get_estimated_total_bytes).sum(),
            memory: self.leaves.iter().map(ArrowColumnWriter::memory_size).sum(),
        }
    }

    fn flush(&mut self, group: &mut RowGroup<'_, '_>, _: &mut Compressor) -> Result<()> {
        let fresh = self.factory.create_column_writers(0).map_err(from_parquet)?;
        for leaf in std::mem::replace(&mut self.leaves, fresh) {
            append(leaf, group).map_err(from_parquet)?;
        }
        Ok(())
    }
}

fn append(leaf: ArrowColumnWriter, group: &mut RowGroup<'_, '_>) -> parquet::errors::Result<()> {
    let mut chunk = leaf.close()?;
    let metadata = &mut chunk.close_mut().metadata;
    let is_half = metadata.column_descr().logical_type_ref() == Some(&LogicalType::Float16);
    let builder = metadata.clone().into_builder();
    *metadata = match metadata.statistics() {
        Some(statistics) if !is_half => builder.set_statistics(in_type_order(statistics.clone())),
        _ => builder.clear_statistics(),
    }
    .build()?;
    chunk.append_to_row_group(group)
}

/// Adds the Arrow schema to a file with a type that Parquet has no name for, such as a duration in
/// a list. Other files go without, since not every reader knows every Arrow type.
pub(super) fn embed_schema(schema: &Schema, properties: &mut WriterProperties) {
    use arrow::datatypes::TimeUnit::Second;
    let mut is_needed = false;
    let mut portable = |leaf: &DataType| {
        is_needed |= matches!(
            leaf,
            DataType::Duration(_) | DataType::Timestamp(Second, _) | DataType::Time32(Second)
        );
        match *leaf {
            DataType::Decimal32(p, s) | DataType::Decimal64(p, s) => DataType::Decimal128(p, s),
            _ => leaf.clone(),
        }
    };
    let fields = schema.fields().iter();
    let fields =
        fields.map(|f| Field::new(f.name(), map_leaves(f.data_type(), &mut portable), true));
    let schema = Schema::new(fields.collect::<Vec<_>>());
    if is_needed {
        add_encoded_arrow_schema_to_metadata(&schema, properties);
    }
}
