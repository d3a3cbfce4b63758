//! Finds the types of the columns that the job does not declare: from a sample, or from every row.

use crate::read_ahead;
use datax_arrow_engine::{DeclaredType, Error, JobContext, Result};

use super::TextReader;
use super::diagnose::{self, Hint, USUAL_NULLS};
use super::header::Header;
use super::layout::{Column, Place, Typing};
use super::open::Opened;
use super::sample::Sample;
use super::tokens::{Block, Dialect};
use crate::SourceFile;
use crate::infer::{ColumnEvidence, Customs, Found, Spelling};

const SCAN_BLOCK_BYTES: usize = 256 << 10;

/// What has been seen of one column.
#[derive(Clone)]
struct Seen {
    evidence: ColumnEvidence,
    has_quotes: bool,
}

/// Some rows of one text.
struct Rows<'a> {
    name: &'a str,
    header: Option<&'a Header>,
    dialect: &'a Dialect,
    block: &'a Block,
}

impl TextReader {
    /// Sets the types by `samples`, or by all of the `whole` files. Tells whether numbers have a
    /// decimal comma.
    pub(super) fn infer(
        &mut self,
        samples: &[Sample],
        whole: Option<&[&dyn SourceFile]>,
        job: &JobContext,
    ) -> Result<bool> {
        let quotes_mean_text = !samples.iter().any(quotes_everything);
        let width = self.layout.columns.len();
        // Programs quote the null of a single column, so that its line is not blank.
        self.layout.keeps_quoted_empty =
            quotes_mean_text && self.options.empty_as_null && width > 1;

        let (mut values, mut has_quotes) = (vec![Vec::new(); width], vec![false; width]);
        for Sample { name, header, block, dialect, .. } in samples {
            self.each_value(
                &Rows { name, header: header.as_ref(), dialect, block },
                |column, value, is_quoted| {
                    values[column].push(value);
                    has_quotes[column] |= is_quoted;
                    true
                },
            )?;
        }
        let mut is_mixed =
            samples.iter().any(|sample| sample.dialect.delimiter != self.dialect.delimiter);
        let seen = match whole {
            Some(files) => self.scan(files, &mut is_mixed, job)?,
            None => of_sample(
                &values,
                &has_quotes,
                self.dialect.delimiter == b";" || self.options.decimal_comma.is_some(),
            ),
        };
        let customs = Customs { is_mixed, ..self.customs(&seen) };
        for ((column, seen), values) in self.layout.columns.iter_mut().zip(&seen).zip(&values) {
            let Typing::Inferred(typing) = &mut column.typing else {
                if let Some(guess) = seen.evidence.in_nanoseconds() {
                    column.typing = Typing::Declared(guess.declaration().0, None);
                }
                continue;
            };
            let found = seen.evidence.found(customs);
            // A number with a comma in it needs quotes where commas separate the fields.
            let is_text = |found: &Found| {
                let needs_quotes = found.spelling.is_some() && self.dialect.delimiter == b",";
                quotes_mean_text && seen.has_quotes && !found.guess.is_temporal() && !needs_quotes
            };
            *typing = found.filter(|found| !is_text(found));
            column.is_unseen = !seen.evidence.has_values();
            column.has_open_date_order = found.is_none() && seen.evidence.has_open_date_order();
            column.why_text = match found {
                Some(_) => None,
                None if column.has_open_date_order => Some(diagnose::OPEN_DATE_ORDER.to_owned()),
                None if is_mixed && seen.evidence.may_have_decimal_comma() => Some(
                    "its files write numbers in different ways, so read them in separate jobs"
                        .to_owned(),
                ),
                None if seen.evidence.may_have_decimal_comma() => {
                    Some(Hint::DecimalComma.to_string())
                }
                None if seen.evidence.may_group_by_points() => {
                    Some(diagnose::OPEN_POINT.to_owned())
                }
                None => diagnose::why_text(values),
            };
        }
        let is_comma = |column: &Column| {
            matches!(
                column.typing,
                Typing::Inferred(Some(Found { spelling: Some(Spelling::DecimalComma), .. }))
            )
        };
        Ok(self.layout.columns.iter().any(is_comma))
    }

    /// `is_mixed` becomes true if the files have different separators.
    fn scan(
        &self,
        files: &[&dyn SourceFile],
        is_mixed: &mut bool,
        job: &JobContext,
    ) -> Result<Vec<Seen>> {
        let unseen = Seen { evidence: ColumnEvidence::new(&Spelling::ALL), has_quotes: false };
        let (mut seen, mut block) = (vec![unseen; self.layout.columns.len()], Block::default());
        read_ahead::each_file(files, read_ahead::head, job, |file| {
            self.open(
                file,
                self.options.compress.of(file)?,
                job,
                |Opened { name, header, blocks, .. }| {
                    *is_mixed |= blocks.dialect().delimiter != self.dialect.delimiter;
                    loop {
                        job.check_cancelled()?;
                        blocks.next(&mut block, SCAN_BLOCK_BYTES)?;
                        let rows = Rows {
                            name,
                            header: header.as_ref(),
                            dialect: blocks.dialect(),
                            block: &block,
                        };
                        self.each_value(&rows, |column, value, is_quoted| {
                            seen[column].has_quotes |= is_quoted;
                            seen[column].evidence.observe(value)
                        })?;
                        if block.is_last {
                            return Ok(true);
                        }
                    }
                },
            )?;
            Ok(true)
        })?;
        Ok(seen)
    }

