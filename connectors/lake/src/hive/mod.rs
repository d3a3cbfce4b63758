//! The plain tables of a Hive Metastore: folders of text, ORC or Parquet.

mod decoding;
mod design;
mod format;
mod hdfs;
mod place;
mod reader;
mod registration;
mod shape;
mod table_format;
mod types;
mod writer;

use datax_arrow_engine::Registry;

pub(crate) fn register(registry: &mut Registry) {
    registry.reader(
        "hivetablereader",
        "Reads a table that a Hive Metastore knows",
        reader::HiveReader::new,
    );
    registry.writer(
        "hivetablewriter",
        "Writes a table that a Hive Metastore knows",
        writer::HiveWriter::of_table,
    );
    registry.writer(
        "hdfswriter",
        "Writes a Hive table's text, ORC or Parquet to HDFS or `s3a://`",
        writer::HiveWriter::of_folder,
    );
}
