//! Stores of documents for datax-arrow, whose fields have no fixed types: MongoDB and Elasticsearch.

#[cfg(feature = "elasticsearch")]
mod elasticsearch;
#[cfg(any(feature = "elasticsearch", feature = "mongodb"))]
#[cfg_attr(not(feature = "mongodb"), allow(dead_code))]
mod fields;
#[cfg(feature = "mongodb")]
mod mongodb;
#[cfg(any(feature = "elasticsearch", feature = "mongodb"))]
mod splitter;

use datax_arrow_engine::Registry;

/// Adds the readers and writers whose features are on.
#[cfg_attr(not(any(feature = "elasticsearch", feature = "mongodb")), expect(unused_variables))]
pub fn register(registry: &mut Registry) {
    #[cfg(feature = "elasticsearch")]
    elasticsearch::register(registry);
    #[cfg(feature = "mongodb")]
    mongodb::register(registry);
}
