//! Reads one sheet of Excel workbooks.
//!
//! Sheets are small, so each is read through before the job starts, and its columns get types that
//! all their cells fit.

mod archive;
mod cells;
mod formats;
mod moment;
mod top;
mod workbook;

use std::collections::{HashMap, HashSet};

use crate::read_ahead;
use arrow::datatypes::{DataType, SchemaRef};
use datax_arrow_engine::{
    DeclaredType, Error, JobContext, Result, Source, Wants, positional_name, suggest,
};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use self::cells::{Reading, SheetRow};
use self::top::TableStart;
use self::workbook::{corrupt, each_cell};
use crate::column::{ColumnEntry, ColumnSource};
use crate::text_rows::{Inference, Row, TextColumns};
use crate::{FileOutput, Part, ReadFormat, SourceFile, changed};

const MAX_COLUMNS: usize = 16_384;
const SUM_LABELS: [&str; 5] = ["total", "grand total", "sum", "合计", "总计"];

/// What the header calls each column.
type Names = [Option<String>];

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ExcelOptions {
    /// The name of the sheet. It may be left out if only one has data.
    sheet: Option<String>,
    /// Whether the first row of the table names the columns. A title above it is dropped.
    header: bool,
    /// Whether a first row that is plainly data is read as data, although `header` is set.
    check_header: bool,
    /// The number of the header's row, as Excel shows it, where the sheet does not tell.
    header_row: Option<u32>,
    /// The number of rows to drop, after the header if there is one.
    skip_rows: usize,
    /// Whether spaces around text are dropped, and text of only spaces is null.
    trim: bool,
    /// Whether a cell with an error such as `#N/A` is null. Otherwise its row is dirty.
    errors_as_null: bool,
    /// The columns to read, by name or index, and constants. Without it, all are read.
    column: Vec<ColumnEntry>,
}

pub struct ExcelRead {
    options: ExcelOptions,
    columns: TextColumns,
    /// The name in lower case of each column that is read.
    keys: Vec<String>,
    /// Whether each is one of text. In any other, empty text is how a formula says null.
    are_texts: Vec<bool>,
    /// By the name of each file.
    starts: HashMap<String, TableStart>,
}

impl ExcelRead {
    pub fn new(mut options: ExcelOptions) -> Self {
        let by_name =
            options.column.iter().any(|entry| matches!(entry.from, ColumnSource::Name(_)));
        options.header |= by_name || options.header_row.is_some();
        let columns = TextColumns::new(std::mem::take(&mut options.column));
        Self { options, columns, keys: Vec::new(), are_texts: Vec::new(), starts: HashMap::new() }
    }

    /// Shows `visit` each row of data with its number and the header's names. Gives those names.
    fn each_row(
        &self,
        file: &dyn SourceFile,
        job: &JobContext,
        mut visit: impl FnMut(u64, &SheetRow, &Names) -> Result<()>,
    ) -> Result<Vec<Option<String>>> {
        let ExcelOptions { skip_rows, trim, errors_as_null, .. } = self.options;
        let start = self.starts.get(&file.name()).ok_or_else(|| changed(file))?;
        let header = start.is_header;
        let (mut names, mut to_skip) = (None, skip_rows);
        let mut end_row = |number: u32, row: &SheetRow| {
            job.check_cancelled()?;
            let has_text =
                |index: &usize| row.values.get(*index).is_some_and(|text| !text.trim().is_empty());
            let filled = || (0..row.width).filter(has_text);
            match &names {
                _ if row.width == 0 || number < start.row => {}
                None if header && let Some((_, reason)) = row.faults.first() => {
                    return Err(Error::new(reason).at(format_args!("{}: the header", file.name())));
                }
                None if header && filled().next().is_none() => {}
                None if header => names = Some(header_names(&row.values)),
                _ if to_skip > 0 => to_skip -= 1,
                _ => visit(number.into(), row, names.as_deref().unwrap_or_default())?,
            }
            Ok(())
        };
        let (mut row, mut current) = (SheetRow::default(), 0);
        each_cell(file, self.options.sheet.as_deref(), job, &mut |(number, index), cell| {
            if number != current {
                end_row(current.saturating_add(1), &row)?;
                row.clear();
                current = number;
            }
            if index as usize >= MAX_COLUMNS {
                return Err(corrupt(file, "a cell lies beyond the last column"));
            }
            row.set(index as usize, cell, Reading { trim, errors_as_null });
            Ok(())
        })?;
        end_row(current.saturating_add(1), &row)?;
        Ok(names.unwrap_or_default())
    }
}

