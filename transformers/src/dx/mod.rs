//! DataX's built-in transformers, each of which works on one column.
//!
//! DataX finds a wrong parameter row by row, and makes every row dirty. Here it fails the job first.

mod arithmetic;
mod filter;
mod text;

use arrow::datatypes::SchemaRef;
use datafusion_expr::{Expr, ScalarUDF, lit};
use datax_arrow_engine::{Error, JobContext, Registry, Result, Transform, Transformer};
use filter::Filter;
use schemars::JsonSchema;
use serde::Deserialize;
pub(crate) use text::{digest, pad, span};

use crate::program::{Program, View, value_type};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Params {
    /// The column's position, from 0.
    column_index: usize,
    /// The transformer's arguments.
    paras: Vec<String>,
}

struct Builtin {
    column: usize,
    paras: Vec<String>,
    action: Action,
}

enum Action {
    /// Replaces the column by a function of its text and of these arguments.
    Rewrite(ScalarUDF, Vec<Expr>),
    Filter(Filter),
}

type Parse = fn(&[String]) -> Result<Action>;

/// The name, what it does, its `paras` and how to read them.
const BUILTINS: [(&str, &str, &[&str], Parse); 6] = [
    ("dx_substr", "Keeps a part of a value", &["start", "length"], |paras| {
        Ok(Action::Rewrite(text::substr(), vec![lit(count(&paras[0])?), lit(count(&paras[1])?)]))
    }),
    ("dx_replace", "Replaces a part of a value", &["start", "length", "text"], |paras| {
        Ok(Action::Rewrite(
            text::replace(),
            vec![lit(count(&paras[0])?), lit(count(&paras[1])?), lit(&paras[2])],
        ))
    }),
    ("dx_pad", "Pads or cuts a value to a length", &["l or r", "length", "padding"], |paras| {
        let (side, length) = (paras[0].trim(), count(&paras[1])?);
        text::check_padding(side, length, &paras[2]).map_err(Error::new)?;
        Ok(Action::Rewrite(text::pad(), vec![lit(side), lit(length), lit(&paras[2])]))
    }),
    ("dx_digest", "Hashes a value", &["md5 or sha1", "toLowerCase or toUpperCase"], |paras| {
        let (algorithm, case) = (paras[0].trim(), paras[1].trim());
        text::Hashing::new(algorithm, case).map_err(Error::new)?;
        Ok(Action::Rewrite(text::digest(), vec![lit(algorithm), lit(case)]))
    }),
    ("dx_map", "Does exact arithmetic on a value", &["one of + - * / % ^", "number"], |paras| {
        let (operator, operand) = (paras[0].trim(), paras[1].trim());
        arithmetic::operation(operator, operand).map_err(Error::new)?;
        Ok(Action::Rewrite(arithmetic::map(), vec![lit(operator), lit(operand)]))
    }),
    ("dx_filter", "Drops the rows that meet a condition", &["operator", "value"], |paras| {
        Filter::new(&paras[0], &paras[1]).map(Action::Filter)
    }),
];

pub(crate) fn register(registry: &mut Registry) {
    for (name, summary, names, parse) in BUILTINS {
        let usage = format!("[{}]", names.join(", "));
        registry.transformer(name, &format!("{summary}: {usage}"), move |params: Params, _| {
            let action = match params.paras.len() {
                given if given == names.len() => parse(&params.paras),
                given => {
                    Err(Error::new(format!("{name} takes {} arguments, not {given}", names.len())))
                }
            };
            let action = action.map_err(|error| match error.remedy() {
                Some(_) => error.key("paras"),
                None => error.key("paras").help(format!("write them as {usage}")),
            })?;
            Ok(Builtin { paras: params.paras, column: params.column_index, action })
        });
    }
}

/// The same, for SQL. The value comes first, and then the `paras`.
pub(crate) fn functions() -> [ScalarUDF; 5] {
    [text::substr(), text::replace(), text::pad(), text::digest(), arithmetic::map()]
}

fn count(text: &str) -> Result<i64> {
    let number = text.trim().parse().ok().filter(|number| *number >= 0);
    number.ok_or_else(|| Error::new(format!("`{text}` is not a whole number from 0 up")))
}

impl Transformer for Builtin {
    fn filter(&self) -> Option<String> {
        let is_filter = matches!(self.action, Action::Filter(_));
        is_filter.then(|| format!("not c{} {}", self.column, self.paras.join(" ")))
    }

    fn compile(&self, input: &SchemaRef, job: &JobContext) -> Result<Box<dyn Transform>> {
        let mut program = Program::new(input, job)?;
        let mut outputs = program.inputs();
        let Some(field) = input.fields().get(self.column) else {
            // An empty file has no columns, and no rows to go wrong.
            if outputs.is_empty() {
                return program.finish(outputs);
            }
            let error = Error::new(format!(
                "there is no column {}: the rows have {}",
                self.column,
                outputs.len()
            ));
            return Err(error
                .key("columnIndex")
                .help("columns count from 0, in the order of the reader's `column`"));
        };
        program.blame(Some(self.column));
        match &self.action {
            Action::Rewrite(function, arguments) => {
                let text = program.view(self.column, View::Text).expr();
                let result = program.compute(function.call([&[text], &arguments[..]].concat()))?;
                outputs[self.column] = program.output(field.name(), result);
            }
            Action::Filter(filter) => {
                let value_type = value_type(field, job.conventions().zone());
                let condition =
                    filter.condition(self.column, &value_type, &mut program, job.conventions());
                program.drop_if(condition.map_err(|error| error.key("paras"))?)?;
            }
        }
        program.finish(outputs)
    }
}
