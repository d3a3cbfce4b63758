//! Finds the separator and the quote of a file that the job does not describe, from its first bytes.

use datax_arrow_engine::{Error, Result};

use super::diagnose::USUAL_DELIMITERS;
use super::options::TextOptions;
use super::tokens::{Block, Blocks, Dialect};
use crate::infer::has_decimal_comma;
use crate::table_top::{Kind, TOP_ROWS, TopRow, usual_width};

/// The first bytes of a text.
#[derive(Clone, Copy)]
pub(super) struct Top<'a> {
    pub bytes: &'a [u8],
    /// Whether the text goes on, so that the last row may be cut off.
    pub is_cut: bool,
}

/// The top of a text as one dialect reads it.
pub(super) struct Trial {
    pub dialect: Dialect,
    pub rows: Vec<TopRow>,
    /// The rows whose quotes are out of order.
    faults: usize,
    /// The number of fields that most rows have, and how many rows have it.
    width: usize,
    even_rows: usize,
}

impl Trial {
    pub fn new(top: Top<'_>, dialect: Dialect) -> Result<Self> {
        let (mut bytes, mut block) = (top.bytes, Block::default());
        Blocks::new(&mut bytes, &dialect, &|_| String::new())
            .next(&mut block, top.bytes.len() + 1)?;
        if top.is_cut && block.rows.len() > 1 {
            block.rows.pop();
        }
        let (mut rows, mut faults, mut widths, mut next_line) = (Vec::new(), 0, Vec::new(), 1);
        for row in block.rows.iter().filter(|row| !block.is_void(row, &dialect)).take(TOP_ROWS) {
            let cells =
                block.values(row).map(|cell| String::from_utf8_lossy(cell).trim().to_owned());
            rows.push(TopRow {
                number: row.line,
                cells: cells.collect(),
                follows_gap: row.line > next_line,
            });
            let inner_lines = block.values(row).flatten().filter(|byte| **byte == b'\n').count();
            next_line = row.line + 1 + inner_lines as u64;
            match row.fault {
                Some(_) => faults += 1,
                None => widths.push(row.width as usize),
            }
        }
        let (width, even_rows) = usual_width(widths.into_iter()).unwrap_or((1, 0));
        Ok(Self { dialect, rows, faults, width, even_rows })
    }

    /// Whether most rows fall into the same columns. A title and a trailer need not.
    fn is_table(&self) -> bool {
        self.width > 1 && 2 * self.even_rows >= self.rows.len()
    }

    /// Whether each row has its number in quotes before the fields that the header names.
    pub fn has_row_names(&self, top: Top<'_>) -> bool {
        let [header, rows @ ..] = &self.rows[..] else { return false };
        let is_numbered = |(number, row): (usize, &TopRow)| {
            row.cells.len() == header.cells.len() + 1 && row.cells[0].parse() == Ok(number)
        };
        top.bytes.starts_with(b"\"")
            && memchr::memmem::find(top.bytes, b"\n\"1\"").is_some()
            && (1..).zip(rows).all(is_numbered)
    }

    /// Whether tabs also give a table if quotes are data, and one of its fields is then a lone quote.
    pub fn may_have_ditto_marks(&self, top: Top<'_>) -> Result<bool> {
        if self.dialect.delimiter != b"\t"
            || self.dialect.quote != Some(b'"')
            || !top.bytes.contains(&b'"')
        {
            return Ok(false);
        }
        let bare = Self::new(top, Dialect { quote: None, ..self.dialect.clone() })?;
        Ok(bare.is_table()
            && bare.even_rows == bare.rows.len()
            && bare.cells().any(|cell| cell == "\""))
    }

    fn cells(&self) -> impl Iterator<Item = &str> {
        self.rows.iter().flat_map(|row| &row.cells).map(String::as_str)
    }

    fn share_of_values(&self) -> f64 {
        let values = self
            .cells()
            .filter(|cell| Kind::of(cell) != Kind::Text && !cell.contains([';', '|', '\t']));
        values.count() as f64 / self.cells().count() as f64
    }
}

/// The dialect of `top`. What the job has said, and what `top` does not tell, is as in `usual`.
pub(super) fn dialect(top: Top<'_>, usual: &Dialect, options: &TextOptions) -> Result<Trial> {
    let trial = |dialect| with_best_quote(top, dialect, options);
    if !options.leaves_delimiter_open() {
        return trial(usual.clone());
    }
    let mut tables = Vec::new();
    for delimiter in USUAL_DELIMITERS {
        let is_free = ![usual.quote, usual.comment].contains(&Some(delimiter));
        if is_free && top.bytes.contains(&delimiter) {
            tables.extend(Some(trial(usual.with_delimiter(&[delimiter]))?).filter(Trial::is_table));
        }
    }
    // A title can make one row odd for the right separator, and not for a wrong one.
    let odd_rows = |trial: &Trial| (trial.faults, trial.rows.len() - trial.even_rows);
    let fewest = tables.iter().map(odd_rows).min();
    tables.retain(|trial| Some(odd_rows(trial)) == fewest);
    if tables.len() > 1 {
        let most = tables.iter().map(Trial::share_of_values).fold(0.0, f64::max);
        tables.retain(|trial| trial.share_of_values() >= most);
    }
    // In a sentence, a space follows each comma and each semicolon.
    let is_in_sentences = |trial: &Trial| {
        let marks = memchr::memchr_iter(trial.dialect.delimiter[0], top.bytes);
        marks.into_iter().all(|at| top.bytes.get(at + 1) == Some(&b' '))
    };
    if !tables.iter().all(is_in_sentences) {
        tables.retain(|trial| !is_in_sentences(trial));
    }
    match (tables.pop(), tables.pop()) {
        (Some(only), None) if is_column_of_fractions(&only) => trial(usual.with_delimiter(b";")),
        (Some(only), None) => Ok(only),
        (Some(second), Some(first)) => {
            let [a, b] = [first, second].map(|trial| char::from(trial.dialect.delimiter[0]));
            Err(Error::new(format!("either {a:?} or {b:?} may separate the fields"))
                .help("set `fieldDelimiter` to the one that does"))
        }
        (None, _) => trial(usual.clone()),
    }
}

