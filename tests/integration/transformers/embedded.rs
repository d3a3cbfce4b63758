//! A program that embeds the library, with a function and a transformer of its own.

use std::sync::Arc;

use datax_arrow::arrow::array::{AsArray, BooleanArray, RecordBatch};
use datax_arrow::arrow::compute::filter_record_batch;
use datax_arrow::arrow::datatypes::{DataType, Int64Type, SchemaRef};
use datax_arrow::datafusion_expr::{ColumnarValue, Volatility, create_udf};
use datax_arrow::{Job, JobContext, Options, Result, Run, Transform, Transformed, Transformer};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::support::{Sandbox, plugin};

/// Keeps the rows whose first column is a multiple of `of`.
#[derive(Deserialize, JsonSchema)]
struct Multiples {
    of: i64,
}

struct Compiled {
    of: i64,
    schema: SchemaRef,
}

impl Transformer for Multiples {
    fn compile(&self, input: &SchemaRef, _: &JobContext) -> Result<Box<dyn Transform>> {
        Ok(Box::new(Compiled { of: self.of, schema: input.clone() }))
    }
}

impl Transform for Compiled {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn apply(&self, records: &RecordBatch) -> Result<Transformed> {
        let kept = BooleanArray::from_unary(records.column(0).as_primitive::<Int64Type>(), |n| {
            n % self.of == 0
        });
        Ok(Transformed {
            records: filter_record_batch(records, &kept)?,
            kept: Some(kept),
            rejections: Vec::new(),
        })
    }
}

#[test]
fn a_program_adds_its_own_function_and_transformer() {
    let square = |arguments: &[ColumnarValue]| {
        let numbers = &ColumnarValue::values_to_arrays(arguments)?[0];
        Ok(ColumnarValue::Array(Arc::new(
            numbers.as_primitive::<Int64Type>().unary::<_, Int64Type>(|n| n * n),
        )))
    };
    let square = create_udf(
        "square",
        vec![DataType::Int64],
        DataType::Int64,
        Volatility::Immutable,
        Arc::new(square),
    );
    let mut registry = datax_arrow::registry_with_functions(vec![square]);
    registry.transformer("multiples", "Keeps multiples", |params: Multiples, _| Ok(params));

    let sandbox = Sandbox::new();
    let content = json!({
        "reader": plugin("streamreader", json!({"sliceRecordCount": 7, "column": [{"type": "long", "incr": "1"}]})),
        "transformer": [plugin("multiples", json!({"of": 3})), plugin("sql", json!({"query": "SELECT square(c0) FROM input"}))],
        "writer": plugin("txtfilewriter", json!({"path": sandbox.path("out")})),
    });
    let job =
        Job::from_json(&json!({"job": {"setting": {"speed": {"channel": 1}}, "content": content}}))
            .unwrap();
    let report = Run::new(job, &registry, Options::default()).unwrap().execute(&());
    assert_eq!((report.error.map(|error| error.message()), report.records.filtered), (None, 5));
    assert_eq!(sandbox.lines("out"), ["36", "9"]);
}
