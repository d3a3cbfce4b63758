//! Reads one sheet of Excel workbooks.
//!
//! Sheets are small, so each is read through before the job starts, and its columns get types that
//! all their cells fit.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::io::Cursor;

use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use calamine::{DataRef, ExcelDateTime, Reader, Xls, Xlsx};
use datax_arrow_engine::{
    ByteSize, Error, JobContext, Result, Source, Wants, positional_name, suggest,
};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::column::{ColumnEntry, ColumnSource};
use super::text_rows::{Held, Inference, Row, TextColumns};
use super::{Part, ReadFormat};
use crate::partition::FileOutput;
use crate::store::SourceFile;

const LARGEST_WORKBOOK: ByteSize = ByteSize(512 << 20);
const YEAR_10000: f64 = 2_958_466.0;
const MOST_COLUMNS: usize = 16_384;
const SUM_LABELS: [&str; 5] = ["total", "grand total", "sum", "合计", "总计"];

/// What the header calls each column.
type Names = [Option<String>];

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ExcelOptions {
    /// The name of the sheet. By default, the first.
    sheet: Option<String>,
    /// Whether the first row that is not empty names the columns.
    header: bool,
    /// The number of the header's row, as Excel shows it, where a title stands above it.
    header_row: Option<u32>,
    /// The number of rows to drop, after the header if there is one.
    skip_rows: usize,
    /// The columns to read, by name or index, and constants. Without it, all are read.
    column: Vec<ColumnEntry>,
}

pub(crate) struct ExcelRead {
    options: ExcelOptions,
    columns: TextColumns,
    /// The name in lower case of each column that is read.
    keys: Vec<String>,
}

impl ExcelRead {
    pub fn new(mut options: ExcelOptions) -> Self {
        let by_name =
            options.column.iter().any(|entry| matches!(entry.from, ColumnSource::Name(_)));
        options.header |= by_name || options.header_row.is_some();
        let columns = TextColumns::new(std::mem::take(&mut options.column));
        Self { options, columns, keys: Vec::new() }
    }

    /// Shows `visit` each row of data with its number and the header's names. Gives those names,
    /// and the number of cells that hold an error such as `#N/A`.
    fn each_row(
        &self,
        file: &SourceFile,
        job: &JobContext,
        mut visit: impl FnMut(u64, &Row, &Names) -> Result<()>,
    ) -> Result<(Vec<Option<String>>, u64)> {
        let ExcelOptions { header, header_row, skip_rows, .. } = self.options;
        let (mut names, mut to_skip, mut heading) = (None, skip_rows, Vec::new());
        let mut end_row = |number: u32, row: &Row| {
            job.check_cancelled()?;
            let filled = || (0..row.width()).filter(|index| row.get(*index).is_some());
            // A first column of row labels often has no name.
            let is_unnamed =
                |index| (index > 0 || heading.len() == 1) && heading.binary_search(&index).is_err();
            match &names {
                _ if row.width() == 0 || number < header_row.unwrap_or(0) => {}
                None if header => (names, heading) = (Some(header_names(row)), filled().collect()),
                Some(_) if header_row.is_none() && filled().any(is_unnamed) => {
                    return Err(Error::new(
                        "the first row does not name every column, and may be a title",
                    )
                    .at(file.name())
                    .help(format!("set `headerRow` to the header's row, perhaps {number}")));
                }
                _ if to_skip > 0 => to_skip -= 1,
                _ => visit(number.into(), row, names.as_deref().unwrap_or_default())?,
            }
            Ok(())
        };
        let (mut row, mut current, mut errors) = (Row::default(), 0, 0);
        each_cell(file, self.options.sheet.as_deref(), job, &mut |(number, index), value| {
            if number != current {
                end_row(current.saturating_add(1), &row)?;
                row.clear();
                current = number;
            }
            if index as usize >= MOST_COLUMNS {
                return Err(corrupt(file, "a cell lies beyond the last column"));
            }
            errors += u64::from(matches!(value, DataRef::Error(_)));
            set_cell(&mut row, index as usize, value);
            Ok(())
        })?;
        end_row(current.saturating_add(1), &row)?;
        Ok((names.unwrap_or_default(), errors))
    }
}

impl ReadFormat for ExcelRead {
    fn column_list(&mut self) -> &mut Vec<ColumnEntry> {
        &mut self.columns.entries
    }

