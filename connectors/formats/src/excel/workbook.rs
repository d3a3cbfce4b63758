//! Opens a workbook, chooses its sheet, and goes through the cells.

use std::collections::HashMap;
use std::fmt::Display;
use std::io::Cursor;

use bytes::Bytes;
use calamine::{
    CellErrorType, Data, DataRef, ExcelDateTime, ExcelDateTimeType, Reader, SheetType,
    SheetVisible, Xls, Xlsx,
};
use datax_arrow_engine::{ByteSize, Error, JobContext, Result, suggest};

use super::archive::{self, Findings, LARGE_NUMBER};
use super::formats::{self, Shown};
use super::moment::Moment;
use crate::SourceFile;

const LARGEST_WORKBOOK: ByteSize = ByteSize(512 << 20);

/// The number of 10000-01-01 when days count from 1900, and how much later 1904 starts.
const YEAR_10000: f64 = 2_958_466.0;
const DAYS_TO_1904: f64 = 1462.0;

const NO_VALUE: &str =
    "the formula has no saved value; open the workbook in Excel or LibreOffice, and save it";
const NO_DATE: &str = "the cell is formatted as a date, and its number is none that Excel can show";
const TOO_LONG: &str = "the number differs from another only in digits that a workbook's numbers \
    do not keep; store such numbers as text";

