//! Says why a file does not read as its job describes it, and which option would help.

use std::fmt;

use datax_arrow_engine::{Error, JobContext, Result};

use super::sample::{Sample, usual_width};
use super::sniff::{Top, Trial};
use super::tokens::{Block, Blocks, Dialect};
use crate::infer::Guess;
use crate::table_top::{Kind, title_rows};

pub(super) const USUAL_NULLS: [&str; 3] = [r"\N", "NULL", "null"];
pub(super) const USUAL_DELIMITERS: [u8; 5] = [b',', b';', b'\t', b'|', 1];

pub(super) const OPEN_DATE_ORDER: &str =
    "its dates may start with the day or with the month; set `dayFirst` to true or to false";

pub(super) const OPEN_POINT: &str = "a point in it may stand between thousands or before a fraction; set `decimalComma` to true or to false";

pub(super) const FAULTY_HEADER: &str = "if that line is a title, drop it with `skipRows`; otherwise \
    check `fieldDelimiter` and `csvReaderConfig.textQualifier`";

/// The likely cause of a dirty row.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Hint {
    Delimiter(u8),
    Encoding,
    DecimalComma,
    NullFormat(&'static str),
    Quotes,
    EmptyRows,
    Top,
    Footer,
}

impl Hint {
    /// Another delimiter that would make `wanted` fields or more out of `values`.
    pub fn delimiter<'a>(
        values: impl Iterator<Item = &'a [u8]>,
        wanted: usize,
        dialect: &Dialect,
    ) -> Option<Self> {
        let mut counts = USUAL_DELIMITERS.map(|delimiter| (0, delimiter));
        for value in values {
            for (count, delimiter) in &mut counts {
                *count += memchr::memchr_iter(*delimiter, value).count();
            }
        }
        let others = counts.into_iter().filter(|(_, other)| dialect.delimiter != [*other]);
        let (count, delimiter) = others.max()?;
        (count + 1 >= wanted.max(2)).then_some(Self::Delimiter(delimiter))
    }

    /// Whether it would explain every row of a file, where the others explain one.
    pub fn is_about_the_file(self) -> bool {
        matches!(self, Self::Delimiter(_) | Self::Encoding | Self::DecimalComma)
    }
}

impl fmt::Display for Hint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let json = |text: String| serde_json::Value::from(text);
        match *self {
            Self::Delimiter(delimiter) => {
                let delimiter = json(char::from(delimiter).into());
                write!(f, "if {delimiter} separates the fields, set `fieldDelimiter` to it")
            }
            Self::Encoding => f.write_str(
                "set `encoding` to the file's character set, such as \"GBK\" or \"windows-1252\"",
            ),
            Self::DecimalComma => {
                f.write_str("if the comma is a decimal point, set `decimalComma` to true")
            }
            Self::NullFormat(null) => {
                write!(f, "if that stands for null, set `nullFormat` to {}", json(null.into()))
            }
            Self::Quotes => f.write_str(
                "if quotes are data in this file, set `csvReaderConfig.useTextQualifier` to false; \
                 if a backslash escapes them, set `csvReaderConfig.escapeMode` to 2",
            ),
            Self::EmptyRows => f.write_str(
                "set `csvReaderConfig.skipEmptyRecords` to true to drop such rows, as a spreadsheet \
                 saves them, or to false to keep them",
            ),
            Self::Top => f.write_str(
                "if this line is a header, set `skipHeader`; `skipRows` drops a title above it",
            ),
            Self::Footer => f.write_str("if this line is a trailer, drop it with `skipFooter`"),
        }
    }
}

/// Refuses what is not delimited text at all, given its first bytes after decoding.
pub(super) fn check_is_text(top: &[u8]) -> Result<()> {
    const UNPACK: &str = "check `compress`, or unpack it first";
    const SAVE: &str = "save the sheet as CSV";
    const FORMATS: [(&[u8], &str, &str); 11] = [
        (b"PAR1\x15", "a Parquet file", "read it with `parquetreader`"),
        (b"ARROW1\0\0", "an Arrow file", "read it with `arrowreader`"),
        (b"Obj\x01", "an Avro file", "read it with `avroreader`"),
        (b"\x1f\x8b\x08", "gzip data", UNPACK),
        (b"\x28\xb5\x2f\xfd", "zstd data", UNPACK),
        (b"PK\x03\x04", "a zip archive", UNPACK),
        (b"\xfd7zXZ\0", "xz data", UNPACK),
        (b"7z\xbc\xaf", "a 7z archive", UNPACK),
        (b"\x89LZO\0", "lzop data", UNPACK),
        (b"\xd0\xcf\x11\xe0", "an Excel workbook", SAVE),
        (
            b"<?xml version=\"1.0\" encoding=\"UTF-8\" standalone=\"yes\"?>",
            "an Excel workbook",
            SAVE,
        ),
    ];
    let looks_like = |what| Error::new(format!("this looks like {what}, not like delimited text"));
    if let Some((_, what, remedy)) = FORMATS.iter().find(|(magic, ..)| top.starts_with(magic)) {
        return Err(looks_like(*what).help(remedy));
    }
    if top.get(257..263).is_some_and(|magic| magic == b"ustar\0" || magic == b"ustar ") {
        return Err(looks_like("a tar archive").help("unpack it first"));
    }
    // Text in UTF-16 has a zero beside every ASCII character, always on the same side.
    let units = top[..top.len().min(1024)].as_chunks::<2>().0;
    let zeros = |side: usize| units.iter().filter(|unit| unit[side] == 0).count();
    for (side, encoding) in [(1, "UTF-16LE"), (0, "UTF-16BE")] {
        if zeros(side) > 2.max(units.len() / 2) && zeros(side) > 8 * zeros(1 - side) {
            let error = Error::new("every other byte is zero, as in UTF-16");
            return Err(error.help(format!("set `encoding` to \"{encoding}\"")));
        }
    }
    Ok(())
}

