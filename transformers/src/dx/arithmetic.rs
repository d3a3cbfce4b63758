//! The function behind Addax's `dx_map`: exact arithmetic on text.

use arrow::datatypes::DataType::Utf8;
use datafusion_expr::ScalarUDF;

use crate::decimal::Decimal;
use crate::function::function;

pub(super) fn operation(operator: &str, operand: &str) -> Result<(char, Decimal), String> {
    let number = Decimal::parse(operand)?;
    match operator.parse() {
        Ok('/' | '%') if number.is_zero() => Err("this divides by zero".to_owned()),
        Ok('^') if number.as_power().is_none() => {
            Err(format!("the power {operand} is not a whole number from 0 up"))
        }
        Ok(sign @ ('+' | '-' | '*' | '/' | '%' | '^')) => Ok((sign, number)),
        _ => Err(format!("`{operator}` is none of + - * / % ^")),
    }
}

pub(super) fn map() -> ScalarUDF {
    function("dx_map", &[Utf8, Utf8, Utf8], Utf8, |call| {
        let (texts, operators, operands) = (call.text(0), call.text(1), call.text(2));
        call.texts(|row, out| {
            let (Some(text), Some(operator), Some(operand)) =
                (texts.get(row), operators.get(row), operands.get(row))
            else {
                return Ok(None);
            };
            let number = Decimal::parse(text)?;
            let result = match operation(operator, operand)? {
                ('/', divisor) => {
                    number.divide(divisor, if number.scale == 0 { 2 } else { number.scale }, true)
                }
                (sign, other) => number.apply(sign, other),
            };
            result
                .ok_or_else(|| format!("{text} {operator} {operand} has too many digits"))?
                .write(out);
            Ok(Some(()))
        })
    })
}