    fn schema(&mut self, files: &[SourceFile], job: &JobContext) -> Result<SchemaRef> {
        let mut all: IndexMap<String, (String, Inference)> = IndexMap::new();
        let mut first_names = None;
        for file in files {
            let (mut seen, mut ends_with_sums) = (Vec::<Inference>::new(), false);
            let (names, _) = self.each_row(file, job, |_, row, _| {
                let label = (0..row.width()).find_map(|index| row.get(index)).unwrap_or_default();
                ends_with_sums = SUM_LABELS.iter().any(|word| word.eq_ignore_ascii_case(label));
                seen.resize_with(seen.len().max(row.width()), Inference::default);
                seen.iter_mut().enumerate().for_each(|(index, column)| column.observe(row, index));
                Ok(())
            })?;
            if ends_with_sums {
                job.warn(format!(
                    "the last row of {} looks like a total, and is read as data",
                    file.name()
                ));
            }
            seen.resize_with(seen.len().max(names.len()), Inference::default);
            for (index, inference) in seen.iter().enumerate() {
                // A table need not start in the first column.
                if !self.options.header
                    || inference.has_values()
                    || names.get(index).is_some_and(Option::is_some)
                {
                    let name = name_at(&names, index);
                    all.entry(name.to_lowercase())
                        .or_insert((name, Inference::default()))
                        .1
                        .merge(inference);
                }
            }
            first_names.get_or_insert(names);
        }
        let named = |name: &str| {
            all.get(&name.to_lowercase()).cloned().ok_or_else(|| {
                Error::new(format!("{} has no column `{name}`", files[0].name()))
                    .help(suggest(name, all.values().map(|(name, _)| name.as_str())))
            })
        };
        let find = |(at, source): (usize, ColumnSource)| {
            let found = match source {
                ColumnSource::All => Ok(all.values().cloned().collect()),
                ColumnSource::Name(name) => named(&name).map(|column| vec![column]),
                ColumnSource::Index(index) => {
                    let name = name_at(first_names.as_deref().unwrap_or_default(), index);
                    Ok(vec![named(&name).unwrap_or((name, Inference::default()))])
                }
                ColumnSource::Constant(_) | ColumnSource::SourceFile => Ok(Vec::new()),
            };
            found.map_err(|error| error.key(format!("column[{at}]")))
        };
        let found: Vec<Vec<_>> =
            self.columns.sources().into_iter().enumerate().map(find).collect::<Result<_>>()?;
        self.keys = found.iter().flatten().map(|(name, _)| name.to_lowercase()).collect();
        self.columns.settle(found, files, job)
    }

    fn negotiate(&mut self, _: SchemaRef, wants: &Wants) -> Result<SchemaRef> {
        self.columns.negotiate(wants)
    }

    fn cut(&self, file: &SourceFile, _: usize, _: &JobContext) -> Result<Vec<(Part, u64)>> {
        Ok(vec![(Part::WHOLE, file.size())])
    }

    fn read(&self, file: &SourceFile, _: Part, output: &mut FileOutput<'_, '_>) -> Result<()> {
        let mut rows = self.columns.gatherer(file, Source::rows(file.name()))?;
        let mut positions: HashMap<String, usize> = HashMap::new();
        let mut places: Vec<Option<usize>> = vec![None; self.keys.len()];
        let (_, errors) = self.each_row(file, output.job(), |number, row, names| {
            if positions.len() < row.width() {
                let more = positions.len()..row.width();
                positions.extend(more.map(|index| (name_at(names, index).to_lowercase(), index)));
                places = self.keys.iter().map(|key| positions.get(key).copied()).collect();
            }
            rows.push(number, |column| row.get(places[column]?), output)
        })?;
        output.warn("cells that hold an error such as #N/A were read as null", errors);
        rows.flush(output)
    }
}

/// A cell that repeats another names nothing.
fn header_names(row: &Row) -> Vec<Option<String>> {
    let mut seen = HashSet::new();
    let name =
        |index| row.get(index).filter(|name| seen.insert(name.to_lowercase())).map(str::to_owned);
    (0..row.width()).map(name).collect()
}

/// A column without a name gets that of its position, or one like it if the header has that.
fn name_at(names: &Names, index: usize) -> String {
    names.get(index).cloned().flatten().unwrap_or_else(|| {
        let mut name = positional_name(index);
        while names.iter().flatten().any(|taken| taken.eq_ignore_ascii_case(&name)) {
            name.push('_');
        }
        name
    })
}

fn set_cell(row: &mut Row, index: usize, value: &DataRef<'_>) {
    let mut text = |text: &str| {
        if !text.trim().is_empty() {
            row.set(index, text.trim(), Held::AsText);
        }
    };
    match value {
        DataRef::SharedString(value) => text(value),
        DataRef::String(value) | DataRef::DateTimeIso(value) | DataRef::DurationIso(value) => {
            text(value)
        }
        DataRef::Int(number) => row.set(index, number, Held::Typed),
        DataRef::Float(number) => row.set(index, number, Held::Typed),
        DataRef::Bool(flag) => row.set(index, flag, Held::Typed),
        DataRef::DateTime(moment) => row.set(index, Moment(moment), Held::Typed),
        DataRef::Error(_) | DataRef::Empty => {}
    }
}