/// A cell that is not empty.
pub(super) enum Cell<'a> {
    Text(&'a str),
    /// A number, a boolean, a date or a time.
    Typed(&'a dyn Display),
    /// Such as `#N/A`.
    Error(&'a CellErrorType),
    /// Why its value cannot be known.
    Fault(&'static str),
}

/// The row and the column of a cell, from 0.
pub(super) type Position = (u32, u32);

type Visitor<'a> = dyn FnMut(Position, Cell<'_>) -> Result<()> + 'a;

/// Shows `visit` the cells of a sheet, row by row. A formula gives the value that was saved with it.
pub(super) fn each_cell(
    file: &dyn SourceFile,
    sheet: Option<&str>,
    job: &JobContext,
    visit: &mut Visitor<'_>,
) -> Result<()> {
    if file.size() > LARGEST_WORKBOOK.0 {
        let error = Error::new(format!("the workbook is larger than {LARGEST_WORKBOOK}"));
        return Err(error.at(file.name()).help("save the sheet as CSV"));
    }
    let bytes = file.bytes(0..file.size())?;
    if bytes.starts_with(b"PK") {
        let findings = archive::inspect(bytes.clone(), job);
        job.check_cancelled()?;
        each_of_xlsx(file, bytes, sheet, findings.map_err(|error| corrupt(file, error))?, visit)
    } else if bytes.starts_with(b"\xD0\xCF\x11\xE0") {
        each_of_xls(file, bytes, sheet, visit)
    } else {
        Err(Error::new("this is not an Excel workbook")
            .at(file.name())
            .help("if it is CSV under another name, use `txtfilereader`; or save it as .xlsx"))
    }
}

fn each_of_xlsx(
    file: &dyn SourceFile,
    bytes: Bytes,
    sheet: Option<&str>,
    findings: Findings,
    visit: &mut Visitor<'_>,
) -> Result<()> {
    let failed = |error| corrupt(file, error);
    let mut book = Xlsx::new(Cursor::new(bytes)).map_err(failed)?;
    let name = choose_sheet(file, worksheets(&book), sheet, |name| {
        let mut cells = book.worksheet_cells_reader(name).map_err(failed)?;
        while let Some(cell) = cells.next_cell_with_formula_metadata().map_err(failed)? {
            if cell.value != DataRef::Empty || cell.formula.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    })?;
    let is_1904 = book.has_1904_epoch();
    let sheet =
        Sheet { is_1904, findings, shown: formats::of_cells(&mut book, &name).map_err(failed)? };
    let mut cells = book.worksheet_cells_reader(&name).map_err(failed)?;
    while let Some(cell) = cells.next_cell_with_formula_metadata().map_err(failed)? {
        let is_placeholder = sheet.findings.is_uncalculated && is_zero(&cell.value);
        if cell.formula.is_some() && (cell.value == DataRef::Empty || is_placeholder) {
            visit(cell.pos, Cell::Fault(NO_VALUE))?;
        } else {
            sheet.show(cell.pos, &cell.value, visit)?;
        }
    }
    Ok(())
}

fn each_of_xls(
    file: &dyn SourceFile,
    bytes: Bytes,
    sheet: Option<&str>,
    visit: &mut Visitor<'_>,
) -> Result<()> {
    let failed = |error| corrupt(file, error);
    let mut book = Xls::new(Cursor::new(bytes)).map_err(failed)?;
    let name = choose_sheet(file, worksheets(&book), sheet, |name| {
        Ok(book.worksheet_range(name).map_err(failed)?.used_cells().next().is_some())
    })?;
    let sheet = Sheet { is_1904: book.has_1904_epoch(), ..Sheet::default() };
    let cells = book.worksheet_range(&name).map_err(failed)?;
    let (top, left) = cells.start().unwrap_or_default();
    for (row, column, value) in cells.used_cells() {
        sheet.show((top + row as u32, left + column as u32), &borrowed(value), visit)?;
    }
    Ok(())
}

/// The names of the sheets that are no charts or macros, each with whether Excel shows it.
fn worksheets(book: &impl Reader<Cursor<Bytes>>) -> Vec<(String, bool)> {
    let sheets = book.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    sheets.map(|sheet| (sheet.name.clone(), sheet.visible == SheetVisible::Visible)).collect()
}

/// The sheet that the job names, or else the only visible one that has cells.
fn choose_sheet(
    file: &dyn SourceFile,
    sheets: Vec<(String, bool)>,
    wanted: Option<&str>,
    mut has_cells: impl FnMut(&str) -> Result<bool>,
) -> Result<String> {
    let is_open = |(_, is_visible): &(String, bool)| *is_visible || wanted.is_some();
    let names: Vec<String> = sheets.into_iter().filter(is_open).map(|(name, _)| name).collect();
    if let Some(wanted) = wanted {
        let is_it = |name: &&String| name.trim().to_lowercase() == wanted.trim().to_lowercase();
        return names.iter().find(is_it).cloned().ok_or_else(|| {
            let error = Error::new(format!("{} has no sheet `{wanted}`", file.name())).key("sheet");
            error.help(suggest(wanted, names.iter().map(String::as_str)))
        });
    }
    let mut filled = Vec::new();
    for name in &names {
        if has_cells(name)? {
            filled.push(name.clone());
        }
    }
    if filled.len() > 1 {
        let cause = format!("several sheets have data: `{}`", filled.join("`, `"));
        return Err(Error::new(cause)
            .at(file.name())
            .help("choose one with `sheet` (for `copy`, `--read sheet=NAME`)"));
    }
    filled.into_iter().chain(names).next().ok_or_else(|| corrupt(file, "it has no sheet"))
}

fn is_zero(value: &DataRef<'_>) -> bool {
    match value {
        DataRef::Float(number) => *number == 0.0,
        DataRef::DateTime(moment) => moment.as_f64() == 0.0,
        _ => false,
    }
}

/// What it takes to know the meaning of a sheet's numbers.
#[derive(Default)]
struct Sheet {
    is_1904: bool,
    shown: HashMap<Position, Shown>,
    findings: Findings,
}

impl Sheet {
    fn show(&self, at: Position, value: &DataRef<'_>, visit: &mut Visitor<'_>) -> Result<()> {
        let shown = self.shown.get(&at).copied();
        match value {
            &DataRef::Float(days) if shown == Some(Shown::AsDate) => {
                let moment = ExcelDateTime::new(days, ExcelDateTimeType::DateTime, self.is_1904);
                self.show(at, &DataRef::DateTime(moment), visit)
            }
            DataRef::Float(number) if let Some(Shown::WithZeros(digits)) = shown => {
                visit(at, Cell::Text(&format!("{number:0digits$}")))
            }
            DataRef::Empty => Ok(()),
            DataRef::SharedString(text) => visit(at, Cell::Text(text)),
            DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
                visit(at, Cell::Text(text))
            }
            DataRef::Error(error) => visit(at, Cell::Error(error)),
            DataRef::Bool(flag) => visit(at, Cell::Typed(flag)),
            DataRef::Int(number) => visit(at, Cell::Typed(number)),
            DataRef::Float(number) if number.abs() < LARGE_NUMBER => visit(at, Cell::Typed(number)),
            DataRef::Float(number) => match self.findings.large_numbers.get(&number.to_bits()) {
                Some(Some(digits)) => visit(at, Cell::Typed(digits)),
                Some(None) => visit(at, Cell::Fault(TOO_LONG)),
                None => visit(at, Cell::Typed(number)),
            },
            DataRef::DateTime(moment) => {
                let days = moment.as_f64();
                let is_first_day = shown == Some(Shown::AsFirstDay);
                // Only a workbook that counts from 1904 can show a negative time.
                let (times, end) = match self.is_1904 {
                    true => (-1.0..1.0, YEAR_10000 - DAYS_TO_1904),
                    false => (0.0..1.0, YEAR_10000),
                };
                if moment.is_duration() || (times.contains(&days) && !is_first_day) {
                    visit(at, Cell::Typed(&Moment::Time(days)))
                } else if (0.0..end).contains(&days) {
                    visit(at, Cell::Typed(&Moment::Date(moment)))
                } else {
                    visit(at, Cell::Fault(NO_DATE))
                }
            }
        }
    }
}

fn borrowed(value: &Data) -> DataRef<'_> {
    use Data::*;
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

pub(super) fn corrupt(file: &dyn SourceFile, cause: impl Display) -> Error {
    Error::new(format!("the workbook is corrupt, encrypted or unsupported: {cause}"))
        .at(file.name())
        .help("copy it again, or open it in Excel and save it as .xlsx without a password")
}
