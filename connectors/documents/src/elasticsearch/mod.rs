//! Elasticsearch and OpenSearch, over their REST interface.

mod bulk;
mod cluster;
mod column;
mod document;
mod params;
mod reader;
mod verify;
mod writer;

use datax_arrow_engine::Registry;

pub(crate) fn register(registry: &mut Registry) {
    let summary =
        |verb| format!("{verb} Elasticsearch and OpenSearch, run against a real OpenSearch");
    registry.reader("elasticsearchreader", &summary("Reads"), reader::SearchReader::new);
    registry.writer("elasticsearchwriter", &summary("Writes"), writer::IndexWriter::new);
}
