//! MongoDB, through its official driver. Documents stay raw BSON on both ways.

mod collection;
mod decode;
mod encode;
mod reader;
mod verify;
mod writer;

use datax_arrow_engine::Registry;

pub(crate) fn register(registry: &mut Registry) {
    registry.reader(
        "mongodbreader",
        "Reads MongoDB, run against a real server",
        reader::MongoReader::new,
    );
    registry.writer(
        "mongodbwriter",
        "Writes MongoDB, run against a real server",
        writer::MongoWriter::new,
    );
}
