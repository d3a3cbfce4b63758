//! DataX's `Record` and `Column`.

use arrow::datatypes::DataType;
use datafusion_expr::{Expr, cast, lit};

use super::kernels;
use super::machine::Machine;
use super::source::{At, Placed, Translated, refuse};
use super::value::{Column, Kind, Scalar, Value};
use crate::program::{View, value_type};

const MOST_COLUMNS: usize = 10_000;

impl Machine<'_> {
    pub fn record_method(
        &mut self,
        record: usize,
        name: &str,
        arguments: &[Value],
        at: At,
    ) -> Translated<Option<Value>> {
        let Some(columns) = &mut self.state.records[record] else {
            return refuse(at, "the number of columns depends on the row");
        };
        let position = |index: &Value| match index.constant_long() {
            Some(index) => Ok(usize::try_from(index).unwrap_or(usize::MAX)),
            None => refuse(
                at,
                "a column's position must be a whole number that does not depend on the row",
            ),
        };
        let (index, column) = match (name, arguments) {
            ("getColumnNumber", []) => return Ok(Some(Value::long(columns.len() as i64))),
            ("getColumn", [index]) => {
                return Ok(Some(
                    columns.get(position(index)?).cloned().map_or(Value::Null, Value::Column),
                ));
            }
            ("setColumn", [index, Value::Column(column)]) => (position(index)?, column.clone()),
            ("addColumn", [Value::Column(column)]) => (columns.len(), column.clone()),
            _ => return Ok(None),
        };
        match columns.len() {
            count if index < count => columns[index] = column,
            count if index == count && count < MOST_COLUMNS => columns.push(column),
            count => {
                return refuse(
                    at,
                    format!(
                        "the record has {count} columns, so this leaves a gap or makes too many"
                    ),
                );
            }
        }
        Ok(Some(Value::Null))
    }

    /// `new StringColumn(...)` and its like. `class` is without `Column`.
    pub fn new_column(
        &mut self,
        class: &str,
        arguments: &[Value],
        at: At,
    ) -> Translated<Option<Value>> {
        let kinds = [Kind::String, Kind::Long, Kind::BigDecimal, Kind::Boolean, Kind::Date];
        let Some(kind) = kinds.into_iter().find(|kind| kind.column_class() == class) else {
            return Ok(None);
        };
        let content = match (arguments, kind) {
            ([] | [Value::Null], _) => kind.null(),
            ([Value::Scalar(Scalar { kind: Kind::Json, expr })], _) => {
                self.out_of_json(expr.clone(), kind, at)?
            }
            ([Value::Scalar(given)], _) => match (given.kind, kind) {
                (own, _) if own.column_class() == class => given.clone(),
                (Kind::String, Kind::Long | Kind::BigDecimal | Kind::Boolean)
                | (Kind::Long, Kind::BigDecimal | Kind::Date) => {
                    self.converted(given.clone(), kind, at)?
                }
                _ => return Ok(None),
            },
            _ => return Ok(None),
        };
        Ok(Some(Value::Column(Column::Made(content))))
    }

    pub fn column_method(
        &mut self,
        column: &Column,
        name: &str,
        arguments: &[Value],
        at: At,
    ) -> Translated<Option<Value>> {
        let kind = match (name, arguments) {
            ("asString", []) => {
                return Ok(Some(Kind::String.of(self.column_text(column, at)?).into()));
            }
            ("getType", []) => {
                return Ok(Some(Value::Static(format!(
                    "Type.{}",
                    self.class_of(column, at)?.to_uppercase()
                ))));
            }
            ("getRawData", []) => match self.class_of(column, at)? {
                "Long" | "Date" => Kind::Long,
                "Bool" => Kind::Boolean,
                "Bytes" => return Ok(None),
                _ => return self.column_method(column, "asString", &[], at),
            },
            ("asLong" | "asBigInteger", []) => Kind::Long,
            ("asDouble", []) => Kind::Double,
            ("asBigDecimal", []) => Kind::BigDecimal,
            ("asBoolean", []) => Kind::Boolean,
            ("asDate", []) => Kind::Date,
            _ => return Ok(None),
        };
        let content = match (column, self.content(column, at)?) {
            (_, Some(content)) => content,
            (Column::Input(index), None) if kind != Kind::BigDecimal => {
                let from = value_type(self.input.field(*index), self.job.conventions().zone());
                let value = self.program.view(*index, View::Value).expr();
                let converted =
                    kernels::convert(value, &from, kind.data_type(), self.job.conventions())
                        .at(at)?;
                return Ok(Some(self.compute(kind, converted, at)?.into()));
            }
            _ => Kind::String.of(self.column_text(column, at)?),
        };
        Ok(Some(self.converted(content, kind, at)?.into()))
    }

    /// DataX's class of a column, less `Column`.
    pub fn class_of(&self, column: &Column, at: At) -> Translated<&'static str> {
        match column {
            Column::Input(index) => {
                Ok(Kind::of_column(self.input.field(*index)).map_or("Bytes", Kind::column_class))
            }
            Column::Made(content) => Ok(content.kind.column_class()),
            Column::Mixed(_) => refuse(at, "the class of this column depends on the row"),
        }
    }

    /// A column's value, where one of the script's kinds holds it without any change.
    pub fn content(&mut self, column: &Column, at: At) -> Translated<Option<Scalar>> {
        let index = match column {
            Column::Input(index) => *index,
            Column::Made(content) => return Ok(Some(content.clone())),
            Column::Mixed(_) => return Ok(None),
        };
        let field = self.input.field(index);
        Ok(match Kind::of_column(field) {
            Some(kind @ (Kind::String | Kind::BigDecimal)) => {
                Some(kind.of(self.program.view(index, View::Text).expr()))
            }
            Some(kind) if *field.data_type() == kind.data_type() => {
                Some(kind.of(self.program.view(index, View::Value).expr()))
            }
            Some(Kind::Long) if field.data_type().is_signed_integer() => {
                let narrow = self.program.view(index, View::Value).expr();
                Some(Kind::Long.of(self.slot(cast(narrow, DataType::Int64), at)?))
            }
            _ => None,
        })
    }

    /// `asString`, for every row.
    pub fn column_text(&mut self, column: &Column, at: At) -> Translated<Expr> {
        match column {
            Column::Input(index) => Ok(self.program.view(*index, View::Text).expr()),
            Column::Mixed(text) => Ok(text.clone()),
            Column::Made(Scalar { kind, expr }) => {
                let text = kernels::convert(
                    expr.clone(),
                    &kind.data_type(),
                    DataType::Utf8,
                    self.job.conventions(),
                );
                self.slot(text.at(at)?, at)
            }
        }
    }

    pub fn new_record(&mut self, columns: Vec<Column>) -> Value {
        self.state.records.push(Some(columns));
        Value::Record(self.state.records.len() - 1)
    }

    pub fn null_dereference(&mut self, at: At) -> Translated<Value> {
        if self.state.guard == lit(true) {
            return refuse(
                at,
                "this is null in every row; check the column's position, which counts from 0",
            );
        }
        self.require(&Kind::String.null().expr, at).map(|()| Value::Null)
    }
}
