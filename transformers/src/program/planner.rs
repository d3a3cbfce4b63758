//! Turns a logical expression into a physical one, without a DataFusion session.

use std::sync::{Arc, LazyLock};

use arrow::datatypes::Schema;
use chrono::{DateTime, SubsecRound, Utc};
use datafusion_common::config::ConfigOptions;
use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_common::{DFSchema, DataFusionError};
use datafusion_expr::Expr;
use datafusion_expr::execution_props::ExecutionProps;
use datafusion_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion_expr::simplify::SimplifyContext;
use datafusion_optimizer::simplify_expressions::ExprSimplifier;
use datafusion_physical_expr::expressions::BinaryExpr;
use datafusion_physical_expr::{PhysicalExpr, create_physical_expr};
use datax_arrow_engine::convert::Zone;
use datax_arrow_engine::{Error, Result};

use super::view::arrow_zone;
use crate::function::Failures;

pub(crate) struct Planner {
    pub options: Arc<ConfigOptions>,
    /// What `now()` gives, in every row. Targets keep microseconds, and would refuse finer digits.
    now: DateTime<Utc>,
}

impl Planner {
    pub(super) fn new(zone: &Zone) -> Result<Self> {
        static DEFAULTS: LazyLock<ConfigOptions> = LazyLock::new(ConfigOptions::new);
        let mut options = DEFAULTS.clone();
        options
            .set("datafusion.execution.time_zone", &arrow_zone(zone))
            .map_err(|error| explain(&error))?;
        Ok(Self { options: Arc::new(options), now: Utc::now().trunc_subsecs(6) })
    }

    pub fn now_millis(&self) -> i64 {
        self.now.timestamp_millis()
    }

    pub(super) fn plan(
        &self,
        expr: Expr,
        schema: &Schema,
    ) -> datafusion_common::Result<Arc<dyn PhysicalExpr>> {
        let schema = Arc::new(DFSchema::try_from(schema.clone())?);
        let context = SimplifyContext::builder()
            .with_schema(schema.clone())
            .with_config_options(self.options.clone())
            .with_query_execution_start_time(Some(self.now));
        let simplifier = ExprSimplifier::new(context.build());
        let expr = simplifier.simplify(simplifier.coerce(expr, &schema)?)?;

        let mut properties = ExecutionProps::new();
        properties.mark_start_execution(self.options.clone());
        let physical =
            create_physical_expr(&expr, &schema, &properties, &PhysicalPlanningContext::default())?;
        // By default an integer would wrap round, and the row would not be dirty.
        let checked = physical.transform_up(|node| {
            Ok(match node.downcast_ref::<BinaryExpr>() {
                Some(binary) => {
                    Transformed::yes(Arc::new(binary.clone().with_fail_on_overflow(true)) as _)
                }
                None => Transformed::no(node),
            })
        })?;
        Ok(checked.data)
    }
}

/// DataFusion's error, without the names of its own layers.
pub(crate) fn explain(error: &DataFusionError) -> Error {
    let message = match (Failures::in_error(error), error.find_root()) {
        (Some(failures), _) => failures.to_string(),
        (None, DataFusionError::ArrowError(inner, _)) => inner.to_string(),
        (None, root) => root.message().into_owned(),
    };
    Error::new(message.split("\nThis issue was likely caused").next().unwrap_or_default().trim())
}
