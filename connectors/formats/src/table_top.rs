//! Tells a title from a table, and a header from a row, by the first rows of a file or a sheet.
//!
//! A wrong answer loses a row. So where the rows can be read in two ways, there is none.

use std::collections::HashMap;

use crate::infer::{ColumnEvidence, Customs, Spelling, is_non_finite};

/// The rows that are looked at.
pub(super) const TOP_ROWS: usize = 100;

/// More lines than these above a table are rather a table themselves, unless they are comments.
const LONGEST_TITLE: usize = 10;

const NULL_WORDS: [&str; 9] = ["", "-", "?", r"\n", "null", "none", "na", "n/a", "#n/a"];
const YEARS: std::ops::RangeInclusive<i64> = 1900..=2100;

/// A row that is not empty.
pub(super) struct TopRow {
    /// Its line, or its number in the sheet.
    pub number: u64,
    /// Without the spaces around them.
    pub cells: Vec<String>,
    /// Whether an empty row stands above it.
    pub follows_gap: bool,
}

/// What the first row of a table is.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum FirstRow {
    /// Its cells are of another kind than those below.
    Header,
    /// Nothing tells, and most tables have a header.
    LikelyHeader,
    Row,
    /// There are signs of both.
    Either,
}

/// What a cell looks like.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum Kind {
    Null,
    Number,
    /// A date, a time, a boolean or an address, which nobody would take for a name.
    Value,
    Text,
}

impl Kind {
    pub fn of(cell: &str) -> Self {
        if NULL_WORDS.iter().any(|word| word.eq_ignore_ascii_case(cell)) {
            return Self::Null;
        }
        let has_digit = cell.contains(|c: char| c.is_ascii_digit());
        let is_in_number = |c: char| c.is_ascii_digit() || " \u{a0}.,%$£€¥".contains(c);
        let is_amount =
            has_digit && cell.trim_start_matches(['-', '+', '<', '>']).chars().all(is_in_number);
        let mut evidence = ColumnEvidence::new(&Spelling::ALL);
        evidence.observe(cell.as_bytes());
        match evidence.found(Customs { date_order: Some(Spelling::DayFirst), ..Customs::default() })
        {
            Some(found) if !found.guess.is_number() => Self::Value,
            _ if is_amount || is_non_finite(cell.as_bytes()) => Self::Number,
            _ if has_digit && cell.parse::<f64>().is_ok() => Self::Number,
            _ if has_digit && !cell.contains(char::is_alphabetic) => Self::Value,
            _ if !cell.contains(' ') && (cell.contains("://") || is_mail_address(cell)) => {
                Self::Value
            }
            _ => Self::Text,
        }
    }
}

fn is_mail_address(cell: &str) -> bool {
    cell.split_once('@').is_some_and(|(user, host)| !user.is_empty() && host.contains('.'))
}

impl TopRow {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    /// Whether it is such as `Period:,Q1`.
    fn is_label(&self) -> bool {
        let mut filled = self.cells.iter().filter(|cell| !cell.is_empty());
        filled.next().is_some_and(|first| first.ends_with([':', '：']))
            && filled.all(|it| !it.ends_with([':', '：']))
    }
}

/// The commonest of `widths`, and how often it comes. Of two, the greater wins.
pub(super) fn usual_width(widths: impl Iterator<Item = usize>) -> Option<(usize, usize)> {
    let mut counts = HashMap::new();
    for width in widths {
        *counts.entry(width).or_insert(0) += 1;
    }
    counts.into_iter().max_by_key(|&(width, count)| (count, width))
}

/// The number of `rows` that are a title. `Err` has the number that may be one, or may be data.
pub(super) fn title_rows(rows: &[TopRow]) -> Result<usize, usize> {
    let title = rows_above_table(rows)?;
    // Words that stand alone above a gap are no header of many columns, whatever follows them.
    let stands_alone = matches!(rows, [first, next, ..]
        if first.filled() == 1 && Kind::of(&first.cells[0]) == Kind::Text && next.follows_gap);
    let is_wide = rows.iter().any(|row| row.filled() > 2);
    if title == 0 && stands_alone && is_wide { Err(1) } else { Ok(title) }
}