/// Why no type was inferred for a column of `values` that look as if they had one, and the remedy.
pub(super) fn why_text(values: &[&[u8]]) -> Option<String> {
    let (first, last) = (*values.first()?, *values.last()?);
    if values.iter().all(|value| looks_like_date(value)) {
        return Some("if it holds dates, give it `\"type\": \"date\"` and a `format`".to_owned());
    }
    let odd = *values.iter().find(|value| Guess::of_one(value).is_none())?;
    let others = values.iter().copied().filter(|value| *value != odd);
    let odd_count = values.len() - others.clone().count();
    let is_null = str::from_utf8(odd).is_ok_and(|odd| Kind::of(odd) == Kind::Null);
    if odd.len() > 40 || (!is_null && values.len() < 4 * odd_count) {
        return None;
    }
    let guess = Guess::of(others)?;
    let remedy = match odd_count {
        1 if !is_null && odd == last => "if that is in a trailer, drop it with `skipFooter`",
        1 if !is_null && odd == first => {
            "if the header has two lines, drop them with `skipRows` and give `column` by `index`"
        }
        _ => "if that stands for null, set `nullFormat` to it",
    };
    Some(format!("it would be {guess} but for {:?}; {remedy}", String::from_utf8_lossy(odd)))
}

/// Whether `value` starts like `31.12.2024`, `2024/12/31` or `31-Dec-2024`.
fn looks_like_date(value: &[u8]) -> bool {
    let mut parts = value.split(|byte| b"./- ,T".contains(byte)).filter(|part| !part.is_empty());
    let [a, b, c] = [(); 3].map(|()| parts.next().unwrap_or_default());
    let digits = |part: &[u8]| part.iter().all(u8::is_ascii_digit).then_some(part.len());
    match [a, b, c].map(digits) {
        [Some(4), Some(1 | 2), Some(1 | 2)] | [Some(1 | 2), Some(1 | 2), Some(4)] => true,
        [Some(1 | 2), None, Some(4)] => b.len() == 3,
        [None, Some(1 | 2), Some(4)] => a.len() == 3,
        _ => false,
    }
}

/// The error for a file of one column that another delimiter would split evenly.
pub(super) fn other_delimiter(sample: &Sample) -> Option<Error> {
    let splits_evenly = |&delimiter: &u8| {
        let (mut top, mut block) = (&sample.top[..], Block::default());
        let dialect = sample.dialect.with_delimiter(&[delimiter]);
        Blocks::new(&mut top, &dialect, &|_| String::new())
            .next(&mut block, sample.top.len() + 1)
            .ok()?;
        let (width, count) = usual_width(&block.rows)?;
        // The last row may be cut off, or be a trailer, and the first may be a title.
        let is_even =
            count == block.rows.len() || (count > 1 && 4 * (count + 2) >= 3 * block.rows.len());
        let is_near_top = block.rows.iter().take(5).any(|row| row.width as usize == width);
        (width > 1 && is_even && is_near_top).then_some((width, delimiter))
    };
    let others = USUAL_DELIMITERS.iter().filter(|other| sample.dialect.delimiter != [**other]);
    let (width, delimiter) = others.filter_map(splits_evenly).max()?;
    let cause = format!("it reads as one column, but another delimiter gives {width}");
    let remedy = "if it is one column, list that in `column` by `index`, and set `skipHeader` if it has a header";
    Some(
        Error::new(cause)
            .at(&sample.name)
            .help(format!("{}; {remedy}", Hint::Delimiter(delimiter))),
    )
}

/// Refuses a header that cannot be meant as names.
pub(super) fn check_header(sample: &Sample) -> Result<()> {
    match &sample.header {
        Some(header) if !header.is_utf8 => {
            let error = Error::new("the header is not valid text in this encoding");
            Err(error.at(format!("{}, line {}", sample.name, header.line)).help(Hint::Encoding))
        }
        _ => Ok(()),
    }
}

/// The doubt about a job that drops a first line which is the title of the table.
pub(super) fn title(sample: &Sample) -> Option<Error> {
    let header = sample.header.as_ref()?;
    let top = Top { bytes: &sample.top, is_cut: !sample.block.is_last };
    let rows = Trial::new(top, sample.dialect.clone()).ok()?.rows;
    let start = title_rows(&rows).ok().filter(|start| *start > 0)?;
    let line = (header.line + rows[start].number).checked_sub(rows[0].number)?;
    let error = Error::new(format!("this looks like a title, with the header on line {line}"));
    Some(
        error
            .at(format!("{}, line {}", sample.name, header.line))
            .help(format!("set `skipRows` to {}", line - 1)),
    )
}

/// Says as a warning what could be an error, for a job that DataX would run.
pub(super) fn warn(job: &JobContext, doubt: &Error) {
    job.warn(format!("{}; {}", doubt.message(), doubt.remedy().unwrap_or_default()));
}
