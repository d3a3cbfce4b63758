//! Sends rows by `LOAD DATA LOCAL` or by `INSERT`, and finds out whether all were taken as they were.
//!
//! Under `LOCAL` and under `IGNORE` the server changes or skips a bad row, and only warns. So any
//! warning that is not known to be harmless is a refusal.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::DataType;
use datax_arrow_engine::Result;
use datax_arrow_sql::connection::{Atomicity, Refusal, Rows};
use datax_arrow_sql::write_mode::WriteMode;

use super::Table;
use crate::client::{Done, Reply};
use crate::encode::{LINE_FORMAT, Values, Wrapper, push_line, push_tuple};
use crate::error::{CANNOT_LOAD_DATA, DUPLICATE_KEY, NO_DEFAULT, ServerError, garbled};
use crate::screen::wall_clock_text;
use crate::types::Kind;
use crate::zone;

/// Small enough that the server parses one while we fill the next.
const LOAD_PACKET_BYTES: usize = 128 << 10;
const INSERT_BYTES: usize = 1 << 20;
/// Where each row has a join of its own, a statement with more would take too long to plan.
const JOINED_ROWS: usize = 200;
/// Room for what a proxy or the protocol adds to a statement.
const PACKET_MARGIN: usize = 64;
/// Deprecated syntax or character sets, and statements that are unsafe for the binary log.
const HARMLESS: [u16; 5] = [1287, 1592, 1681, 3719, 3778];

/// How values are put into the statements.
#[derive(Clone)]
pub(super) struct Format {
    wrappers: Vec<Option<Wrapper>>,
    /// The microseconds that the session is ahead of UTC, if there are instants.
    offset: i64,
}

/// A statement that has rows, and has not been ended.
#[derive(Default)]
struct Pending {
    bytes: Vec<u8>,
    rows: usize,
}

/// The text of an `INSERT` around its rows.
struct Frame {
    head: String,
    separator: &'static str,
    /// What stands between a row's values and its key, if it takes columns from the old row.
    join: Option<String>,
    tail: String,
}

