//! The `sql` transformer: one `SELECT` on `input`.

mod catalog;
mod floats;
mod syntax;

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use catalog::Catalog;
use datafusion_common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion_common::{DFSchemaRef, DataFusionError};
use datafusion_expr::{Cast, Expr, ExprSchemable, LogicalPlan, ScalarUDF, TryCast, cast};
use datafusion_sql::planner::{ParserOptions, SqlToRel};
use datax_arrow_engine::{JobContext, Result, Tag, Transform, Transformer, positional_name};
use floats::keep_floats;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::program::{Outcome, Program, View, explain, value_type};
use crate::with_deep_stack;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Params {
    /// One `SELECT ... FROM input [WHERE ...]`. Columns go by name, or as `c0`, `c1`... without one.
    #[serde(alias = "sql")]
    query: String,
}

pub(crate) struct Sql {
    query: String,
    functions: Arc<[ScalarUDF]>,
}

impl Sql {
    pub fn new(Params { query }: Params, functions: Arc<[ScalarUDF]>) -> Result<Self> {
        with_deep_stack(|| syntax::parse(&query).map(drop)).map_err(|error| error.key("query"))?;
        Ok(Self { query, functions })
    }

    fn translate(&self, input: &SchemaRef, job: &JobContext) -> Result<Box<dyn Transform>> {
        let mut program = Program::new(input, job)?;
        program.uses_arrow_zones = true;
        let table = Arc::new(table_schema(input, job));
        let catalog = Catalog::new(table.clone(), &self.functions, &program.planner().options);
        let mut statement = syntax::parse(&self.query)?;
        catalog.resolve(&mut statement)?;
        let options = ParserOptions::new()
            .with_enable_ident_normalization(false)
            .with_parse_float_as_decimal(true)
            .with_map_string_types_to_utf8view(false);
        let plan = SqlToRel::new_with_options(&catalog, options).sql_statement_to_plan(statement);
        let (selected, typed, condition) =
            select_and_where(plan.map_err(|error| explain(&error))?)?;

        if let Some(condition) = condition {
            let condition = keep_floats(condition, &typed).map_err(|error| explain(&error))?;
            let condition = bind(condition, &table, &|_| false, &mut program)?;
            program.drop_if(condition.is_not_true())?;
        }
        let mut outputs = Vec::new();
        for (position, expr) in selected.into_iter().enumerate() {
            let name = match &expr {
                Expr::Alias(alias) if !alias.name.starts_with(syntax::UNNAMED) => {
                    alias.name.clone()
                }
                Expr::Column(column) => column.name.clone(),
                _ => positional_name(position),
            };
            outputs.push(match expr.unalias() {
                Expr::Column(column) => {
                    let index = table.index_of(&column.name)?;
                    (input.field(index).clone().with_name(name), Outcome::Input(index))
                }
                expr => {
                    let expr = keep_floats(expr, &typed).map_err(|error| explain(&error))?;
                    // A float must not silently stand in for a number that is exact.
                    let is_float = expr.get_type(&typed).is_ok_and(|it| it.is_floating());
                    let is_exact =
                        |index| is_float && Tag::of(input.field(index)) == Some(Tag::Decimal);
                    let expr = bind(expr, &table, &is_exact, &mut program)?;
                    let mut slot = program.compute(expr)?;
                    if matches!(
                        program.data_type(slot),
                        DataType::Utf8View | DataType::LargeUtf8 | DataType::Null
                    ) {
                        slot = program.compute(cast(slot.expr(), DataType::Utf8))?;
                    }
                    program.output(&name, slot)
                }
            });
        }
        program.finish(outputs)
    }
}

impl Transformer for Sql {
    fn compile(&self, input: &SchemaRef, job: &JobContext) -> Result<Box<dyn Transform>> {
        with_deep_stack(|| self.translate(input, job)).map_err(|error| error.key("query"))
    }

    fn filter(&self) -> Option<String> {
        with_deep_stack(|| Ok(syntax::condition(&syntax::parse(&self.query)?))).ok()?
    }
}

/// The input as the query sees it. A name that comes again goes by its position.
fn table_schema(input: &Schema, job: &JobContext) -> Schema {
    let mut seen = HashSet::new();
    let fields = input.fields().iter().enumerate().map(|(index, field)| {
        let name =
            if seen.insert(field.name()) { field.name().clone() } else { positional_name(index) };
        Field::new(name, value_type(field, job.conventions().zone()), true)
    });
    Schema::new(fields.collect::<Vec<_>>())
}

/// The list, the columns that it refers to, and the condition.
fn select_and_where(plan: LogicalPlan) -> Result<(Vec<Expr>, DFSchemaRef, Option<Expr>)> {
    let unexpected = || syntax::refusal("a query of this shape");
    let LogicalPlan::Projection(projection) = plan else { return Err(unexpected()) };
    let (source, condition) = match projection.input.as_ref() {
        LogicalPlan::Filter(filter) => (filter.input.as_ref(), Some(filter.predicate.clone())),
        source => (source, None),
    };
    let columns = source.schema().clone();
    match source {
        LogicalPlan::TableScan(_) => Ok((projection.expr, columns, condition)),
        LogicalPlan::SubqueryAlias(alias) if matches!(*alias.input, LogicalPlan::TableScan(_)) => {
            Ok((projection.expr, columns, condition))
        }
        _ => Err(unexpected()),
    }
}

/// Puts the program's slots in the place of the table's columns. Those for which `is_exact` holds
/// may round only in a cast.
fn bind(
    expr: Expr,
    table: &Schema,
    is_exact: &dyn Fn(usize) -> bool,
    program: &mut Program,
) -> Result<Expr> {
    let mut read = Vec::new();
    let mut slot = |name: &str, view| {
        let index = table.index_of(name)?;
        read.push(index);
        Ok::<_, DataFusionError>(program.view(index, view).expr())
    };
    let is_double = |name: &str| {
        table.field_with_name(name).is_ok_and(|field| *field.data_type() == DataType::Float64)
    };
    let bound = expr.transform_down(|mut expr| {
        match &mut expr {
            // DataX's `double` is decimal text, and must reach a decimal without passing through a float.
            Expr::Cast(Cast { expr: operand, field })
            | Expr::TryCast(TryCast { expr: operand, field })
                if field.data_type().is_decimal() || *field.data_type() == DataType::Utf8 =>
            {
                match operand.as_ref() {
                    Expr::Column(column) if is_double(&column.name) => {
                        **operand = slot(&column.name, View::Text)?
                    }
                    _ => return Ok(Transformed::no(expr)),
                }
            }
            Expr::Cast(Cast { expr: operand, field })
            | Expr::TryCast(TryCast { expr: operand, field })
                if field.data_type().is_floating() =>
            {
                let Expr::Column(column) = operand.as_ref() else {
                    return Ok(Transformed::no(expr));
                };
                **operand = slot(&column.name, View::Value)?;
            }
            Expr::Column(column) if table.index_of(&column.name).is_ok_and(is_exact) => {
                expr = slot(&column.name, View::Unrounded)?;
            }
            Expr::Column(column) => expr = slot(&column.name, View::Value)?,
            _ => return Ok(Transformed::no(expr)),
        }
        Ok(Transformed::new(expr, true, TreeNodeRecursion::Jump))
    });
    read.dedup();
    program.blame(read.first().copied().filter(|_| read.len() == 1));
    bound.map(|bound| bound.data).map_err(|error| explain(&error))
}
