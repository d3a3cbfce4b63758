//! Writes a table through one statement, to which whole arrays are bound.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, RecordBatch, StringArray, StringBuilder,
};
use arrow::compute::{cast, nullif};
use arrow::datatypes::{
    DataType, DurationMicrosecondType, Float32Type, Float64Type, TimestampMicrosecondType,
};
use chrono::{DateTime, Datelike, Timelike};
use datax_arrow_engine::convert::Charset;
use datax_arrow_engine::{Error, Rejection, Result, instant_type};
use datax_arrow_sql::connection::{
    Accepts, Atomicity, Connection, Keeps, Narrowing, Refusal, Rows, Screen, Step, Target,
    TargetColumn, TargetSpec, TextRows,
};
use datax_arrow_sql::merge::{RowStatement, Use};
use datax_arrow_sql::schema::{quoted, rows};
use datax_arrow_sql::screening::{
    FOUR_DIGIT_YEARS, encoded_length, reject_each, rounded_times, screen_by_column, step_of,
    to_nearest,
};
use datax_arrow_sql::upsert::{choose_key, rejecting_null_keys};
use oracledb::{BindParameters, Metadata, OracleTimestamp, Statement, ToDbValue};

use super::failure::{failed, refusal};
use super::number;
use super::session::Session;
use super::types::Kind;

/// More rows in one call gain nothing, and the server sets room aside for each.
const ROWS_AT_ONCE: usize = 4096;

pub(super) struct Table<'a> {
    session: &'a mut Session,
    statement: Statement,
    name: String,
    row: RowStatement,
    /// The column of each placeholder.
    bound: Vec<usize>,
    kinds: Vec<Kind>,
    columns: Vec<TargetColumn>,
    /// The database's, unless it has every character.
    charset: Option<Charset>,
    has_key: bool,
}

impl<'a> Table<'a> {
    pub fn open(session: &'a mut Session, spec: &TargetSpec<'_>) -> Result<Self> {
        let select = |list: Option<&[String]>| {
            format!(
                "SELECT {} FROM {}",
                list.map_or("*".into(), |list| list.join(", ")),
                spec.table
            )
        };
        let mut described = session.columns_of(&select(spec.columns))?;
        if spec.columns.is_none() {
            let generated = session.look_up(
                "column_name",
                "all_tab_cols",
                spec.table,
                "AND virtual_column = 'YES'",
            )?;
            described.retain(|column| !generated.iter().any(|[name]| name == column.name()));
        }
        let names: Vec<String> =
            described.iter().map(|column| quoted(column.name(), '"')).collect();
        let row = RowStatement::new(names.clone(), spec.mode, |listed| {
            let named = if listed.is_empty() {
                Vec::new()
            } else {
                session.columns_of(&select(Some(listed)))?
            };
            let named: Vec<String> = named.iter().map(|key| quoted(key.name(), '"')).collect();
            choose_key(&named, &session.unique_keys(spec.table)?, &names)
        })?;
        let kinds: Vec<Kind> = described.iter().map(Kind::of).collect();
        let encoding =
            "SELECT value FROM nls_database_parameters WHERE parameter = 'NLS_CHARACTERSET'";
        let charset = charset(&rows::<1>(session, encoding)?.concat().concat());
        let (sql, bound) = statement(spec.table, &row, &kinds, charset);
        Ok(Self {
            statement: session.prepare(&sql, 1)?,
            charset,
            has_key: !row.keys.is_empty() || !session.primary_key(spec.table)?.is_empty(),
            columns: described
                .iter()
                .zip(&kinds)
                .map(|(column, kind)| target_column(column, *kind))
                .collect(),
            name: spec.table.to_owned(),
            row,
            session,
            bound,
            kinds,
        })
    }

    fn send(&mut self, records: &RecordBatch) -> Result<Option<Refusal>> {
        let escape = |(array, kind): (&ArrayRef, &Kind)| match self.charset {
            Some(charset) if is_escaped(*kind) => Arc::new(escaped(array.as_string(), charset)),
            _ => array.clone(),
        };
        let arrays: Vec<ArrayRef> = records.columns().iter().zip(&self.kinds).map(escape).collect();
        let columns = arrays.iter().zip(&self.kinds).map(|(array, kind)| values(array, *kind));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let cells =
            (0..records.num_rows()).flat_map(|row| self.bound.iter().map(move |at| (*at, row)));
        let cells: Vec<&dyn ToDbValue> = cells.map(|(at, row)| columns[at].get(row)).collect();
        let rows: Vec<&[&dyn ToDbValue]> = cells.chunks(self.bound.len()).collect();
        match self.statement.execute_batch(BindParameters::Slice(&rows)) {
            Ok(_) => Ok(None),
            Err(error) => refusal(&error, &self.row.names).map(Some).ok_or_else(|| failed(error)),
        }
    }
}

