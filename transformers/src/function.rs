//! Our own scalar functions. Each works on a whole column, and names the rows on which it fails.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{Array, ArrayAccessor, ArrayRef, AsArray, Int64Array, StringArray, UInt32Array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::take;
use arrow::datatypes::DataType;
use datafusion_common::{DataFusionError, Result, exec_err};
use datafusion_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datax_arrow_engine::{MAX_ROW_BYTES, Rejection};

type Body = dyn Fn(&Call) -> Result<ArrayRef> + Send + Sync;

/// A function of exactly these `parameters`, to which DataFusion casts its arguments.
pub(crate) fn function(
    name: &'static str,
    parameters: &[DataType],
    returns: DataType,
    body: impl Fn(&Call) -> Result<ArrayRef> + Send + Sync + 'static,
) -> ScalarUDF {
    let signature = Signature::exact(parameters.to_vec(), Volatility::Immutable);
    ScalarUDF::new_from_impl(Function { name, signature, returns, body: Arc::new(body) })
}

/// The arguments of one call. A constant one is not spread out to the length of the others.
pub(crate) struct Call {
    pub rows: usize,
    arguments: Vec<(ArrayRef, bool)>,
}

/// One argument, row by row.
#[derive(Clone, Copy)]
pub(crate) struct Argument<A> {
    values: A,
    pub is_constant: bool,
}

impl<A: ArrayAccessor> Argument<A> {
    #[inline]
    pub fn get(&self, row: usize) -> Option<A::Item> {
        let row = if self.is_constant { 0 } else { row };
        self.values.is_valid(row).then(|| self.values.value(row))
    }
}

impl Call {
    pub fn argument<'a, A>(&'a self, index: usize, typed: fn(&'a ArrayRef) -> A) -> Argument<A> {
        let (array, is_constant) = &self.arguments[index];
        Argument { values: typed(array), is_constant: *is_constant }
    }

    pub fn text(&self, index: usize) -> Argument<&StringArray> {
        self.argument(index, |array| array.as_string())
    }

    pub fn integer(&self, index: usize) -> Argument<&Int64Array> {
        self.argument(index, |array| array.as_primitive())
    }

    /// Builds a text column. For each row `write` appends the value and gives `Some`, or gives
    /// `None` for a null, or the reason why the row is dirty.
    pub fn texts(
        &self,
        mut write: impl FnMut(usize, &mut String) -> Result<Option<()>, String>,
    ) -> Result<ArrayRef> {
        let (mut text, mut ends, mut present) =
            (String::new(), Vec::with_capacity(self.rows + 1), Vec::with_capacity(self.rows));
        let mut failures = Failures::new(self.rows);
        ends.push(0);
        for row in 0..self.rows {
            present.push(failures.note(row, write(row, &mut text)).is_some());
            if text.len() > MAX_ROW_BYTES {
                return exec_err!("the text grows beyond 256 MiB");
            }
            ends.push(text.len() as i32);
        }
        failures.check()?;
        let nulls = Some(NullBuffer::from(present)).filter(|nulls| nulls.null_count() > 0);
        Ok(Arc::new(StringArray::try_new(
            OffsetBuffer::new(ends.into()),
            text.into_bytes().into(),
            nulls,
        )?))
    }

    /// Applies one of the engine's conversions to the first argument.
    pub fn converted(
        &self,
        convert: impl Fn(&ArrayRef) -> datax_arrow_engine::Result<(ArrayRef, Vec<Rejection>)>,
    ) -> Result<ArrayRef> {
        let (array, is_constant) = &self.arguments[0];
        let array = if *is_constant {
            take(array, &UInt32Array::from_value(0, self.rows), None)?
        } else {
            array.clone()
        };
        let (values, rejections) =
            convert(&array).map_err(|error| DataFusionError::Execution(error.message()))?;
        let mut reasons: Vec<_> =
            rejections.into_iter().map(|rejection| (rejection.row, rejection.reason)).collect();
        reasons.sort_by_key(|(row, _)| *row);
        reasons.dedup_by_key(|(row, _)| *row);
        Failures { rows: self.rows, reasons }.check().map(|()| values)
    }

    /// Builds a column of numbers or booleans, in the same way.
    pub fn values<A, T>(
        &self,
        mut value: impl FnMut(usize) -> Result<Option<T>, String>,
    ) -> Result<ArrayRef>
    where
        A: Array + FromIterator<Option<T>> + 'static,
    {
        let mut failures = Failures::new(self.rows);
        let values: A = (0..self.rows).map(|row| failures.note(row, value(row))).collect();
        failures.check()?;
        Ok(Arc::new(values))
    }
}

/// The rows on which a call failed. It travels as an error, and saves searching for them.
#[derive(Debug)]
pub(crate) struct Failures {
    /// The length of the call. Under a `CASE` it is less than the batch's, and the indexes are no use.
    pub rows: usize,
    pub reasons: Vec<(usize, String)>,
}

impl Failures {
    fn new(rows: usize) -> Self {
        Self { rows, reasons: Vec::new() }
    }

    fn note<T>(&mut self, row: usize, outcome: Result<Option<T>, String>) -> Option<T> {
        outcome.unwrap_or_else(|reason| {
            self.reasons.push((row, reason));
            None
        })
    }

    fn check(self) -> Result<()> {
        if self.reasons.is_empty() {
            Ok(())
        } else {
            Err(DataFusionError::External(Box::new(self)))
        }
    }

    pub fn in_error(error: &DataFusionError) -> Option<&Self> {
        match error.find_root() {
            DataFusionError::External(inner) => inner.downcast_ref(),
            _ => None,
        }
    }
}

impl fmt::Display for Failures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.reasons.first().map_or("", |(_, reason)| reason))
    }
}

impl std::error::Error for Failures {}

struct Function {
    name: &'static str,
    signature: Signature,
    returns: DataType,
    body: Arc<Body>,
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.returns.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let arguments = call.args.into_iter().map(|argument| match argument {
            ColumnarValue::Array(array) => Ok((array, false)),
            ColumnarValue::Scalar(constant) => Ok((constant.to_array()?, true)),
        });
        let call = Call { rows: call.number_rows, arguments: arguments.collect::<Result<_>>()? };
        (self.body)(&call).map(ColumnarValue::Array)
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// Two closures of one name may hold different patterns, so only identity makes them equal.
impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.body, &other.body)
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
