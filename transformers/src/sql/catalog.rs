//! The names that a query can use: the columns of `input`, and the functions.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, SchemaRef, TimeUnit};
use datafusion_common::TableReference;
use datafusion_common::config::ConfigOptions;
use datafusion_expr::planner::{ContextProvider, ExprPlanner, TypePlanner};
use datafusion_expr::{
    AggregateUDF, HigherOrderUDF, LogicalTableSource, ScalarUDF, TableSource, WindowUDF,
};
use datafusion_functions::core::planner::CoreFunctionPlanner;
use datafusion_functions::datetime::planner::DatetimeFunctionPlanner;
use datafusion_functions::unicode::planner::UnicodeFunctionPlanner;
use datafusion_functions_nested::planner::{FieldAccessPlanner, NestedFunctionPlanner};
use datafusion_sql::sqlparser::ast::{
    self, Expr, Ident, Statement, TimezoneInfo, visit_expressions_mut,
};
use datax_arrow_engine::{Error, Result, WALL_CLOCK, nearest, suggest};

use crate::{dx, json};

pub(super) struct Catalog {
    input: SchemaRef,
    functions: HashMap<String, Arc<ScalarUDF>>,
    planners: Vec<Arc<dyn ExprPlanner>>,
    options: Arc<ConfigOptions>,
}

impl Catalog {
    pub fn new(input: SchemaRef, added: &[ScalarUDF], options: &Arc<ConfigOptions>) -> Self {
        let builtin = [
            datafusion_functions::all_default_functions(),
            datafusion_functions_nested::all_default_nested_functions(),
        ];
        let ours =
            dx::functions().into_iter().chain(json::functions()).chain(added.iter().cloned());
        let mut functions = HashMap::new();
        for function in builtin.into_iter().flatten().chain(ours.map(Arc::new)) {
            // Some, such as `now`, take the job's zone from the options.
            let function = function.inner().with_updated_config(options).map_or(function, Arc::new);
            for name in function.aliases().iter().map(String::as_str).chain([function.name()]) {
                functions.insert(name.to_lowercase(), function.clone());
            }
        }
        let planners: Vec<Arc<dyn ExprPlanner>> = vec![
            Arc::new(CoreFunctionPlanner::default()),
            Arc::new(NestedFunctionPlanner),
            Arc::new(FieldAccessPlanner),
            Arc::new(DatetimeFunctionPlanner),
            Arc::new(UnicodeFunctionPlanner),
        ];
        Self { input, functions, planners, options: options.clone() }
    }

    /// Spells each column as the source does, and fails on a name that is not known.
    pub fn resolve(&self, statement: &mut Statement) -> Result<()> {
        let visited = visit_expressions_mut(statement, |expr| {
            let outcome = match expr {
                Expr::Identifier(name) => self.resolve_column(name),
                // The other parts are the table, or fields of a struct.
                Expr::CompoundIdentifier(parts) => {
                    parts.iter_mut().take(2).for_each(|part| drop(self.resolve_column(part)));
                    Ok(())
                }
                Expr::Function(call) => self.check_function(&call.name.to_string()),
                _ => Ok(()),
            };
            outcome.map_or_else(ControlFlow::Break, ControlFlow::Continue)
        });
        visited.break_value().map_or(Ok(()), Err)
    }

    fn resolve_column(&self, written: &mut Ident) -> Result<()> {
        let names = || self.input.fields().iter().map(|field| field.name().as_str());
        let lower = written.value.to_lowercase();
        let alike: Vec<&str> = names().filter(|name| name.to_lowercase() == lower).collect();
        match alike[..] {
            _ if alike.contains(&written.value.as_str()) => Ok(()),
            [only] => {
                only.clone_into(&mut written.value);
                Ok(())
            }
            _ => Err(Error::new(format!("there is no column `{}`", written.value))
                .help(suggest(&written.value, names()))),
        }
    }

    fn check_function(&self, written: &str) -> Result<()> {
        let name = written.to_lowercase();
        if self.functions.contains_key(&name) {
            return Ok(());
        }
        let mut known = self.udf_names();
        known.sort();
        Err(Error::new(format!("there is no function `{written}`")).help(
            match nearest(&name, known.iter().map(String::as_str)) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => "the functions are DataFusion's scalar ones, `json_extract` and `dx_*`"
                    .to_owned(),
            },
        ))
    }
}

impl ContextProvider for Catalog {
    fn get_table_source(
        &self,
        _: TableReference,
    ) -> datafusion_common::Result<Arc<dyn TableSource>> {
        Ok(Arc::new(LogicalTableSource::new(self.input.clone())))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &self.planners
    }

    fn get_type_planner(&self) -> Option<Arc<dyn TypePlanner>> {
        let zone = self.options.execution.time_zone.as_ref().map(|zone| zone.as_str().into());
        Some(Arc::new(Microseconds { zone }))
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        self.functions.get(&name.to_lowercase()).cloned()
    }

    fn get_higher_order_meta(&self, _: &str) -> Option<Arc<HigherOrderUDF>> {
        None
    }

    fn get_aggregate_meta(&self, _: &str) -> Option<Arc<AggregateUDF>> {
        None
    }

    fn get_window_meta(&self, _: &str) -> Option<Arc<WindowUDF>> {
        None
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        &self.options
    }

    fn udf_names(&self) -> Vec<String> {
        self.functions.keys().cloned().collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udaf_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udwf_names(&self) -> Vec<String> {
        Vec::new()
    }
}

/// DataFusion's own `TIMESTAMP` is in nanoseconds, which end in 2262. Warehouses use the year 9999.
#[derive(Debug)]
struct Microseconds {
    zone: Option<Arc<str>>,
}

impl TypePlanner for Microseconds {
    fn plan_type_field(
        &self,
        written: &ast::DataType,
    ) -> datafusion_common::Result<Option<FieldRef>> {
        let data_type = match written {
            ast::DataType::Timestamp(None, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone) => {
                DataType::Timestamp(TimeUnit::Microsecond, self.zone.clone())
            }
            ast::DataType::Timestamp(None, _) | ast::DataType::Datetime(_) => WALL_CLOCK,
            _ => return Ok(None),
        };
        Ok(Some(Arc::new(Field::new("", data_type, true))))
    }
}
