//! Settles how a file is read that has to say so itself: its dialect, its title and its header.

use datax_arrow_engine::{Error, JobContext, Result, Scan};
use serde_json::{Map, Value, json};

use super::TextReader;
use super::header::Heading;
use super::sample::Sample;
use super::sniff::{self, Top};
use super::tokens::Dialect;
use crate::table_top::{FirstRow, first_row, has_second_header, title_rows};

/// What the top of one text says.
#[derive(Clone)]
pub(super) struct Look {
    pub dialect: Dialect,
    /// The lines of its title, with the empty ones below that.
    pub title_lines: u64,
    /// Whether its title is filled up with separators, as a spreadsheet saves it.
    pub has_padded_title: bool,
    pub first_row: FirstRow,
    /// Whether its rows start with a number that the header has no cell for, as R writes them.
    pub has_row_names: bool,
}

impl TextReader {
    /// `top` starts below the `skipped` lines of the text `name`, whose `dialect` may be announced.
    pub(super) fn look_at(
        &self,
        top: Top<'_>,
        dialect: &Dialect,
        (name, skipped): (&str, u64),
    ) -> Result<Look> {
        let mut trial = match sniff::dialect(top, dialect, &self.options) {
            _ if dialect.delimiter != self.dialect.delimiter => {
                sniff::Trial::new(top, dialect.clone())?
            }
            // The first file has decided.
            Err(_) if self.is_settled => sniff::Trial::new(top, dialect.clone())?,
            trial => trial.map_err(|error| error.at(name))?,
        };
        if self.options.leaves_quoting_open() && trial.may_have_ditto_marks(top)? {
            return Err(Error::new("a field that is only `\"` may be a ditto mark, or open a quote over several lines").at(name).help(
                "set `csvReaderConfig.useTextQualifier` to false if quotes are data, or to true if they are not",
            ));
        }
        let has_row_names = trial.has_row_names(top);
        if has_row_names {
            trial.rows[0].cells.insert(0, String::new());
        }
        let (rows, is_open) = (&trial.rows, self.options.skip_rows.is_none());
        let line = |row: usize| skipped + rows[row].number;
        let start = match title_rows(rows) {
            _ if !is_open || self.options.skip_header == Some(false) => 0,
            Ok(start) => start,
            Err(start) => {
                let cause = format!(
                    "the lines above line {} may be a title, or a part of the table",
                    line(start)
                );
                return Err(Error::new(cause).at(name).help(format!(
                    "set `skipRows` to {} to drop them, or to 0 to keep them; if the file has one column, set `fieldDelimiter` to a character that it lacks",
                    line(start) - 1
                )));
            }
        };
        if is_open && self.options.skip_header.is_none() && has_second_header(&rows[start..]) {
            let cause =
                format!("line {} may be a second line of the header, or a row", line(start + 1));
            return Err(Error::new(cause).at(name).help(format!(
                "set `skipRows` to {} to take it for the header, or `skipHeader` to true to take it for a row",
                line(start + 1) - 1
            )));
        }
        Ok(Look {
            title_lines: if start == 0 { 0 } else { rows[start].number - 1 },
            has_padded_title: start > 0 && rows[0].cells.len() > 1,
            first_row: first_row(&rows[start..]),
            has_row_names,
            dialect: trial.dialect,
        })
    }

    /// Takes the first file's dialect for the usual one, and decides whether files have a header.
    pub(super) fn settle_by(&mut self, first: &Sample) -> Result<()> {
        self.is_settled = true;
        let Some(look) = &first.look else { return Ok(()) };
        self.dialect.delimiter.clone_from(&look.dialect.delimiter);
        match look.first_row {
            _ if !self.leaves_header_open() => {}
            FirstRow::Header | FirstRow::LikelyHeader => {}
            FirstRow::Row => self.heading = Heading::None,
            FirstRow::Either => {
                let line = first.header.as_ref().map_or(1, |header| header.line);
                return Err(Error::new("this line may be a header, or the first row")
                    .at(format!("{}, line {line}", first.name))
                    .help(
                        "set `skipHeader` to true if it is a header, or to false if it is a row",
                    ));
            }
        }
        Ok(())
    }

    pub(super) fn leaves_header_open(&self) -> bool {
        self.options.skip_header.is_none() && self.options.column.is_empty()
    }

    /// Says what has been chosen where it is not the usual, and notes the parameters that say the same.
    pub(super) fn tell_choices(
        &self,
        samples: &[Sample],
        has_decimal_comma: bool,
        job: &JobContext,
    ) {
        let looks: Vec<&Look> = samples.iter().filter_map(|sample| sample.look.as_ref()).collect();
        let Some(first) = looks.first() else { return };
        let mut parameters = self.parameters_for(first);
        for look in &looks[1..] {
            let others = self.parameters_for(look);
            parameters.retain(|key, value| others.get(key) == Some(value));
        }
        let Dialect { delimiter, quote, backslash, .. } = &first.dialect;
        let mut words = vec![format!("{:?} between fields", String::from_utf8_lossy(delimiter))];
        words.push(
            quote.map_or("no quotes".to_owned(), |quote| {
                format!("{} as the quote", char::from(quote))
            }),
        );
        words.extend(backslash.then(|| "backslash escapes".to_owned()));
        if has_decimal_comma {
            words.push("decimal commas".to_owned());
            parameters.insert("decimalComma".to_owned(), true.into());
        }
        words.push(match &samples[0].header {
            Some(header) if first.title_lines > 0 => {
                format!("a title above the header on line {}", header.line)
            }
            Some(_) => "a header".to_owned(),
            None if first.title_lines > 0 => "a title and no header".to_owned(),
            None => "no header".to_owned(),
        });
        // A run that starts again has said so before.
        if job.guesses().scan() == Scan::Sample {
            tracing::info!("{} is read with {}", samples[0].name, words.join(", "));
        }
        job.guesses().note_parameters(parameters);
    }

    fn parameters_for(&self, look: &Look) -> Map<String, Value> {
        let Dialect { delimiter, quote, backslash, .. } = &look.dialect;
        let quoting = match quote {
            _ if !self.options.leaves_quoting_open() => None,
            None => Some(json!({"useTextQualifier": false})),
            Some(b'\'') => Some(json!({"textQualifier": "'"})),
            Some(_) => backslash.then(|| json!({"escapeMode": 2})),
        };
        let delimiter =
            self.options.leaves_delimiter_open().then(|| String::from_utf8_lossy(delimiter).into());
        let parameters = [
            ("fieldDelimiter", delimiter),
            ("csvReaderConfig", quoting),
            ("skipRows", (look.title_lines > 0).then(|| look.title_lines.into())),
            ("skipHeader", Some((self.heading != Heading::None).into())),
        ];
        parameters.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
    }
}
