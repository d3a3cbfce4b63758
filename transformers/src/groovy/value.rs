//! What a script's expressions stand for while it is translated.

use arrow::datatypes::{DataType, Field};
use datafusion_common::ScalarValue;
use datafusion_expr::{Expr, lit};
use datax_arrow_engine::convert::DatePattern;
use datax_arrow_engine::{Tag, WALL_CLOCK};

use crate::java_regex::JavaRegex;

#[derive(Clone)]
pub(super) enum Value {
    Null,
    Scalar(Scalar),
    Column(Column),
    /// Its index among the records of the state.
    Record(usize),
    List(Vec<Value>),
    /// The result of `split`, which can only be indexed.
    Parts(Expr, JavaRegex),
    DateFormat(DatePattern),
    JsonSlurper,
    /// A class, or a constant of one such as `RoundingMode.HALF_UP`.
    Static(String),
    /// It cannot be used, for this reason.
    Unusable(&'static str),
}

/// One value for each row: a literal, or a slot of the program.
#[derive(Clone, PartialEq)]
pub(super) struct Scalar {
    pub kind: Kind,
    pub expr: Expr,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Boolean,
    /// `int` too.
    Long,
    /// Held as text, since each value has its own scale.
    BigDecimal,
    Double,
    String,
    /// Held as the wall clock of the job's zone.
    Date,
    /// Held as its text.
    Json,
}

/// One of DataX's `Column` objects.
#[derive(Clone, PartialEq)]
pub(super) enum Column {
    Input(usize),
    Made(Scalar),
    /// Of one class in some rows and another in others, and held as its text.
    Mixed(Expr),
}

impl Kind {
    pub fn data_type(self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Long => DataType::Int64,
            Self::Double => DataType::Float64,
            Self::Date => WALL_CLOCK,
            Self::BigDecimal | Self::String | Self::Json => DataType::Utf8,
        }
    }

    /// The kind in which DataX holds such a column. It has no kind of ours for bytes.
    pub fn of_column(field: &Field) -> Option<Self> {
        Some(match (field.data_type(), Tag::of(field)) {
            (_, Some(Tag::Integer)) => Self::Long,
            (_, Some(_)) => Self::BigDecimal,
            (DataType::Binary, _) => return None,
            (DataType::Boolean, _) => Self::Boolean,
            (whole, _) if whole.is_integer() => Self::Long,
            (number, _) if number.is_numeric() => Self::BigDecimal,
            (time, _) if time.is_temporal() => Self::Date,
            _ => Self::String,
        })
    }

    /// DataX's class for a column of this kind, less `Column`.
    pub fn column_class(self) -> &'static str {
        match self {
            Self::Boolean => "Bool",
            Self::Long => "Long",
            Self::BigDecimal | Self::Double => "Double",
            Self::Date => "Date",
            Self::String | Self::Json => "String",
        }
    }

    /// The kind of a variable or a cast that names this class.
    pub fn of_class(class: &str) -> Option<Self> {
        Some(match class {
            "String" => Self::String,
            "int" | "long" | "Integer" | "Long" | "BigInteger" => Self::Long,
            "double" | "Double" => Self::Double,
            "BigDecimal" => Self::BigDecimal,
            "boolean" | "Boolean" => Self::Boolean,
            "Date" => Self::Date,
            _ => return None,
        })
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Long | Self::BigDecimal | Self::Double)
    }

    pub fn of(self, expr: Expr) -> Scalar {
        Scalar { kind: self, expr }
    }

    pub fn null(self) -> Scalar {
        self.of(lit(ScalarValue::try_new_null(&self.data_type()).unwrap_or(ScalarValue::Null)))
    }
}

impl Value {
    pub fn long(number: i64) -> Self {
        Kind::Long.of(lit(number)).into()
    }

    pub fn boolean(truth: bool) -> Self {
        Kind::Boolean.of(lit(truth)).into()
    }

    pub fn text(text: &str) -> Self {
        Kind::String.of(lit(text)).into()
    }

    pub fn constant_long(&self) -> Option<i64> {
        match self {
            Self::Scalar(Scalar { expr: Expr::Literal(ScalarValue::Int64(number), _), .. }) => {
                *number
            }
            _ => None,
        }
    }

    pub fn constant_text(&self) -> Option<&str> {
        match self {
            Self::Scalar(Scalar {
                kind: Kind::String,
                expr: Expr::Literal(ScalarValue::Utf8(text), _),
            }) => text.as_deref(),
            _ => None,
        }
    }

    /// Whether both are one thing that is the same in every row.
    pub fn is_same_object(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) | (Self::JsonSlurper, Self::JsonSlurper) => true,
            (Self::Scalar(a), Self::Scalar(b)) => a == b,
            (Self::Column(a), Self::Column(b)) => a == b,
            (Self::Record(a), Self::Record(b)) => a == b,
            (Self::List(a), Self::List(b)) => {
                a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.is_same_object(b))
            }
            (Self::Parts(a, first), Self::Parts(b, second)) => a == b && first == second,
            (Self::DateFormat(a), Self::DateFormat(b)) => a.to_string() == b.to_string(),
            (Self::Static(a), Self::Static(b)) => a == b,
            _ => false,
        }
    }

    /// For messages.
    pub fn describe(&self) -> String {
        match self {
            Self::Null => "null".to_owned(),
            Self::Scalar(scalar) => format!("a {:?}", scalar.kind),
            Self::Column(_) => "a Column".to_owned(),
            Self::Record(_) => "a Record".to_owned(),
            Self::List(_) | Self::Parts(..) => "a list".to_owned(),
            Self::DateFormat(_) => "a SimpleDateFormat".to_owned(),
            Self::JsonSlurper => "a JsonSlurper".to_owned(),
            Self::Static(name) => format!("`{name}`"),
            Self::Unusable(why) => (*why).to_owned(),
        }
    }
}

impl From<Scalar> for Value {
    fn from(scalar: Scalar) -> Self {
        Self::Scalar(scalar)
    }
}

/// What a condition is in every row, if that is known.
pub(super) fn constant_truth(condition: &Expr) -> Option<bool> {
    match condition {
        Expr::Literal(ScalarValue::Boolean(truth), _) => Some(*truth == Some(true)),
        _ => None,
    }
}
