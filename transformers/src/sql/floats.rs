//! Where a float meets a decimal, both are floats, as in PostgreSQL.
//!
//! DataFusion would round the float to a decimal of 15 places, so that `1e-20 > 0.0` is false.

use arrow::datatypes::DataType;
use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_common::{DFSchema, Result};
use datafusion_expr::{Expr, ExprSchemable, Operator, cast};

pub(super) fn keep_floats(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let rewritten = expr.transform_up(|mut expr| {
        for operands in operands_of_one_type(&mut expr) {
            decimals_to_floats(operands, schema);
        }
        Ok(Transformed::yes(expr))
    })?;
    Ok(rewritten.data)
}

/// The groups of operands that are compared with each other, or of which one is chosen.
fn operands_of_one_type(expr: &mut Expr) -> Vec<Vec<&mut Expr>> {
    use Operator::{Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq};
    match expr {
        Expr::BinaryExpr(binary) => match binary.op {
            Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom => {
                vec![vec![&mut binary.left, &mut binary.right]]
            }
            _ => Vec::new(),
        },
        Expr::Between(range) => vec![vec![&mut range.expr, &mut range.low, &mut range.high]],
        Expr::InList(test) => vec![test.list.iter_mut().chain([&mut *test.expr]).collect()],
        Expr::Case(case) => {
            let mut compared = Vec::from_iter(case.expr.as_deref_mut());
            let mut chosen = Vec::from_iter(case.else_expr.as_deref_mut());
            for (when, then) in &mut case.when_then_expr {
                compared.push(when);
                chosen.push(then);
            }
            vec![compared, chosen]
        }
        Expr::ScalarFunction(call) => match call.func.name() {
            "coalesce" | "nvl" | "nullif" | "greatest" | "least" | "make_array" => {
                vec![call.args.iter_mut().collect()]
            }
            "nvl2" => vec![call.args.iter_mut().skip(1).collect()],
            _ => Vec::new(),
        },
        _ => Vec::new(),
    }
}

fn decimals_to_floats(operands: Vec<&mut Expr>, schema: &DFSchema) {
    // An operand without a type is reported when the expression is planned.
    let type_of = |operand: &&mut Expr| operand.get_type(schema).unwrap_or(DataType::Null);
    let types: Vec<DataType> = operands.iter().map(type_of).collect();
    if !types.iter().any(DataType::is_floating) {
        return;
    }
    let has_double = types.contains(&DataType::Float64);
    for (operand, data_type) in operands.into_iter().zip(types) {
        if data_type.is_decimal() {
            // A constant takes the width of the column, so that a `float` of 0.3 equals `0.3`.
            let is_narrow = !has_double && !operand.any_column_refs();
            let float = if is_narrow { DataType::Float32 } else { DataType::Float64 };
            // Arrow's direct cast rounds twice, and may miss the nearest float.
            *operand = cast(cast(std::mem::take(operand), DataType::Utf8), float);
        }
    }
}