/// Whether it is one name above numbers such as `1,5`.
fn is_column_of_fractions(trial: &Trial) -> bool {
    let is_number = |row: &TopRow| {
        let line = row.cells.join(",");
        has_decimal_comma(line.as_bytes()) || line.parse::<i64>().is_ok()
    };
    trial.dialect.delimiter == b","
        && matches!(&trial.rows[..], [name, rows @ ..] if name.cells.len() == 1 && !rows[0].follows_gap && rows.iter().all(is_number))
}

/// Tries other ways of quoting only where the usual one leaves something unexplained.
fn with_best_quote(top: Top<'_>, dialect: Dialect, options: &TextOptions) -> Result<Trial> {
    let usual = Trial::new(top, dialect.clone())?;
    if !options.leaves_quoting_open() {
        return Ok(usual);
    }
    let is_better = |other: &Trial| other.faults == 0 && other.even_rows >= usual.even_rows;
    if usual.faults > 0 && has_only_escapes(top.bytes) {
        let escaped = Trial::new(top, Dialect { backslash: true, ..dialect.clone() })?;
        if is_better(&escaped) {
            return Ok(escaped);
        }
    }
    if usual.faults > 0 && dialect.delimiter == b"\t" {
        let bare = Trial::new(top, Dialect { quote: None, ..dialect.clone() })?;
        if is_better(&bare) && !bare.cells().any(|cell| is_enclosed(cell, '"')) {
            return Ok(bare);
        }
    }
    if usual.cells().any(|cell| cell.starts_with('\'')) {
        let single = Trial::new(top, Dialect { quote: Some(b'\''), ..dialect })?;
        let mut texts = usual.cells().filter(|cell| Kind::of(cell) == Kind::Text);
        let is_needed =
            single.even_rows > usual.even_rows || texts.all(|cell| is_enclosed(cell, '\''));
        if is_better(&single) && is_needed {
            return Ok(single);
        }
    }
    Ok(usual)
}

/// Whether there are backslashes, and each stands before a quote or another one.
fn has_only_escapes(mut bytes: &[u8]) -> bool {
    let mut found = false;
    while let Some(at) = memchr::memchr(b'\\', bytes) {
        match &bytes[at + 1..] {
            [b'"' | b'\\', rest @ ..] => (found, bytes) = (true, rest),
            rest => return rest.is_empty() && found,
        }
    }
    found
}

fn is_enclosed(cell: &str, quote: char) -> bool {
    cell.strip_prefix(quote).is_some_and(|rest| rest.ends_with(quote))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sniffed(text: &str) -> String {
        let top = Top { bytes: text.as_bytes(), is_cut: false };
        match dialect(top, &Dialect::default(), &TextOptions::default()) {
            Ok(Trial { dialect, .. }) => {
                let marks =
                    [Some(dialect.delimiter[0]), dialect.quote, dialect.backslash.then_some(b'\\')];
                marks.into_iter().flatten().map(char::from).collect()
            }
            Err(_) => "either".to_owned(),
        }
    }

    #[test]
    fn the_marks_of_a_file_are_found() {
        for (text, expected) in [
            ("id;amount, EUR\n1;1,5\n2;2,25\n", ";\""),
            ("1,5;2,5\n3,5;4,5\n", ";\""),
            ("1,a|b,3\n2,c|d,5\n", ",\""),
            ("name;city, land\nAl;Oslo, NO\n", ";\""),
            ("\"a;b\",c\n\"d;e\",f\n", ",\""),
            ("amount\n1,5\n2,25\n", ";\""),
            ("a,b;c\nd,e;f\n", "either"),
            ("'a','b'\n'c',1\n", ",'"),
            ("a,b\n'c',1\n", ",\""),
            ("a,b\n\"say \\\"hi\\\" now\",1\n", ",\"\\"),
            ("a\tb\n\"Hi\" he said\t1\n", "\t"),
        ] {
            assert_eq!(sniffed(text), expected, "{text}");
        }
    }

    #[test]
    fn any_text_gets_an_answer() {
        let pieces = [",", ";", "\t", "\"", "'", "\\", "\n", "\r", " ", "1", "a", "é"];
        let mut random = fastrand::Rng::with_seed(19);
        for _ in 0..5000 {
            let text: String =
                (0..random.usize(..20)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            assert!(sniffed(&text).starts_with([',', ';', '\t', 'e']), "{text:?}");
        }
    }
}
