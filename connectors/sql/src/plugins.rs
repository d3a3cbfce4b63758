//! Registers a product's reader and writer.

use datax_arrow_engine::Registry;

use crate::products::Product;
use crate::read::SqlReader;
use crate::write::SqlWriter;

impl Product {
    pub fn register_reader(&'static self, registry: &mut Registry) {
        let name = format!("{}reader", self.name);
        registry
            .reader(&name, &self.summary("Reads"), |params, job| SqlReader::new(self, params, job));
    }

    pub fn register_writer(&'static self, registry: &mut Registry) {
        let name = format!("{}writer", self.name);
        registry.writer(&name, &self.summary("Writes"), move |params, job| {
            SqlWriter::new(self, params, job)
        });
    }
}
