//! Registers a product's reader and writer.

use datax_arrow_engine::{Params, Registry};

use crate::database::Login;
use crate::products::Product;
use crate::read::SqlReader;
use crate::write::{self, SqlWriter};

impl Product {
    pub fn register_reader(&'static self, registry: &mut Registry) {
        let name = format!("{}reader", self.name);
        registry
            .reader(&name, &self.summary("Reads"), |params, job| SqlReader::new(self, params, job));
    }

    pub fn register_writer(&'static self, registry: &mut Registry) {
        self.register_writer_with(registry, |params| params);
    }

    /// Registers a writer with parameters of its own, which `convert` turns into the usual ones.
    pub fn register_writer_with<P: Params>(
        &'static self,
        registry: &mut Registry,
        convert: fn(P) -> (Login, write::Destination, write::Params),
    ) {
        let name = format!("{}writer", self.name);
        registry.writer(&name, &self.summary("Writes"), move |params, job| {
            SqlWriter::new(self, convert(params), job)
        });
    }
}
