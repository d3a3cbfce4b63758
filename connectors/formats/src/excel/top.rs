//! Finds where the table of a sheet starts, and whether with a header.

use datax_arrow_engine::{Error, JobContext, Result};

use super::workbook::{Cell, each_cell};
use super::{ExcelOptions, MAX_COLUMNS};
use crate::SourceFile;
use crate::table_top::{FirstRow, TOP_ROWS, TopRow, first_row, has_second_header, title_rows};

/// The first row of a table, by the number that Excel shows.
#[derive(Clone, Copy)]
pub(super) struct TableStart {
    pub row: u32,
    pub is_header: bool,
}

pub(super) fn find(
    file: &dyn SourceFile,
    options: &ExcelOptions,
    job: &JobContext,
) -> Result<TableStart> {
    if !options.header || options.header_row.is_some() {
        return Ok(TableStart { row: options.header_row.unwrap_or(0), is_header: options.header });
    }
    let rows = top_rows(file, options, job)?;
    let doubt = |cause: String, row: usize| {
        let help = format!(
            "set `headerRow` to the header's row, perhaps {}, or `header` to false if there is none",
            rows[row].number
        );
        Error::new(cause).at(file.name()).help(help)
    };
    let start = title_rows(&rows).map_err(|start| {
        doubt(
            format!(
                "the rows above row {} may be a title, or a part of the table",
                rows[start].number
            ),
            start,
        )
    })?;
    let Some(TopRow { number, .. }) = rows.get(start) else {
        return Ok(TableStart { row: 0, is_header: true });
    };
    let is_header = match first_row(&rows[start..]) {
        _ if !options.check_header => true,
        _ if has_second_header(&rows[start..]) => {
            return Err(doubt(
                format!(
                    "row {} may be a second row of the header, or data",
                    rows[start + 1].number
                ),
                start,
            ));
        }
        FirstRow::Header | FirstRow::LikelyHeader => true,
        FirstRow::Row => false,
        FirstRow::Either => {
            return Err(doubt(format!("row {number} may be a header, or data"), start));
        }
    };
    Ok(TableStart { row: *number as u32, is_header })
}

/// The first rows that are not empty, without the empty columns to their left.
fn top_rows(
    file: &dyn SourceFile,
    options: &ExcelOptions,
    job: &JobContext,
) -> Result<Vec<TopRow>> {
    let mut rows: Vec<TopRow> = Vec::new();
    let outcome = each_cell(file, options.sheet.as_deref(), job, &mut |(row, column), cell| {
        let text = match cell {
            Cell::Text(text) => text.trim().to_owned(),
            Cell::Typed(value) => value.to_string(),
            Cell::Error(_) | Cell::Fault(_) => "?".to_owned(),
        };
        let (number, column, last) =
            (u64::from(row) + 1, column as usize, rows.last().map_or(0, |row| row.number));
        if text.is_empty() || column >= MAX_COLUMNS {
            return Ok(());
        }
        if number != last {
            rows.push(TopRow { number, cells: Vec::new(), follows_gap: number > last + 1 });
        }
        if let Some(TopRow { cells, .. }) = rows.last_mut() {
            cells.resize(cells.len().max(column + 1), String::new());
            cells[column] = text;
        }
        if rows.len() > TOP_ROWS { Err(Error::new("enough rows")) } else { Ok(()) }
    });
    if rows.len() <= TOP_ROWS {
        outcome?;
    }
    rows.truncate(TOP_ROWS);
    let margins = rows.iter().filter_map(|row| row.cells.iter().position(|cell| !cell.is_empty()));
    let (margin, width) =
        (margins.min().unwrap_or(0), rows.iter().map(|row| row.cells.len()).max().unwrap_or(0));
    for TopRow { cells, .. } in &mut rows {
        cells.resize(width, String::new());
        cells.drain(..margin);
    }
    Ok(rows)
}