    /// Shows `visit` the values of each column whose type is open, for as long as it answers true.
    fn each_value<'a>(
        &self,
        rows: &Rows<'a>,
        mut visit: impl FnMut(usize, &'a [u8], bool) -> bool,
    ) -> Result<()> {
        let Rows { name, header, dialect, block } = *rows;
        if block.rows.is_empty() {
            return Ok(());
        }
        self.check_header_comes_once(rows)?;
        let null = self.options.null_format.as_deref().unwrap_or_default().as_bytes();
        let (places, width) = self.layout.bind(name, header)?;
        let sound: Vec<_> = block.rows.iter().filter(|row| width.admits(block, row)).collect();
        for (index, (column, place)) in self.layout.columns.iter().zip(places).enumerate() {
            let (Place::Field(field), true) = (place, has_open_type(&column.typing)) else {
                continue;
            };
            for span in sound.iter().filter_map(|row| block.spans(row).get(field)) {
                let value = match self.options.trims() {
                    None => &block.bytes[span.unpadded(&block.bytes, dialect).range()],
                    Some(_) => &block.bytes[span.range()],
                };
                let is_quoted = is_quoted(block, dialect, span.range().end);
                let is_value = match value {
                    [] => is_quoted && self.layout.keeps_quoted_empty,
                    _ => value != null,
                };
                if is_value && !visit(index, value, is_quoted) {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Files that were joined end to end, and reports of several tables, repeat their header.
    fn check_header_comes_once(&self, rows: &Rows<'_>) -> Result<()> {
        let Some(header) = rows.header.filter(|it| it.cells.len() > 1 && self.leaves_header_open())
        else {
            return Ok(());
        };
        let names = || header.cells.iter().map(String::as_bytes);
        match rows
            .block
            .rows
            .iter()
            .find(|row| rows.block.values(row).map(<[u8]>::trim_ascii).eq(names()))
        {
            Some(row) => Err(Error::new("this line may be the header again, or a row")
                .at(format!("{}, line {}", rows.name, row.line))
                .help("remove it, or set `skipHeader` to true to take it for a row")),
            None => Ok(()),
        }
    }

    fn customs(&self, seen: &[Seen]) -> Customs {
        // Between quotes in a file of commas, `1,5` may be a list.
        let has_comma =
            self.dialect.delimiter != b"," && seen.iter().any(|it| it.evidence.has_decimal_comma());
        // Semicolons are the separator of countries that write `1.234,5`.
        let has_open_mark = self.dialect.delimiter == b";"
            && !seen.iter().any(|it| it.evidence.has_decimal_point());
        let mut orders: Vec<_> = seen.iter().filter_map(|it| it.evidence.date_order()).collect();
        orders.dedup();
        let given_order = self
            .options
            .day_first
            .map(|is_so| if is_so { Spelling::DayFirst } else { Spelling::MonthFirst });
        Customs {
            decimal_comma: self.options.decimal_comma.or(has_comma.then_some(true)),
            may_group_by_points: self.options.decimal_comma.is_none()
                && (has_comma || has_open_mark),
            is_mixed: false,
            date_order: given_order.or(orders.pop().filter(|_| orders.is_empty())),
        }
    }
}

/// Most files have only plain spellings, and are spared the search for others.
fn of_sample(values: &[Vec<&[u8]>], has_quotes: &[bool], may_have_commas: bool) -> Vec<Seen> {
    let see = |column: usize, spellings: &[Spelling]| {
        let mut evidence = ColumnEvidence::new(spellings);
        let is_typed = values[column].iter().all(|value| evidence.observe(value));
        (is_typed, Seen { evidence, has_quotes: has_quotes[column] })
    };
    let (mut seen, mut has_other_spelling) = (Vec::new(), may_have_commas);
    for column in 0..values.len() {
        let (is_plain, plain) = see(column, &[]);
        has_other_spelling |= !is_plain && see(column, &Spelling::ALL).0;
        seen.push(plain);
    }
    match has_other_spelling {
        true => (0..values.len()).map(|column| see(column, &Spelling::ALL).1).collect(),
        false => seen,
    }
}

/// The values may still choose the unit of a column that is declared as a timestamp.
fn has_open_type(typing: &Typing) -> bool {
    matches!(
        typing,
        Typing::Inferred(_) | Typing::Declared(DeclaredType::Date | DeclaredType::Timestamp, None)
    )
}

/// Whether a quote closes the value that ends at `end`.
fn is_quoted(block: &Block, dialect: &Dialect, end: usize) -> bool {
    dialect.quote.is_some_and(|quote| block.bytes.get(end) == Some(&quote))
}

/// Some programs quote every field, the header's too. Their quotes say nothing about types.
fn quotes_everything(Sample { top, dialect, block, .. }: &Sample) -> bool {
    let first = top.strip_prefix("\u{feff}".as_bytes()).unwrap_or(top).first();
    // A value with quotes in it has been moved away from its closing one.
    let tells_nothing = |value: &[u8]| {
        value.is_empty()
            || USUAL_NULLS.iter().any(|null| null.as_bytes() == value)
            || dialect.quote.is_some_and(|quote| value.contains(&quote))
    };
    let mut spans = block.rows.iter().flat_map(|row| block.spans(row)).map(|span| span.range());
    first == dialect.quote.as_ref()
        && spans
            .all(|span| is_quoted(block, dialect, span.end) || tells_nothing(&block.bytes[span]))
}
