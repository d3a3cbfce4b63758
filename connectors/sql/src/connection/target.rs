//! A table that is being written: its columns, its transactions and its refusals.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::{DataType, TimeUnit};
use datax_arrow_engine::{Error, Rejection, Result, Want};

use crate::write_mode::WriteMode;

pub type TextRows = Vec<Vec<Option<String>>>;

pub struct TargetSpec<'a> {
    pub table: &'a str,
    /// `None` for all columns that are not generated, in the table's order.
    pub columns: Option<&'a [String]>,
    pub mode: &'a WriteMode,
    /// By their names, the columns whose values come in a special form.
    pub forms: &'a [(String, Form)],
}

impl TargetSpec<'_> {
    pub fn form_of(&self, column: &str) -> Option<Form> {
        self.forms.iter().find(|(name, _)| name == column).map(|(_, form)| *form)
    }
}

/// A form in which values go from one database to another, unseen by the core.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    /// As [`Want::Native`].
    Native,
    /// As [`Want::Wkb`].
    Wkb,
}

impl Form {
    pub fn want(self) -> Want {
        match self {
            Self::Native => Want::Native,
            Self::Wkb => Want::Wkb,
        }
    }
}

/// A table that is being written, over one connection.
pub trait Target {
    fn columns(&self) -> &[TargetColumn];

    fn atomicity(&self) -> Atomicity;

    /// Whether it has a primary or unique key.
    fn has_key(&self) -> bool;

    /// The most bytes that the server lets one transaction change.
    fn transaction_limit(&self) -> Option<usize> {
        None
    }

    /// The statement that writes the rows of `table`, which has its columns, in the same mode.
    /// Only a dialect that can create tables is asked.
    fn insert_from(&self, _table: &str) -> Option<String> {
        None
    }

    /// The member of a `WITH` that the statement of [`Self::insert_from`] refers to, if any.
    fn update_from(&self, _table: &str) -> Option<String> {
        None
    }

    /// Starts or ends a transaction, or a savepoint inside one. A `Commit` may follow a `Rollback`.
    /// Once sent, a `Commit` is waited for even if the job is stopped.
    fn transact(&mut self, step: Step) -> Result<()>;

    /// As [`super::Connection::query`], inside the transaction.
    fn query(&mut self, sql: &str) -> Result<TextRows>;

    /// Runs statements inside the transaction. They may travel with the next one, which then fails
    /// in their place.
    fn defer(&mut self, sql: &str) -> Result<()> {
        self.query(sql).map(drop)
    }

    /// Makes the function that checks each batch before `load` gets it.
    fn screen(&self) -> Screen {
        Arc::new(|records| Ok((records, Vec::new())))
    }

    /// The `values` of a column, as the screen gives them, as SQL that is equal to what it stores.
    /// Only a dialect that keeps positions is asked.
    fn literals(&mut self, _column: usize, _values: &ArrayRef) -> Result<StringArray> {
        Err(Error::new("its rows cannot be found by their keys"))
    }