impl Target for Table<'_> {
    fn columns(&self) -> &[TargetColumn] {
        &self.columns
    }

    fn atomicity(&self) -> Atomicity {
        Atomicity::Savepoints
    }

    fn has_key(&self) -> bool {
        self.has_key
    }

    fn insert_from(&self, stage: &str) -> Option<String> {
        Some(self.row.insert_from(&self.name, &format!("{} t", self.name), stage))
    }

    fn transact(&mut self, step: Step) -> Result<()> {
        self.session.transact(step)
    }

    fn query(&mut self, sql: &str) -> Result<TextRows> {
        self.session.query(sql)
    }

    fn screen(&self) -> Screen {
        let (kinds, charset) = (self.kinds.clone(), self.charset);
        let screen = screen_by_column(move |array, at, rejections| {
            screened(array, kinds[at], charset, at, rejections)
        });
        rejecting_null_keys(screen, &self.row.keys)
    }

    fn load(&mut self, rows: &mut Rows<'_>) -> Result<Option<Refusal>> {
        for records in rows {
            let records = records?;
            for start in (0..records.num_rows()).step_by(ROWS_AT_ONCE) {
                let length = ROWS_AT_ONCE.min(records.num_rows() - start);
                if let Some(refusal) = self.send(&records.slice(start, length))? {
                    return Ok(Some(refusal));
                }
            }
        }
        Ok(None)
    }
}

/// The SQL, and the column of each placeholder in it. Each use of a value is bound by itself.
fn statement(
    table: &str,
    row: &RowStatement,
    kinds: &[Kind],
    charset: Option<Charset>,
) -> (String, Vec<usize>) {
    let mut bound = Vec::new();
    let value = |at: usize, purpose| {
        bound.push(at);
        let place = match charset {
            Some(_) if is_escaped(kinds[at]) => format!("UNISTR(:{})", bound.len()),
            _ => format!(":{}", bound.len()),
        };
        match (kinds[at], purpose) {
            (Kind::Instant(_) | Kind::LocalInstant(_), _) => format!("FROM_TZ({place}, '+00:00')"),
            // Against any other type, the padding would count or the index be passed over.
            (Kind::Padded { is_national: false }, Use::Compared) => {
                format!("CAST({place} AS CHAR(2000 BYTE))")
            }
            (Kind::Padded { is_national: true }, Use::Compared) => {
                format!("CAST({place} AS NCHAR(1000))")
            }
            (Kind::Date, Use::Compared) => format!("CAST({place} AS DATE)"),
            _ => place,
        }
    };
    let sql = match row.keys.is_empty() {
        true => {
            format!("INSERT INTO {table} ({}) VALUES {}", row.names.join(", "), row.values(value))
        }
        false => row.merge(&format!("{table} t"), "dual", value),
    };
    (sql, bound)
}

/// The driver binds all text in the database's encoding. Where that is not Unicode, national text
/// goes through `UNISTR`, which takes no large object.
fn is_escaped(kind: Kind) -> bool {
    matches!(
        kind,
        Kind::Padded { is_national: true } | Kind::Text { is_national: true, is_long: false }
    )
}

/// With backslashes, and the characters that `charset` lacks, as `UNISTR` takes them.
fn escaped(texts: &StringArray, charset: Charset) -> StringArray {
    let (mut escaped, mut scratch) = (StringBuilder::new(), Vec::new());
    for text in texts {
        for character in text.unwrap_or_default().chars() {
            let is_known = character.is_ascii()
                || encoded_length(character.encode_utf8(&mut [0; 4]), charset, &mut scratch)
                    .is_ok();
            if is_known && character != '\\' {
                let _ = escaped.write_char(character);
                continue;
            }
            for unit in character.encode_utf16(&mut [0; 2]) {
                let _ = write!(escaped, "\\{unit:04X}");
            }
        }
        escaped.append_option(text.map(|_| ""));
    }
    escaped.finish()
}

fn target_column(column: &Metadata, kind: Kind) -> TargetColumn {
    let (accepts, keeps) = match (kind, kind.data_type()) {
        (Kind::Number(size), _) => {
            (Accepts::Number, Keeps::Number(size.map(|(_, scale)| scale.into())))
        }
        (Kind::Padded { .. }, _) => (Accepts::Type(DataType::Utf8), Keeps::Unpadded),
        (Kind::LocalInstant(_), _) => (Accepts::Type(instant_type()), Keeps::All),
        (_, Some(data_type)) => (Accepts::Type(data_type), Keeps::All),
        (_, None) => (Accepts::Literal, Keeps::All),
    };
    let narrowing = match kind {
        Kind::Number(Some((_, scale))) => Narrowing::Places(scale.into()),
        Kind::Date => Narrowing::SecondDigits(0),
        Kind::Timestamp(digits) | Kind::Instant(digits) | Kind::LocalInstant(digits) => {
            Narrowing::SecondDigits(digits.min(6))
        }
        Kind::Duration => Narrowing::SecondDigits(column.scale().unsigned_abs().min(6).into()),
        Kind::Padded { .. } | Kind::Text { .. } | Kind::Bytes => Narrowing::EmptyAsNull,
        _ => Narrowing::None,
    };
    TargetColumn { name: column.name().to_owned(), accepts, keeps, narrowing }
}