impl Table<'_> {
    pub(super) fn send(&mut self, rows: &mut Rows<'_>) -> Result<Option<Refusal>> {
        let Some(first) = rows.next().transpose()? else { return Ok(None) };
        let format = match self.format.clone() {
            Some(format) => format,
            None => self.choose_format(&first)?,
        };
        self.format = Some(format.clone());
        let kinds: Vec<Kind> = self.slots.iter().map(|slot| slot.kind.clone()).collect();
        let batches = &mut std::iter::once(Ok(first)).chain(rows).map(|records| {
            let spelt = |(array, kind): (&ArrayRef, &Kind)| match array.data_type() {
                DataType::Timestamp(..) => wall_clock_text(array, format.offset, kind),
                _ => Ok(array.clone()),
            };
            records?.columns().iter().zip(&kinds).map(spelt).collect()
        });
        if self.session.may_load_data && self.has_bulk_form {
            let statement = self.load_statement(&format);
            match self.begin_load(&statement)? {
                Ok(()) => return self.load_data(&statement, batches),
                Err(server_error) if CANNOT_LOAD_DATA.contains(&server_error.code) => {
                    self.session.may_load_data = false;
                }
                Err(server_error) => return Err(server_error.into()),
            }
        }
        self.insert(&format, batches)
    }

    /// For instants the session's zone is pinned, so that no hour is ambiguous and `NOW()` holds.
    fn choose_format(&mut self, records: &RecordBatch) -> Result<Format> {
        let is_instant = |array: &ArrayRef| matches!(array.data_type(), DataType::Timestamp(..));
        let mut offset = 0;
        if records.columns().iter().any(is_instant) {
            offset = zone::steady_offset(self.session)?;
        }
        let wrappers = self.slots.iter().zip(records.columns()).map(|(slot, array)| {
            match (&slot.kind, &self.session.pinned) {
                // As text, these would be taken for their bytes, and 0 for the year 2000.
                (Kind::Bits(_) | Kind::BitsInDigits(_) | Kind::Year, _) => {
                    Some(("CAST(".to_owned(), " AS UNSIGNED)".to_owned()))
                }
                (Kind::Timestamp, Some(pinned)) if !is_instant(array) => {
                    Some(("CONVERT_TZ(".to_owned(), format!(", {}, @@time_zone)", pinned.original)))
                }
                _ => None,
            }
        });
        Ok(Format { wrappers: wrappers.collect(), offset })
    }

    fn load_statement(&self, format: &Format) -> String {
        let (mut fields, mut assignments) = (self.quoted_names(), Vec::new());
        for (index, (field, wrapper)) in fields.iter_mut().zip(&format.wrappers).enumerate() {
            let (before, after) = match wrapper {
                Some((before, after)) => (before.as_str(), after.as_str()),
                None if self.slots[index].kind.data_type() == DataType::Binary => ("UNHEX(", ")"),
                None => continue,
            };
            let variable = format!("@datax_arrow_{index}");
            assignments.push(format!("{field} = {before}{variable}{after}"));
            *field = variable;
        }
        // With any assignment, MariaDB would take an id of 0 for a request to count.
        if !assignments.is_empty()
            && let Some(index) = self.slots.iter().position(|slot| slot.is_counted)
            && !fields[index].starts_with('@')
        {
            let field = std::mem::replace(&mut fields[index], "@datax_arrow_id".to_owned());
            assignments.push(format!("{field} = @datax_arrow_id"));
        }
        let duplicates = if self.upsert.mode == WriteMode::Replace { "REPLACE" } else { "IGNORE" };
        let set = if assignments.is_empty() { "" } else { " SET " };
        format!(
            "LOAD DATA LOCAL INFILE 'rows' {duplicates} INTO TABLE {} {LINE_FORMAT} ({}){set}{}",
            self.name,
            fields.join(", "),
            assignments.join(", "),
        )
    }

    fn begin_load(&mut self, statement: &str) -> Result<Result<(), ServerError>> {
        match self.session.client.ask(statement.as_bytes())? {
            Ok(Reply::WantsFile) => Ok(Ok(())),
            Ok(_) => Err(garbled()),
            Err(server_error) => Ok(Err(server_error)),
        }
    }

    /// An error leaves the statement open, so that the server drops it with the connection.
    fn load_data(&mut self, statement: &str, batches: &mut Batches<'_>) -> Result<Option<Refusal>> {
        let (mut pending, most_rows) = (Pending::default(), self.most_rows());
        for arrays in batches {
            let arrays = arrays?;
            let columns: Vec<Values<'_>> = arrays.iter().map(Values::new).collect();
            for row in 0..arrays[0].len() {
                if pending.rows == most_rows {
                    if let Some(refusal) = self.end_load(&mut pending)? {
                        return Ok(Some(refusal));
                    }
                    self.begin_load(statement)??;
                }
                push_line(&mut pending.bytes, &columns, row);
                pending.rows += 1;
                if pending.bytes.len() >= LOAD_PACKET_BYTES {
                    self.send_lines(&mut pending.bytes)?;
                }
            }
        }
        self.end_load(&mut pending)
    }

    fn send_lines(&mut self, bytes: &mut Vec<u8>) -> Result<()> {
        let most = (self.limits.packet_bytes / 2).clamp(1, 2 * LOAD_PACKET_BYTES);
        bytes.chunks(most).try_for_each(|chunk| self.session.client.wire.send(chunk))?;
        bytes.clear();
        Ok(())
    }

    fn end_load(&mut self, pending: &mut Pending) -> Result<Option<Refusal>> {
        self.send_lines(&mut pending.bytes)?;
        let (client, rows) = (&mut self.session.client, std::mem::take(&mut pending.rows));
        client.wire.send(&[])?;
        let reply = client.reply()?;
        let outcome = client.finish(reply)?;
        // MariaDB can be set to skip duplicates without a warning.
        let has_skipped = outcome.as_ref().is_ok_and(|done| done.affected_rows < rows as u64);
        let skipped = (has_skipped && self.upsert.mode == WriteMode::Insert)
            .then(|| Refusal { reason: "the server skipped the row".to_owned(), column: None });
        Ok(self.judge(outcome)?.or(skipped))
    }

    fn insert(&mut self, format: &Format, batches: &mut Batches<'_>) -> Result<Option<Refusal>> {
        let Frame { head, separator, join, tail } = self.frame();
        let key = self.upsert.key.clone();
        let key_wrappers: Vec<_> = key.iter().map(|at| format.wrappers[*at].clone()).collect();
        let room = self.limits.packet_bytes.saturating_sub(head.len() + tail.len() + PACKET_MARGIN);
        let (mut pending, mut tuple, most_rows) =
            (Pending::default(), Vec::new(), self.most_rows());
        for arrays in batches {
            let arrays = arrays?;
            let columns: Vec<Values<'_>> = arrays.iter().map(Values::new).collect();
            let key_columns: Vec<_> = key.iter().map(|at| Values::new(&arrays[*at])).collect();
            for row in 0..arrays[0].len() {
                tuple.clear();
                push_tuple(&mut tuple, &columns, &format.wrappers, row, self.limits.quoting);
                if let Some(join) = &join {
                    // The values of a `SELECT` stand in no parentheses.
                    tuple[0] = b' ';
                    tuple.pop();
                    tuple.extend_from_slice(join.as_bytes());
                    push_tuple(&mut tuple, &key_columns, &key_wrappers, row, self.limits.quoting);
                }
                if tuple.len() > room {
                    let (size, limit) = (tuple.len(), self.limits.packet_bytes);
                    let reason = format!(
                        "the row takes {size} bytes, and the server's `max_allowed_packet` is {limit}"
                    );
                    return Ok(Some(Refusal { reason, column: None }));
                }
                let is_full =
                    pending.bytes.len() + separator.len() + tuple.len() > room.min(INSERT_BYTES);
                if (is_full || pending.rows == most_rows)
                    && let Some(refusal) = self.end_insert(&mut pending, &tail)?
                {
                    return Ok(Some(refusal));
                }
                pending.bytes.extend_from_slice(if pending.rows == 0 {
                    head.as_bytes()
                } else {
                    separator.as_bytes()
                });
                pending.bytes.extend_from_slice(&tuple);
                pending.rows += 1;
            }
        }
        self.end_insert(&mut pending, &tail)
    }

    fn frame(&self) -> Frame {
        let (head, tail) = self.insert_statement();
        if self.upsert.borrowed.is_empty() {
            return Frame { head: head + " VALUES ", separator: ",", join: None, tail };
        }
        // A first `SELECT` without rows names the columns, which must differ from the table's.
        let width = self.columns.len() + self.upsert.borrowed.len();
        let names: Vec<String> = (0..width).map(|at| format!("NULL AS datax_arrow_{at}")).collect();
        let (names, separator) = (names.join(", "), " UNION ALL SELECT");
        Frame {
            head: format!("{head} SELECT * FROM (SELECT {names} FROM DUAL WHERE 0{separator}"),
            separator,
            join: Some(self.upsert.join("(SELECT 1) AS one", &self.name, &self.quoted_names())),
            tail: format!(") AS staged{tail}"),
        }
    }

    fn end_insert(&mut self, pending: &mut Pending, tail: &str) -> Result<Option<Refusal>> {
        if std::mem::take(&mut pending.rows) == 0 {
            return Ok(None);
        }
        pending.bytes.extend_from_slice(tail.as_bytes());
        let outcome = self.session.client.try_run(&pending.bytes)?;
        pending.bytes.clear();
        self.judge(outcome)
    }

    /// Every duplicate that is passed over leaves a warning, and all must fit into the list.
    fn most_rows(&self) -> usize {
        match self.upsert.mode {
            WriteMode::Ignore => (self.limits.listed_warnings / 2).max(1),
            _ if !self.upsert.borrowed.is_empty() => JOINED_ROWS,
            _ => usize::MAX,
        }
    }

    fn judge(&mut self, outcome: Result<Done, ServerError>) -> Result<Option<Refusal>> {
        let ignores = |code| self.upsert.mode == WriteMode::Ignore && DUPLICATE_KEY.contains(&code);
        let count = match outcome {
            Ok(Done { warnings: 0, .. }) => return Ok(None),
            Ok(done) => usize::from(done.warnings),
            // Such a table gets its rows one at a time.
            Err(server_error)
                if ignores(server_error.code) && self.atomicity == Atomicity::None =>
            {
                return Ok(None);
            }
            Err(server_error) if self.upsert.has_stopped(&server_error) => {
                return Ok(Some(
                    self.refusal("a row with another key has the same value in a unique index"),
                ));
            }
            Err(server_error) if server_error.is_about_a_row() => {
                return Ok(Some(self.refusal(&server_error.message)));
            }
            Err(server_error) => return Err(server_error.into()),
        };
        let warnings = self.session.client.list("SHOW WARNINGS")?;
        for row in
            (0..warnings.rows.len()).filter(|row| warnings.get(*row, "Level") != Some("Note"))
        {
            let code = warnings.get(row, "Code").and_then(|code| code.parse().ok()).unwrap_or(0);
            let message = warnings.get(row, "Message").unwrap_or_default();
            match code {
                NO_DEFAULT if self.limits.is_strict => {
                    return Err(ServerError {
                        code,
                        state: String::new(),
                        message: message.to_owned(),
                    }
                    .into());
                }
                _ if code == NO_DEFAULT || HARMLESS.contains(&code) || ignores(code) => {}
                _ => return Ok(Some(self.refusal(message))),
            }
        }
        Ok((warnings.rows.len() < count)
            .then(|| self.refusal("the server gave warnings, and did not list them all")))
    }

    fn refusal(&self, message: &str) -> Refusal {
        // The number is that of the row in our statement.
        let reason = message.strip_suffix(" at row 1").unwrap_or(message).to_owned();
        let lower = reason.to_lowercase();
        let column = self.columns.iter().position(|column| {
            let name = column.name.to_lowercase();
            lower.contains(&format!("column '{name}'")) || lower.ends_with(&format!(".`{name}`"))
        });
        Refusal { reason, column }
    }
}

/// Batches whose columns are all text or bytes.
type Batches<'a> = dyn Iterator<Item = Result<Vec<ArrayRef>>> + 'a;