/// A cell that is formatted as a date or a time.
struct Moment<'a>(&'a ExcelDateTime);

impl Display for Moment<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let serial = self.0.as_f64();
        let mut millis = (serial.abs() * 86_400_000.0).round() as u64;
        if self.0.is_duration() || serial < 1.0 {
            f.write_str(if serial < 0.0 { "-" } else { "" })?;
        } else if serial < YEAR_10000 {
            let (year, month, day, hour, minute, second, milli) = self.0.to_ymd_hms_milli();
            write!(f, "{year:04}-{month:02}-{day:02}")?;
            let seconds = u64::from(hour) * 3600 + u64::from(minute) * 60 + u64::from(second);
            millis = seconds * 1000 + u64::from(milli);
            if millis == 0 {
                return Ok(());
            }
            f.write_str(" ")?;
        } else {
            return write!(f, "{serial}");
        }
        let seconds = millis / 1000;
        write!(f, "{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)?;
        if millis.is_multiple_of(1000) { Ok(()) } else { write!(f, ".{:03}", millis % 1000) }
    }
}

type CellVisitor<'a> = dyn FnMut((u32, u32), &DataRef<'_>) -> Result<()> + 'a;

/// Shows `visit` the cells of a sheet, row by row. A formula gives the value that was saved with it.
fn each_cell(
    file: &SourceFile,
    sheet: Option<&str>,
    job: &JobContext,
    visit: &mut CellVisitor<'_>,
) -> Result<()> {
    if file.size() > LARGEST_WORKBOOK.0 {
        let error = Error::new(format!("the workbook is larger than {LARGEST_WORKBOOK}"));
        return Err(error.at(file.name()).help("save the sheet as CSV"));
    }
    let bytes = file.bytes(0..file.size())?;
    let name_among = |names: Vec<String>| {
        let Some(sheet) = sheet else {
            if let [first, _, ..] = &names[..] {
                job.warn(format!("of several sheets only `{first}` is read; `sheet` chooses one"));
            }
            return names.into_iter().next().ok_or_else(|| corrupt(file, "it has no sheet"));
        };
        let found =
            names.iter().find(|name| name.trim().to_lowercase() == sheet.trim().to_lowercase());
        found.cloned().ok_or_else(|| {
            let error = Error::new(format!("{} has no sheet `{sheet}`", file.name())).key("sheet");
            error.help(suggest(sheet, names.iter().map(String::as_str)))
        })
    };
    if bytes.starts_with(b"PK") {
        let failed = |error| corrupt(file, error);
        let mut book = Xlsx::<Cursor<Bytes>>::new(Cursor::new(bytes)).map_err(failed)?;
        let mut cells =
            book.worksheet_cells_reader(&name_among(book.sheet_names())?).map_err(failed)?;
        while let Some(cell) = cells.next_cell().map_err(failed)? {
            visit(cell.get_position(), cell.get_value())?;
        }
    } else if bytes.starts_with(b"\xD0\xCF\x11\xE0") {
        let failed = |error| corrupt(file, error);
        let mut book = Xls::<Cursor<Bytes>>::new(Cursor::new(bytes)).map_err(failed)?;
        let cells = book.worksheet_range(&name_among(book.sheet_names())?).map_err(failed)?;
        let (top, left) = cells.start().unwrap_or_default();
        for (row, column, value) in cells.used_cells() {
            visit((top + row as u32, left + column as u32), &borrowed(value))?;
        }
    } else {
        return Err(Error::new("this is not an Excel workbook")
            .at(file.name())
            .help("if it is CSV under another name, use `txtfilereader`; or save it as .xlsx"));
    }
    Ok(())
}

fn borrowed(value: &calamine::Data) -> DataRef<'_> {
    use calamine::Data::*;
    match value {
        Int(number) => DataRef::Int(*number),
        Float(number) => DataRef::Float(*number),
        Bool(flag) => DataRef::Bool(*flag),
        String(text) | DateTimeIso(text) | DurationIso(text) => DataRef::SharedString(text),
        DateTime(moment) => DataRef::DateTime(*moment),
        Error(error) => DataRef::Error(error.clone()),
        Empty => DataRef::Empty,
    }
}

fn corrupt(file: &SourceFile, cause: impl Display) -> Error {
    Error::new(format!("the workbook is corrupt, encrypted or unsupported: {cause}"))
        .at(file.name())
        .help("open it in Excel, and save it as .xlsx without a password")
}
