//! What the cells of one row stand for.

use super::workbook::Cell;
use crate::text_rows::{Held, Row};

/// The values of one row of a sheet. Its memory serves row after row.
#[derive(Default)]
pub(super) struct SheetRow {
    /// One more than the position of its last cell.
    pub width: usize,
    pub values: Row,
    /// The columns that hold empty text, which says nothing about their type.
    pub empty_texts: Vec<usize>,
    /// The columns whose cell has no value to give, and why.
    pub faults: Vec<(usize, String)>,
}

/// What the job says about cells.
#[derive(Clone, Copy)]
pub(super) struct Reading {
    pub trim: bool,
    pub errors_as_null: bool,
}

impl SheetRow {
    pub fn clear(&mut self) {
        self.width = 0;
        self.values.clear();
        self.empty_texts.clear();
        self.faults.clear();
    }

    pub fn set(&mut self, index: usize, cell: Cell<'_>, reading: Reading) {
        self.width = self.width.max(index + 1);
        match cell {
            Cell::Text(text) => match if reading.trim { text.trim() } else { text } {
                "" if reading.trim => {}
                "" => self.empty_texts.push(index),
                text => self.values.set(index, text, Held::AsText),
            },
            Cell::Typed(value) => self.values.set(index, value, Held::Typed),
            Cell::Error(_) if reading.errors_as_null => {}
            Cell::Error(error) => {
                let reason =
                    format!("the cell holds the error {error}; `errorsAsNull` reads it as null");
                self.faults.push((index, reason));
            }
            Cell::Fault(reason) => self.faults.push((index, reason.to_owned())),
        }
    }
}