impl ReadFormat for ExcelRead {
    fn filter(&self) -> String {
        self.options.sheet.clone().unwrap_or_default()
    }

    fn column_list(&mut self) -> &mut Vec<ColumnEntry> {
        &mut self.columns.entries
    }

    fn schema(&mut self, files: &[&dyn SourceFile], job: &JobContext) -> Result<SchemaRef> {
        let mut all: IndexMap<String, (String, Inference)> = IndexMap::new();
        let mut first_names = None;
        read_ahead::each_file(files, read_ahead::head, job, |file| {
            self.starts.insert(file.name(), top::find(file, &self.options, job)?);
            let (mut seen, mut ends_with_sums) = (Vec::<Inference>::new(), false);
            let names = self.each_row(file, job, |_, row, _| {
                let label = (0..row.width).find_map(|index| row.values.get(index));
                let label = label.unwrap_or_default().trim();
                ends_with_sums = SUM_LABELS.iter().any(|word| word.eq_ignore_ascii_case(label));
                seen.resize_with(seen.len().max(row.width), Inference::default);
                seen.iter_mut()
                    .enumerate()
                    .for_each(|(index, column)| column.observe(&row.values, index));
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
            Ok(true)
        })?;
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
        for (entry, columns) in self.columns.entries.iter().zip(&found) {
            self.are_texts.extend(columns.iter().map(|(_, inference)| match &entry.declared {
                Some(declared) => *declared == DeclaredType::Exact(DataType::Utf8),
                None => inference.guess().is_none(),
            }));
        }
        self.columns.settle(found, files, job)
    }

    fn negotiate(&mut self, _: SchemaRef, wants: &Wants) -> Result<SchemaRef> {
        self.columns.negotiate(wants)
    }

    fn cut(&self, file: &dyn SourceFile, _: usize, _: &JobContext) -> Result<Vec<(Part, u64)>> {
        Ok(vec![(Part::WHOLE, file.size())])
    }

    fn read(&self, file: &dyn SourceFile, _: Part, output: &mut FileOutput<'_, '_>) -> Result<()> {
        let mut rows = self.columns.gatherer(file, Source::rows(file.name()))?;
        let mut positions: HashMap<String, usize> = HashMap::new();
        let mut places: Vec<Option<usize>> = vec![None; self.keys.len()];
        self.each_row(file, output.job(), |number, row, names| {
            if positions.len() < row.width {
                let more = positions.len()..row.width;
                positions.extend(more.map(|index| (name_at(names, index).to_lowercase(), index)));
                places = self.keys.iter().map(|key| positions.get(key).copied()).collect();
            }
            for (index, reason) in &row.faults {
                if let Some(column) = places.iter().position(|place| *place == Some(*index)) {
                    rows.reject_next(column, reason.clone());
                }
            }
            let cell = |column: usize| {
                let index = places[column]?;
                let is_empty_text = || self.are_texts[column] && row.empty_texts.contains(&index);
                row.values.get(index).or_else(|| is_empty_text().then_some(""))
            };
            rows.push(number, cell, output)
        })?;
        rows.flush(output)
    }
}

/// A cell that repeats another names nothing.
fn header_names(row: &Row) -> Vec<Option<String>> {
    let mut seen = HashSet::new();
    let name = |index| {
        let name = row.get(index)?.trim();
        (!name.is_empty() && seen.insert(name.to_lowercase())).then(|| name.to_owned())
    };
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