/// Of an encoding that is not known here, only ASCII is trusted.
fn charset(name: &str) -> Option<Charset> {
    let standard = match name {
        "AL32UTF8" | "UTF8" | "ZHS32GB18030" => return None,
        "ZHS16GBK" => "GBK".to_owned(),
        "ZHT16MSWIN950" | "ZHT16BIG5" => "Big5".to_owned(),
        "JA16SJIS" | "JA16SJISTILDE" => "Shift_JIS".to_owned(),
        "KO16MSWIN949" => "EUC-KR".to_owned(),
        _ => match (name.split_once("MSWIN"), name.split_once("ISO8859P")) {
            (Some((_, page)), _) => format!("windows-{page}"),
            (_, Some((_, part))) => format!("ISO-8859-{part}"),
            _ => "US-ASCII".to_owned(),
        },
    };
    standard.parse().or_else(|_| "US-ASCII".parse()).ok()
}

/// Gives the values as the server will keep them, and rejects those that it would change.
fn screened(
    array: &ArrayRef,
    kind: Kind,
    charset: Option<Charset>,
    at: usize,
    rejections: &mut Vec<Rejection>,
) -> Result<ArrayRef> {
    match kind {
        Kind::Number(_) => {
            let (texts, mut plain) = (cast(array, &DataType::Utf8)?, String::new());
            reject_each(texts.as_string::<i32>(), at, rejections, |text| {
                number::parse(text, &mut plain)
                    .is_none()
                    .then(|| format!("a NUMBER cannot hold {text:.60}"))
            });
            Ok(texts)
        }
        Kind::Date => {
            let to_second = |micros: i64| micros.saturating_sub(micros.rem_euclid(1_000_000));
            rounded_times(array, to_second, FOUR_DIGIT_YEARS, at, rejections)
        }
        Kind::Timestamp(digits) | Kind::Instant(digits) | Kind::LocalInstant(digits) => {
            rounded_times(array, to_nearest(step_of(digits)), FOUR_DIGIT_YEARS, at, rejections)
        }
        Kind::Duration => {
            let durations = array.as_primitive::<DurationMicrosecondType>().iter();
            Ok(Arc::new(durations.map(|micros| micros.map(interval)).collect::<StringArray>()))
        }
        // Oracle has no empty values.
        Kind::Bytes => Ok(nullif(
            array,
            &BooleanArray::from_unary(array.as_binary::<i32>(), <[u8]>::is_empty),
        )?),
        Kind::Padded { .. } | Kind::Text { .. } => {
            let (texts, mut scratch) = (array.as_string::<i32>(), Vec::new());
            if let Some(charset) = charset.filter(|_| !is_escaped(kind) && !texts.is_ascii()) {
                reject_each(texts, at, rejections, |text| {
                    encoded_length(text, charset, &mut scratch).err()
                });
            }
            Ok(nullif(array, &BooleanArray::from_unary(texts, str::is_empty))?)
        }
        _ => Ok(array.clone()),
    }
}

/// As an `INTERVAL DAY TO SECOND` is spelt.
fn interval(micros: i64) -> String {
    let (sign, seconds) = (if micros < 0 { '-' } else { '+' }, micros.unsigned_abs() / 1_000_000);
    let (days, hours, minutes) = (seconds / 86_400, seconds / 3600 % 24, seconds / 60 % 60);
    format!(
        "{sign}{days} {hours:02}:{minutes:02}:{:02}.{:06}",
        seconds % 60,
        micros.unsigned_abs() % 1_000_000
    )
}

/// A column in the driver's types.
trait Values {
    fn get(&self, row: usize) -> &dyn ToDbValue;
}

impl<T: ToDbValue + Default> Values for Vec<Option<T>> {
    fn get(&self, row: usize) -> &dyn ToDbValue {
        &self[row]
    }
}