fn rows_above_table(rows: &[TopRow]) -> Result<usize, usize> {
    // The rows at the end of the sample are the table's, however long its title is.
    let widths = rows[rows.len() / 2..].iter().map(|row| row.cells.len());
    let Some((width, _)) = usual_width(widths) else { return Ok(0) };
    let in_table = |row: &&TopRow| row.cells.len() >= width && row.filled() <= width;
    let used = rows.iter().filter(in_table).map(TopRow::filled).max().unwrap_or(0);
    let is_full =
        |row: &TopRow| in_table(&row) && row.filled() > 1.max(used / 2) && !row.is_label();
    let Some(mut start) = rows.iter().position(is_full) else { return Ok(0) };
    if let [line, next, ..] = &rows[start..]
        && next.follows_gap
        && next.filled() > line.filled()
        && first_row(&rows[start + 1..]) == FirstRow::Header
    {
        start += 1;
    }
    if start == 0 {
        return Ok(0);
    }
    let (above, has_gap) = (&rows[..start], rows[start].follows_gap);
    let is_comment = |row: &TopRow| row.cells[0].starts_with('#') && !in_table(&row);
    let is_caption = |row: &TopRow| row.filled() == 1 || row.is_label() || is_comment(row);
    let are_captions = above.iter().all(is_caption);
    let may_be_table = above.iter().filter(|row| !is_caption(row)).count() > 1
        || above.iter().filter(|row| !is_comment(row)).count() > LONGEST_TITLE;
    let is_title = match first_row(&rows[start..]) {
        FirstRow::Row if !has_gap => return Ok(0),
        _ if may_be_table => false,
        FirstRow::Header => has_gap || above.iter().all(|row| is_caption(row) || !in_table(&row)),
        _ if !are_captions => return Ok(0),
        _ if has_gap => true,
        // A column of row labels often has no name.
        _ if width == 2 && above[0].cells[0].is_empty() => return Ok(0),
        _ if start + 1 == rows.len() && in_table(&&above[0]) => return Ok(0),
        _ => {
            width > 2
                && above.iter().all(|row| !row.cells[0].is_empty())
                && above[0].cells[0].contains(' ')
        }
    };
    if is_title { Ok(start) } else { Err(start) }
}

/// The kind that nearly all values of a column have.
fn kind_of_column(rows: &[TopRow], column: usize) -> Option<Kind> {
    let kinds = cells_of(rows, column).map(Kind::of).filter(|kind| *kind != Kind::Null);
    let kinds: Vec<Kind> = kinds.collect();
    let is_usual =
        |kind: &Kind| 5 * kinds.iter().filter(|it| *it == kind).count() > 4 * kinds.len();
    [Kind::Number, Kind::Value].into_iter().find(is_usual).or(kinds.first().map(|_| Kind::Text))
}

fn cells_of(rows: &[TopRow], column: usize) -> impl Iterator<Item = &str> + Clone {
    rows.iter().filter_map(move |row| row.cells.get(column)).map(String::as_str)
}

/// What the first of `rows` is, by how it differs from the others.
pub(super) fn first_row(rows: &[TopRow]) -> FirstRow {
    let Some((first, below)) = rows.split_first() else { return FirstRow::LikelyHeader };
    let (mut has_name, mut is_like_its_column, mut values) = (false, false, Vec::new());
    for (column, cell) in first.cells.iter().enumerate() {
        match (Kind::of(cell), kind_of_column(below, column)) {
            // Only a column of row labels goes without a name.
            (Kind::Null, Some(Kind::Number | Kind::Value)) => {
                is_like_its_column |= column > 0 || !cell.is_empty()
            }
            (Kind::Null, _) | (Kind::Text, None) => {}
            (Kind::Text, Some(Kind::Text)) => is_like_its_column |= is_one_of(cell, column, rows),
            (_, Some(Kind::Text)) => {}
            (own, Some(usual)) if own != usual => has_name = true,
            _ => values.push(column),
        }
    }
    let numbers: Option<Vec<i64>> = values.iter().map(|at| first.cells[*at].parse().ok()).collect();
    let numbers = numbers.unwrap_or_default();
    let is_ordered = numbers.is_sorted_by(|a, b| a < b) || numbers.is_sorted_by(|a, b| a > b);
    let is_year = |cell: &str| cell.parse().is_ok_and(|year| YEARS.contains(&year));
    let are_years =
        !numbers.is_empty() && is_ordered && numbers.iter().all(|it| YEARS.contains(it));
    let holds_years = |column: &usize| {
        let mut cells =
            cells_of(below, *column).filter(|cell| Kind::of(cell) != Kind::Null).peekable();
        cells.peek().is_some() && cells.all(is_year)
    };
    let is_count = numbers.len() > 2 && numbers.is_sorted_by(|a, b| a.checked_add(1) == Some(*b));
    // Columns without names are numbered so by pandas.
    let is_from_zero = !numbers.is_empty() && numbers.iter().copied().eq(0..numbers.len() as i64);
    let has_index = first.cells[0].is_empty() && values.len() + 1 == first.cells.len();
    let has_fraction = |column: &usize| cells_of(below, *column).any(|cell| cell.contains('.'));
    match (has_name, values.is_empty()) {
        _ if is_from_zero && has_index && numbers.len() > 1 => FirstRow::Header,
        (false, _)
            if is_from_zero
                && (has_index || (numbers.len() > 1 && values.iter().all(has_fraction))) =>
        {
            FirstRow::Either
        }
        (true, true) => FirstRow::Header,
        (true, false) if !numbers.is_empty() && is_ordered => FirstRow::Header,
        (true, false) => FirstRow::Either,
        (false, true) if is_like_its_column => FirstRow::Either,
        (false, true) => FirstRow::LikelyHeader,
        _ if are_years && numbers.len() > 1 && !values.iter().any(holds_years) => FirstRow::Header,
        _ if is_count || (are_years && (numbers.len() > 1 || !values.iter().all(holds_years))) => {
            FirstRow::Either
        }
        _ => FirstRow::Row,
    }
}

