//! The transformer `types`: gives columns the types that the job names, and changes no value.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType, SchemaRef};
use datax_arrow_engine::changes::Lineage;
use datax_arrow_engine::convert::{Conventions, Converter};
use datax_arrow_engine::{
    DeclaredType, Error, JobContext, Result, Transform, Transformed, Transformer, WALL_CLOCK, Want,
    instant_type, suggest,
};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct TypesParams {
    /// The type of each column that is to have another, by its name: `{"zip": "string"}`.
    columns: BTreeMap<String, String>,
}

pub(crate) struct Types(Vec<(String, DataType)>);

impl Types {
    pub fn new(params: TypesParams, _: &JobContext) -> Result<Self> {
        let parse = |(column, name): (String, String)| {
            let data_type =
                data_type(&name).map_err(|error| error.key(format!("columns.{column}")))?;
            Ok((column, data_type))
        };
        params.columns.into_iter().map(parse).collect::<Result<_>>().map(Self)
    }
}

fn data_type(name: &str) -> Result<DataType> {
    if name.eq_ignore_ascii_case("timestamptz") {
        return Ok(instant_type());
    }
    Ok(match name.parse()? {
        DeclaredType::Long => DataType::Int64,
        DeclaredType::Double => DataType::Float64,
        DeclaredType::Date => DataType::Date32,
        DeclaredType::Timestamp => WALL_CLOCK,
        DeclaredType::Exact(data_type) => data_type,
    })
}

impl Transformer for Types {
    fn compile(&self, input: &SchemaRef, job: &JobContext) -> Result<Box<dyn Transform>> {
        let names = || input.fields().iter().map(|field| field.name().as_str());
        let mut wants = vec![Want::Any; input.fields().len()];
        for (column, data_type) in &self.0 {
            let found = names().position(|name| name == column);
            let at = found.or_else(|| names().position(|name| name.eq_ignore_ascii_case(column)));
            let missing = || {
                Error::new(format!("there is no column `{column}`")).help(suggest(column, names()))
            };
            wants[at.ok_or_else(missing)?] = Want::Exactly(data_type.clone());
        }
        let conventions = job.conventions().clone();
        Ok(Box::new(Retyping {
            converter: Converter::new(input, &wants, &conventions)?,
            wants,
            conventions,
        }))
    }
}

struct Retyping {
    wants: Vec<Want>,
    converter: Converter,
    conventions: Arc<Conventions>,
}

impl Transform for Retyping {
    fn schema(&self) -> SchemaRef {
        self.converter.schema().clone()
    }

    fn negotiate(&mut self, output: &[Want], input: &mut [Want]) {
        for ((input, output), own) in input.iter_mut().zip(output).zip(&self.wants) {
            *input = if *own == Want::Any { output } else { own }.clone();
        }
    }

    fn receive(&mut self, delivered: &SchemaRef) -> Result<()> {
        self.converter = Converter::new(delivered, &self.wants, &self.conventions)?;
        Ok(())
    }

    fn lineage(&self) -> Option<Lineage> {
        let columns = || 0..self.wants.len();
        let is_untouched = |at: &usize| self.wants[*at] == Want::Any;
        Some(Lineage {
            sources: columns().map(|at| Some(at).filter(is_untouched)).collect(),
            reads: columns().filter(|at| !is_untouched(at)).collect(),
            drops_rows: false,
        })
    }

    fn apply(&self, records: &RecordBatch) -> Result<Transformed> {
        let (records, rejections) = self.converter.convert(records)?;
        if rejections.is_empty() {
            return Ok(Transformed { records, kept: None, rejections });
        }
        let mut kept = vec![true; records.num_rows()];
        for rejection in &rejections {
            kept[rejection.row] = false;
        }
        let kept = BooleanArray::from(kept);
        Ok(Transformed {
            records: filter_record_batch(&records, &kept)?,
            kept: Some(kept),
            rejections,
        })
    }
}