    /// Sends the rows as one unit, in their order, as they come. It may stop taking them at a
    /// refusal, after which the core rolls the unit back. A warning of lost data is a refusal.
    fn load(&mut self, rows: &mut Rows<'_>) -> Result<Option<Refusal>>;
}

/// Rejects what the server cannot be sent, or would change without saying so, and may put the rows
/// into another form. It gives as many rows as it got.
pub type Screen = Arc<dyn Fn(RecordBatch) -> Result<(RecordBatch, Vec<Rejection>)> + Send + Sync>;

pub type Rows<'a> = dyn Iterator<Item = Result<RecordBatch>> + 'a;

#[derive(Clone, Debug, PartialEq)]
pub struct TargetColumn {
    pub name: String,
    pub accepts: Accepts,
    pub keeps: Keeps,
    pub narrowing: Narrowing,
}

/// How the server would change, without an error, a value of the type that a column [`Accepts`].
#[derive(Clone, Debug, PartialEq)]
pub enum Narrowing {
    None,
    /// It rounds a number to so many decimal places.
    Places(i32),
    /// It keeps so many digits of a second.
    SecondDigits(u32),
    /// It counts time in so many ticks a minute, and shows those in milliseconds.
    Ticks(i64),
    /// It takes empty text and empty bytes for null.
    EmptyAsNull,
    /// It keeps only the first so many of an interval's years, months, days, hours and minutes.
    IntervalFields(usize),
    /// It drops the spaces beyond so many characters.
    Length(usize),
    /// It drops the spaces at the end of text, or adds some, to make so many characters.
    PaddedTo(usize),
    /// It drops the spaces at the end of text.
    Trimmed,
    /// It adds zeros to make so many bytes.
    FixedBytes(usize),
    /// It takes a position or another letter case for one of these labels.
    Enum(Vec<String>),
    /// It also sorts a list of these labels, and drops repeats.
    Set(Vec<String>),
    /// It keeps the last value of a repeated key, and may keep numbers as doubles.
    Json {
        has_doubles: bool,
    },
    /// It treats each element of an array as a column of this kind would.
    Elements(Box<TargetColumn>),
}

/// What a column keeps of a value that has passed the [`Screen`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Keeps {
    All,
    /// Its text, whatever type it comes back in.
    Text,
    /// Not the spaces at its end.
    Unpadded,
    /// Its worth, rounded to this many places if the column has a scale.
    Number(Option<i32>),
    /// A time, rounded to a multiple of so many microseconds.
    Time(i64),
    /// Neither the layout nor the order of keys.
    Json,
    /// Its digits.
    Uuid,
}

/// What the core turns a column into before the dialect sees it.
#[derive(Clone, Debug, PartialEq)]
pub enum Accepts {
    Type(DataType),
    /// A number that the server will fit to the column: `Int64`, a decimal of any width, or `Utf8`
    /// that is a valid number, `NaN` or an infinity.
    Number,
    /// `Utf8` for the server to parse, in which times keep their fractions.
    Literal,
    /// An instant if the source has instants or epoch numbers, and else a wall clock, which the
    /// server places in its own zone.
    Moment(TimeUnit),
    /// `Binary` if the source has bytes, and else `Utf8`.
    Octets,
    /// The same as `Anything`, but the digits of a file are bits, and no number.
    Bits,
    /// The same as `Literal`, but a value that came from JSON is spelt as it was there.
    Json,
    /// A list, or the text of an array. A JSON array becomes a list, of JSON if its items are.
    Array {
        of_json: bool,
    },
    /// Whatever the source has.
    Anything,
    /// What a reader gives for this form.
    Form(Form),
}

/// What can be undone when the server refuses a row.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Atomicity {
    /// Nothing, as in MyISAM. Rows go one at a time.
    None,
    /// A whole transaction. Each unit is committed by itself.
    Transactions,
    /// A part of a transaction. A task is committed as a whole.
    Savepoints,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Begin,
    Commit,
    Rollback,
    Save,
    Release,
    /// Goes back to the savepoint, and releases it.
    Undo,
}

impl Step {
    /// The step in standard SQL.
    pub fn statements(self) -> &'static [&'static str] {
        match self {
            Self::Begin => &["BEGIN"],
            Self::Commit => &["COMMIT"],
            Self::Rollback => &["ROLLBACK"],
            Self::Save => &["SAVEPOINT datax_arrow"],
            Self::Release => &["RELEASE SAVEPOINT datax_arrow"],
            Self::Undo => &["ROLLBACK TO SAVEPOINT datax_arrow", "RELEASE SAVEPOINT datax_arrow"],
        }
    }
}

/// The server's objection to one or more of the rows.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub reason: String,
    /// The index of the column that it names, if it names one.
    pub column: Option<usize>,
}
