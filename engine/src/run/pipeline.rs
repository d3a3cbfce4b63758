//! One entry of `job.content`: its plugins, and the types that they agree on.

use arrow::datatypes::SchemaRef;

use crate::convert::Converter;
use crate::job::Place;
use crate::job::settings::Content;
use crate::plugin::erased::{AnyReader, AnyTransformer, AnyWriter};
use crate::{JobContext, Registry, Result, Role, Transform, Want, Wants};

pub(super) struct Pipeline {
    pub reader: Box<dyn AnyReader>,
    transformers: Vec<Box<dyn AnyTransformer>>,
    pub writer: Box<dyn AnyWriter>,
    /// Such as `txtfilereader -> parquetwriter`.
    pub name: String,
    place: Place,
}

/// What happens to a batch between the reader and the writer.
pub(super) struct Flow {
    /// The schema of the reader's batches.
    pub delivered: SchemaRef,
    pub transforms: Vec<Box<dyn Transform>>,
    pub converter: Converter,
}

impl Pipeline {
    /// Makes the plugins, which checks their parameters and touches nothing.
    pub fn new(
        content: &Content,
        place: Place,
        registry: &Registry,
        job: &JobContext,
    ) -> Result<Self> {
        let Content { reader, writer, transformer } = content;
        let transformers = transformer.iter().enumerate().map(|(index, entry)| {
            let place = place.join(format!("transformer[{index}]"));
            registry.transformers.make(Role::Transformer, &entry.name, &place, job)
        });
        Ok(Self {
            reader: registry.readers.make(
                Role::Reader,
                &reader.name,
                &place.join("reader"),
                job,
            )?,
            transformers: transformers.collect::<Result<_>>()?,
            writer: registry.writers.make(
                Role::Writer,
                &writer.name,
                &place.join("writer"),
                job,
            )?,
            name: format!("{} -> {}", reader.name, writer.name),
            place,
        })
    }

    pub fn has_database(&self) -> bool {
        self.reader.is_database() || self.writer.is_database()
    }

    /// Checks both ends, and settles the types.
    pub fn init(&mut self, job: &JobContext) -> Result<Flow> {
        self.settle(job, |writer, offered| writer.init(offered, job))
    }

    /// Settles the types as if the writer took anything, and leaves it alone.
    pub fn init_without_writer(&mut self, job: &JobContext) -> Result<Flow> {
        self.settle(job, |_, offered| Ok(Wants::all(offered, Want::Any)))
    }

    /// The offer goes down through the transformers, and the writer's wishes come back up.
    fn settle(
        &mut self,
        job: &JobContext,
        ask: impl FnOnce(&mut dyn AnyWriter, &SchemaRef) -> Result<Wants>,
    ) -> Result<Flow> {
        let offered = self.reader.init(job)?;
        let (mut transforms, mut schemas) = (Vec::new(), vec![offered.clone()]);
        for transformer in &self.transformers {
            let transform = transformer.compile(&schemas[transforms.len()], job)?;
            schemas.push(transform.schema());
            transforms.push(transform);
        }
        let wanted = ask(self.writer.as_mut(), &schemas[transforms.len()])?;

        let mut columns = wanted.columns.clone();
        for (transform, input) in transforms.iter_mut().zip(&schemas).rev() {
            let output = std::mem::replace(&mut columns, vec![Want::Any; input.fields().len()]);
            transform.negotiate(&output, &mut columns);
        }
        let ragged = wanted.ragged && transforms.is_empty();
        let delivered = self.reader.negotiate(offered, &Wants { columns, ragged, ..wanted })?;
        let transformed =
            transforms.iter_mut().try_fold(delivered.clone(), |input, transform| {
                transform.receive(&input).map(|()| transform.schema())
            })?;
        let converter = Converter::new(&transformed, &wanted.columns, job.conventions())
            .map_err(|error| self.place.join("writer").blame(error))?;
        Ok(Flow { delivered, transforms, converter })
    }
}