fn values<'a>(array: &'a ArrayRef, kind: Kind) -> Result<Box<dyn Values + 'a>> {
    fn all<'a, T: ToDbValue + Default + 'a>(
        values: impl IntoIterator<Item = Option<T>>,
    ) -> Box<dyn Values + 'a> {
        Box::new(Vec::from_iter(values))
    }
    Ok(match (array.data_type(), kind) {
        (DataType::Utf8, Kind::Number(_)) => {
            let mut plain = String::new();
            all(array.as_string::<i32>().iter().map(|text| number::parse(text?, &mut plain)))
        }
        (DataType::Utf8, _) => all(array.as_string::<i32>()),
        (DataType::Binary, _) => all(array.as_binary::<i32>()),
        (DataType::Boolean, _) => all(array.as_boolean()),
        (DataType::Float32, _) => all(array.as_primitive::<Float32Type>()),
        (DataType::Float64, _) => all(array.as_primitive::<Float64Type>()),
        (DataType::Timestamp(..), _) => all(array
            .as_primitive::<TimestampMicrosecondType>()
            .iter()
            .map(|micros| timestamp(micros?))),
        (other, _) => return Err(Error::new(format!("{other} cannot be bound"))),
    })
}

fn timestamp(micros: i64) -> Option<OracleTimestamp> {
    let time = DateTime::from_timestamp_micros(micros)?;
    let [month, day, hour, minute, second] =
        [time.month(), time.day(), time.hour(), time.minute(), time.second()]
            .map(|part| part as u8);
    Some(OracleTimestamp::new_timestamp(
        time.year() as i16,
        month,
        day,
        hour,
        minute,
        second,
        time.nanosecond(),
    ))
}

#[cfg(test)]
mod tests {
    use arrow::array::TimestampMicrosecondArray;

    use super::*;
    use datax_arrow_sql::write_mode::WriteMode;

    #[test]
    fn each_use_of_a_value_has_its_own_placeholder() {
        let (names, kinds) =
            (["K", "AT"].map(String::from).to_vec(), [Kind::Date, Kind::Instant(6)]);
        let row =
            RowStatement::new(names, &WriteMode::Update { keys: vec![] }, |_| Ok(vec!["K".into()]))
                .unwrap();
        let sql = "MERGE INTO x t USING dual ON (t.K = CAST(:1 AS DATE)) WHEN MATCHED THEN UPDATE SET t.AT = FROM_TZ(:2, '+00:00') \
                   WHEN NOT MATCHED THEN INSERT (K, AT) VALUES (:3, FROM_TZ(:4, '+00:00'))";
        assert_eq!(statement("x", &row, &kinds, None), (sql.to_owned(), vec![0, 1, 0, 1]));
    }

    #[test]
    fn what_the_server_would_change_is_rejected() {
        let rejected = |array: ArrayRef, kind, encoding| {
            let mut rejections = Vec::new();
            let array = screened(&array, kind, charset(encoding), 0, &mut rejections).unwrap();
            assert!(values(&array, kind).is_ok());
            (
                rejections.iter().map(|rejection| rejection.row).collect::<Vec<_>>(),
                array.null_count(),
            )
        };
        let texts = |texts: &[&str]| Arc::new(StringArray::from(texts.to_vec()));
        let text = Kind::Text { is_national: false, is_long: false };
        assert_eq!(rejected(texts(&["中", "😀", ""]), text, "ZHS16GBK"), (vec![1], 1));
        assert_eq!(rejected(texts(&["a", "é"]), text, "TH8TISASCII"), (vec![1], 0));
        assert_eq!(rejected(texts(&["1e3", "NaN"]), Kind::Number(None), "AL32UTF8"), (vec![1], 0));
        let times = TimestampMicrosecondArray::from(vec![0, FOUR_DIGIT_YEARS.end - 1]);
        assert_eq!(rejected(Arc::new(times), Kind::Timestamp(3), "AL32UTF8"), (vec![1], 0));
    }

    #[test]
    fn national_text_passes_a_database_that_lacks_its_characters() {
        let (kind, gbk) = (Kind::Text { is_national: true, is_long: false }, charset("ZHS16GBK"));
        let row =
            RowStatement::new(vec!["N".into()], &WriteMode::Insert, |_| Ok(Vec::new())).unwrap();
        assert_eq!(statement("x", &row, &[kind], gbk).0, "INSERT INTO x (N) VALUES (UNISTR(:1))");
        let (texts, mut rejections) = (StringArray::from(vec![Some(r"中\😀"), None]), Vec::new());
        screened(&(Arc::new(texts.clone()) as ArrayRef), kind, gbk, 0, &mut rejections).unwrap();
        assert!(rejections.is_empty());
        assert_eq!(
            escaped(&texts, gbk.unwrap()),
            StringArray::from(vec![Some(r"中\005C\D83D\DE00"), None])
        );
    }

    #[test]
    fn times_reach_the_driver_unchanged() {
        assert_eq!(
            timestamp(-1),
            Some(OracleTimestamp::new_timestamp(1969, 12, 31, 23, 59, 59, 999_999_000))
        );
        assert_eq!(interval(-90_001_000_005), "-1 01:00:01.000005");
    }
}
