//! `dx_groovy` without a JVM: a script is translated into expressions, or refused at its place.
//!
//! Nothing is guessed. A construct is translated only where the result is what Groovy would give,
//! and where Groovy would throw, the row is dirty.

mod ast;
mod expressions;
mod kernels;
mod lexer;
mod library;
mod machine;
mod methods;
mod operators;
mod parser;
mod records;
mod source;
mod statements;
mod value;

use std::collections::HashSet;

use arrow::datatypes::{DataType, Field, SchemaRef};
use ast::Statement;
use datafusion_expr::lit;
use datax_arrow_engine::{Error, JobContext, Result, Transform, Transformer, positional_name};
use machine::{Exit, Machine, State};
use schemars::JsonSchema;
use serde::Deserialize;
use source::{Placed, Translated, refuse};
use value::{Column, Kind, Scalar};

use crate::program::{Outcome, Program};
use crate::with_deep_stack;

const LONGEST_SCRIPT: usize = 64 << 10;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Params {
    /// The body of a method that gets `record`, and returns a record or null.
    code: Option<String>,
    /// A file that holds the code instead.
    code_file: Option<String>,
    /// Import statements. The classes that are translated need none.
    #[serde(default)]
    extra_package: Vec<String>,
    /// Has no effect, as in DataX.
    #[serde(rename = "columnIndex")]
    _column_index: Option<String>,
}

pub(crate) struct Groovy {
    script: String,
    statements: Vec<Statement>,
}

impl Groovy {
    pub fn new(params: Params, _: &JobContext) -> Result<Self> {
        let imports =
            params.extra_package.iter().flat_map(|entry| entry.split([';', '\n'])).map(str::trim);
        if let Some(odd) = imports.into_iter().find(|line| {
            !line.is_empty() && (!line.starts_with("import ") || line.contains(" as "))
        }) {
            return Err(Error::new(format!("`{odd}` is not a plain import"))
                .key("extraPackage")
                .help("take it out"));
        }
        let script = match (params.code_file, params.code) {
            (Some(path), _) => {
                read_script(&path).map_err(|error| Error::new(error).at(path).key("codeFile"))?
            }
            (None, Some(code)) => code,
            (None, None) => {
                return Err(Error::new("`code` is missing").help(r#"add "code": "return record""#));
            }
        };
        if script.len() > LONGEST_SCRIPT {
            return Err(Error::new("the script is longer than 64 KiB")
                .key("code")
                .help("split it over several transformers"));
        }
        let parse = || lexer::tokens(&script).and_then(|tokens| parser::parse(&tokens));
        let statements =
            with_deep_stack(|| parse().map_err(|refusal| refusal.explain(&script).key("code")))?;
        Ok(Self { script, statements })
    }

    fn translate(&self, machine: &mut Machine<'_>) -> Translated<Vec<(Field, Outcome)>> {
        let end = self.script.trim_end().rfind('\n').map_or(0, |last_line| last_line + 1);
        let record =
            machine.new_record((0..machine.input.fields().len()).map(Column::Input).collect());
        machine.declare("record", "Record", record);
        machine.catching(Exit::Script, end, |machine| {
            machine.script(&self.statements)?;
            if machine.state.is_reached() {
                return refuse(end, "the script can end without a result, which drops the row; end it with `return record`");
            }
            Ok(())
        })?;
        if !machine.state.is_reached() {
            return Ok(machine.program.inputs());
        }
        let Some(columns) = machine.state.records[0].clone() else {
            return refuse(end, "the records that it returns differ in their number of columns");
        };
        outputs(machine, columns).at(end)
    }
}

fn read_script(path: &str) -> std::io::Result<String> {
    std::io::read_to_string(std::io::Read::take(
        std::fs::File::open(path)?,
        LONGEST_SCRIPT as u64 + 4,
    ))
}

/// A column that was moved keeps its name, and one that was made takes that of its position.
fn outputs(machine: &mut Machine<'_>, columns: Vec<Column>) -> Result<Vec<(Field, Outcome)>> {
    let (input, mut taken) = (machine.input.fields(), HashSet::new());
    let moved: HashSet<usize> = columns
        .iter()
        .filter_map(|column| if let Column::Input(index) = column { Some(*index) } else { None })
        .collect();
    let output = |(position, column): (usize, Column)| {
        let own = match &column {
            Column::Input(index) => Some(input[*index].name().clone()),
            _ => input
                .get(position)
                .filter(|_| !moved.contains(&position))
                .map(|field| field.name().clone()),
        };
        let candidates = own.into_iter().chain((position..).map(positional_name));
        let name =
            candidates.into_iter().find(|name| taken.insert(name.clone())).unwrap_or_default();
        Ok(match column {
            Column::Input(index) => {
                (input[index].as_ref().clone().with_name(name), Outcome::Input(index))
            }
            Column::Made(Scalar { kind: Kind::BigDecimal, expr }) => (
                Field::new(name, DataType::Float64, true),
                Outcome::Number(machine.program.compute(expr)?),
            ),
            Column::Made(Scalar { expr, .. }) | Column::Mixed(expr) => {
                let slot = machine.program.compute(expr)?;
                machine.program.output(&name, slot)
            }
        })
    };
    columns.into_iter().enumerate().map(output).collect()
}

impl Transformer for Groovy {
    /// A script drops a row by returning null.
    fn filter(&self) -> Option<String> {
        self.script.contains("null").then(|| self.script.split_whitespace().collect())
    }

    fn compile(&self, input: &SchemaRef, job: &JobContext) -> Result<Box<dyn Transform>> {
        with_deep_stack(|| {
            let (program, script) = (Program::new(input, job)?, self.script.as_str());
            // An empty file has no columns, and no rows to go wrong.
            if input.fields().is_empty() {
                return program.finish(Vec::new());
            }
            let state = State { guard: lit(true), variables: Vec::new(), records: Vec::new() };
            let mut machine = Machine {
                script,
                input,
                job,
                program,
                state,
                exits: Vec::new(),
                departures: 0,
                operations: 0,
            };
            let outputs = self
                .translate(&mut machine)
                .map_err(|refusal| refusal.explain(script).key("code"))?;
            machine.program.finish(outputs)
        })
    }
}