/// Whether text at the top of a column comes again in it, or is a code like all the others.
fn is_one_of(cell: &str, column: usize, rows: &[TopRow]) -> bool {
    let others = || {
        rows[1..]
            .iter()
            .filter(|row| row.cells != rows[0].cells)
            .filter_map(|row| row.cells.get(column))
    };
    let digits = |text: &str| text.bytes().filter(u8::is_ascii_digit).count();
    let is_alike = |other: &String| other.len() == cell.len() && digits(other) > 2;
    others().any(|other| other == cell) || (digits(cell) > 2 && others().all(is_alike))
}

/// Whether the second of `rows` has only words above columns of values, as a row of units does.
pub(super) fn has_second_header(rows: &[TopRow]) -> bool {
    let [_, second, below @ ..] = rows else { return false };
    let is_of_values =
        |column: &usize| kind_of_column(below, *column).is_some_and(|it| it != Kind::Text);
    let cells: Vec<&String> =
        (0..second.cells.len()).filter(is_of_values).map(|at| &second.cells[at]).collect();
    let is_word = |cell: &&String| *cell == "-" || Kind::of(cell) == Kind::Text;
    let has_no_value = cells.iter().all(|cell| matches!(Kind::of(cell), Kind::Text | Kind::Null));
    below.len() > 2 && cells.len() > 1 && has_no_value && cells.iter().any(is_word)
}

#[cfg(test)]
mod tests {
    use super::FirstRow::*;
    use super::*;

    fn rows(text: &str) -> Vec<TopRow> {
        let (mut rows, mut follows_gap) = (Vec::new(), false);
        for (number, line) in (1..).zip(text.split('|')) {
            let row =
                TopRow { number, cells: line.split(',').map(String::from).collect(), follows_gap };
            follows_gap = row.filled() == 0;
            rows.extend((!follows_gap).then_some(row));
        }
        rows
    }

    #[test]
    fn a_header_is_told_from_a_row() {
        for (text, expected) in [
            ("id,name|1,a", Header),
            ("country,2020,2021|NO,1.5,2.5", Header),
            ("country,1/22/20|NO,5", Header),
            ("id,1,2|7,5,6", Header),
            ("name,city|Al,Oslo", LikelyHeader),
            ("0,0|1,5", Row),
            ("1,,x|2,5,y", Row),
            ("NA,5|1,6", Row),
            ("NO,2020|SE,2021", Row),
            ("Al,al@example.com|Bo,bo@example.com", Row),
            ("1,a", Row),
            (",0,1|0,1.5,2.5", Header),
            (",name|0,Al", LikelyHeader),
            ("0,1|1.5,2.5", Either),
            ("Al,NA|Bo,2", Either),
            ("Al,|Bo,2", Either),
            ("name,1,2,3|Al,5,7,9", Either),
            ("x,2.5|10,3.5", Either),
            ("Al,Oslo|Bo,Oslo", Either),
            ("A001,x|A002,y", Either),
        ] {
            assert_eq!(first_row(&rows(text)), expected, "{text}");
        }
    }

    #[test]
    fn only_what_cannot_be_data_is_a_title() {
        for (text, expected) in [
            ("Report|id,name|1,a", Ok(1)),
            (",,Report,|id,name,n,m|1,a,2,3", Ok(1)),
            ("Report||name,city|Al,Oslo", Ok(1)),
            ("Report||1,a|2,b", Ok(1)),
            ("# Made: today|# By: us, for you|a,b,c|x,y,1", Ok(2)),
            ("Customer:,A|Period:,Q1||item,qty|a,1|b,2", Ok(2)),
            ("Sales,,|as of,May,||a,b,c|x,1,2|y,3,4", Ok(2)),
            ("n,c|Al,Rome|Bo,Oslo|n,c,z|Cy,Bonn,1|Di,Kiev,2|Ed,Graz,3", Err(3)),
            (",value|0,1.5|1,2.5", Ok(0)),
            (",name|x,Al|y,Bo", Ok(0)),
            ("1,,|2,a,b|3,c,d", Ok(0)),
            ("a,b|r,x,y|s,z,w", Ok(0)),
            ("name|Smith,Al|Doe,Bo", Err(1)),
            ("left,,right,|x,y,x,y|1,2,3,4", Err(1)),
            ("a,b|1,2||x,y,z|1,2,3|4,5,6", Err(2)),
        ] {
            assert_eq!(title_rows(&rows(text)), expected, "{text}");
        }
    }
}
