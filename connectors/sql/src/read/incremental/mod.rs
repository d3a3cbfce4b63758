//! Which rows of a table are new since the last run, by a column whose values rise.
//!
//! Rows do not become visible in the order of their values: they tie, lack a value, lie in the
//! future or commit late. So only the older rows count as *settled*. Of the others, the *window*,
//! the watermark keeps a fingerprint each, and the next run picks out those that it does not know.
//!
//! The fingerprints are taken first, and a task then sends exactly the rows that were new among
//! them. So the two need not see one snapshot.

mod cursor;
mod fingerprints;
mod pick;
mod position;
mod settle;

use datax_arrow_engine::{Error, Result};

pub(super) use self::cursor::Cursor;
use self::cursor::{Kind, NO_ROWS};
use self::fingerprints::{Fingerprints, Sameness};
pub(super) use self::pick::Pick;
pub(super) use self::position::Position;
use self::position::{Columns, Settled, Window};
use self::settle::MOST_KNOWN_ROWS;
use super::split::all_of;

/// What a run knows of a table before it looks at its rows.
pub(super) struct Facts {
    pub database: usize,
    /// The schema that a bare name means.
    pub home: String,
    /// The columns that the job reads, and among those the primary key's.
    pub columns: Vec<String>,
    pub key: Vec<String>,
    /// When the oldest transaction began that may yet commit, in seconds since 1970.
    pub open_since: Option<i64>,
    /// Whether the target takes a row again.
    pub upserts: bool,
    pub may_start_again: bool,
}

/// The rows that a run has to read.
pub(super) struct Delta {
    /// For rows that are all new. `None` is the whole table.
    pub condition: Option<String>,
    /// How many those are.
    pub rows: u64,
    /// The new rows that lie among old ones.
    pub pick: Option<Pick>,
    pub position: Position,
}

/// An earlier position, with the window that it has or that it stands for.
struct Earlier<'a> {
    position: &'a Position,
    window: Window,
}

/// The condition for the rows that are all new, their number, and the other new ones.
type NewRows = (Option<String>, u64, Option<Pick>);

impl Cursor<'_> {
    pub fn advance(&mut self, position: Option<&Position>, facts: &Facts) -> Result<Delta> {
        let may_repeat = facts.upserts || self.params.allow_repeats;
        let mut earlier = position.map(|it| self.take_up(it, facts, may_repeat)).transpose()?;
        if let Some(known) = &earlier
            && let Some(cause) = self.reason_to_start_again(known, facts, may_repeat)?
        {
            tracing::info!("{} is read whole: {cause}", self.table);
            earlier = None;
        }
        // So many rows are no mistake, and cannot be remembered one by one.
        self.has_horizon = self.count(&self.present_and_future().1)? <= MOST_KNOWN_ROWS / 2;
        let (present, future) = self.present_and_future();
        let old = earlier.as_ref().map(|it| &it.window).filter(|window| self.is_like(window));
        let top =
            self.greatest(&present, old.map(|window| &window.settled))?.map(|(value, _)| value);
        let mut window = self.settle(old, top.as_deref(), facts)?;
        let mut position = Position {
            table: self.table.to_owned(),
            database: facts.database,
            column: self.params.column.clone(),
            ..Position::default()
        };
        let is_too_large =
            self.count(&self.unsettled(&self.expression, &window.settled))? > MOST_KNOWN_ROWS;
        if is_too_large && !may_repeat {
            self.settle_by_count(&mut window.settled, &mut position, top.as_deref())?;
        }
        // Counted before the rows are read, one that comes in between shows as late in the next run.
        let passed = self.count(&self.below(&self.expression, &window.settled))?;
        position.passed = Some(passed);
        window.columns = match &earlier {
            Some(it) if !may_repeat && !it.window.known.is_empty() => it.window.columns.clone(),
            _ => self.columns(facts),
        };

        let (condition, rows, pick) = match &earlier {
            // The target takes them again, so nothing has to be remembered.
            Some(earlier) if is_too_large && may_repeat => {
                let condition = self.not_loaded(earlier);
                (Some(condition.clone()), self.count(&condition)?, None)
            }
            None if is_too_large && may_repeat => (None, passed + MOST_KNOWN_ROWS, None),
            Some(earlier) => match self.since(earlier, &mut window, facts, may_repeat)? {
                Some(found) => found,
                None => return self.advance(None, facts),
            },
            None => {
                let condition = self.unsettled(&self.expression, &window.settled);
                window.known = self.fingerprints(&window.columns, &condition)?;
                let new = window.known.new_beside(&Fingerprints::default(), Sameness::Id);
                let settled = self.settled(&self.expression, &window.settled);
                let rows = passed + position.nulls.unwrap_or(0);
                (Some(settled), rows, Pick::new(condition, &window.columns, new))
            }
        };

        // Asked after the fingerprints, so that none of those lies between the two.
        if let Some((value, shown)) = self.greatest(&present, Some(&window.settled))? {
            (position.value, position.shown) = (Some(value), shown);
        } else if let Some(Earlier { position: earlier, .. }) = &earlier {
            (position.value, position.shown) = (earlier.value.clone(), earlier.shown.clone());
        }
        window.first_ahead = self.extreme("MIN", &future)?.map(|(value, _)| value);
        if position.value.is_none() {
            position.shown = self.extreme("MAX", &future)?.unwrap_or_default().1;
        }
        window.storage = self.connection.storage_id(self.table)?;
        Ok(Delta { condition, rows, pick, position: Position { window: Some(window), ..position } })
    }

    /// Whether the job's rows include some that the job with this `position` has loaded.
    pub fn overlaps(&mut self, position: &Position) -> Result<bool> {
        let Some(window) = &position.window else { return Ok(false) };
        if position.column != self.params.column {
            return Ok(false);
        }
        let filter = window.filter.as_deref();
        let loaded = self.gap(&Earlier { position, window: window.clone() }).1;
        Ok(self.count(&both(filter.unwrap_or("1 = 1"), &loaded))? > 0)
    }

    fn take_up<'p>(
        &self,
        position: &'p Position,
        facts: &Facts,
        may_repeat: bool,
    ) -> Result<Earlier<'p>> {
        if position.column != self.params.column {
            return Err(Error::new(format!("the watermark is one of {}", position.column))
                .key("incremental.column")
                .help("`datax-arrow state reset` starts afresh"));
        }
        if let Some(window) = &position.window {
            if window.home != facts.home {
                let (then, now) = (&window.home, &facts.home);
                return Err(Error::new(format!(
                    "the watermark is one of the schema {then}, and this user's is {now}"
                ))
                .help("name the schema in the table's name, or give each job a `--job-key`"));
            }
            return Ok(Earlier { position, window: window.clone() });
        }
        let bound = match &position.value {
            Some(value) if may_repeat => Some(self.look_back(value)?),
            value => value.clone(),
        };
        let window = Window {
            filter: self.filter.map(str::to_owned),
            expression: self.old_expression.clone(),
            settled: Settled { bound, includes_bound: !may_repeat, includes_nulls: !may_repeat },
            ..Window::default()
        };
        Ok(Earlier { position, window })
    }

    /// Fails where reading everything would double rows, or hide that the source has lost some.
    fn reason_to_start_again(
        &mut self,
        earlier: &Earlier<'_>,
        facts: &Facts,
        may_repeat: bool,
    ) -> Result<Option<String>> {
        if self.kind == Kind::Number
            && self.has_lost_newest_rows(earlier)?
            && !self.has_counted_past(earlier)?
        {
            return self.gone_backwards(earlier, facts).map(Some);
        }
        let Some(cause) = self.find_late_rows(earlier)? else { return Ok(None) };
        if may_repeat {
            return Ok(Some(cause));
        }
        Err(Error::new(format!("{cause}, and cannot be told from those that were copied")).at(self.table).help(
            "upsert by a key, or empty the target and run the job again; a longer `incremental.lookback` \
             keeps this from happening again",
        ))
    }

    /// Whether the table has rows, and none at or above the watermark.
    fn has_lost_newest_rows(&mut self, Earlier { position, window }: &Earlier<'_>) -> Result<bool> {
        let Some(value) = &position.value else { return Ok(false) };
        let above = self.compare_by(&window.expression, ">=", value);
        Ok(self.count_among(None, &above)? == 0 && self.connection.has_rows(self.table)?)
    }

    /// If so, the newest rows were only deleted.
    fn has_counted_past(&mut self, earlier: &Earlier<'_>) -> Result<bool> {
        let last_id = self.connection.last_id(self.table, &self.params.column)?;
        let value = earlier.position.value.as_deref().and_then(|value| value.parse::<i128>().ok());
        Ok(last_id.zip(value).is_some_and(|(last_id, value)| last_id >= value))
    }

    fn gone_backwards(&self, earlier: &Earlier<'_>, facts: &Facts) -> Result<String> {
        let cause = format!(
            "it has gone backwards, to before the watermark {}",
            earlier.position.summary()
        );
        if facts.may_start_again {
            return Ok(cause);
        }
        Err(Error::new(cause).at(self.table).help(
            "if it was restored or its ids have started again, `--restart` reads all of it again; if \
             only its newest rows were deleted, the job goes on once it has a later row",
        ))
    }

    /// Says in words which rows have come among the settled ones.
    fn find_late_rows(
        &mut self,
        Earlier { position, window }: &Earlier<'_>,
    ) -> Result<Option<String>> {
        let Window { filter, expression, settled, .. } = window;
        let (filter, mut late) = (filter.as_deref(), 0);
        if let Some(passed) = position.passed {
            late =
                self.count_among(filter, &self.below(expression, settled))?.saturating_sub(passed);
        }
        // Rows that were deleted or changed can hide late ones from that count.
        if let Some(bound) =
            settled.bound.as_ref().filter(|_| settled.includes_bound && position.ties > 0)
        {
            let ties = self.count_among(filter, &self.compare_by(expression, "=", bound))?;
            late = late.max(ties.saturating_sub(position.ties));
        }
        if late > 0 {
            return Ok(Some(format!(
                "{late} more rows now lie at or far before {}",
                position.summary()
            )));
        }
        let Some(copied) = position.nulls.filter(|_| settled.includes_nulls) else {
            return Ok(None);
        };
        let late = self.count_among(filter, &self.is_null(expression))?.saturating_sub(copied);
        Ok((late > 0).then(|| format!("{late} more rows now have NULL in {}", position.column)))
    }

    /// The greatest value that meets `condition`, at or above the bound of what is `settled`.
    fn greatest(
        &mut self,
        condition: &str,
        settled: Option<&Settled>,
    ) -> Result<Option<(String, String)>> {
        match settled.and_then(|settled| settled.bound.as_deref()) {
            Some(bound) => self.extreme("MAX", &both(condition, &self.compare(">=", bound))),
            None => self.extreme("MAX", condition),
        }
    }

    fn columns(&self, facts: &Facts) -> Columns {
        let id = [self.expression.clone()].into_iter().chain(facts.key.iter().cloned()).collect();
        Columns { id, content: facts.columns.clone() }
    }

    /// The rows that were in the earlier window, or that the earlier filter has left out.
    fn not_loaded(&self, Earlier { window, .. }: &Earlier<'_>) -> String {
        let unsettled = self.unsettled(&window.expression, &window.settled);
        match &window.filter {
            Some(filter) if Some(filter.as_str()) != self.filter => {
                format!("{unsettled} OR CASE WHEN ({filter}\n) THEN 1 ELSE 0 END = 0")
            }
            _ => unsettled,
        }
    }

    /// Fills in the fingerprints of `window`. Gives `None` if the table has to be read whole.
    fn since(
        &mut self,
        earlier: &Earlier<'_>,
        window: &mut Window,
        facts: &Facts,
        may_repeat: bool,
    ) -> Result<Option<NewRows>> {
        let (old, not_loaded) = (&earlier.window, self.not_loaded(earlier));
        let (settled, unsettled) = (
            self.settled(&self.expression, &window.settled),
            self.unsettled(&self.expression, &window.settled),
        );
        let (gap, beside_gap) = self.gap(earlier);
        let all_new = both(&both(&gap, &not_loaded), &settled);
        let settling = both(&both(&beside_gap, &not_loaded), &settled);
        let staying = both(&unsettled, &not_loaded);

        let mut seen = self.fingerprints(&window.columns, &settling)?;
        window.known = self.fingerprints(&window.columns, &staying)?;
        seen.extend(&window.known);
        if !self.is_like(old) {
            let loaded = both(
                old.filter.as_deref().unwrap_or("1 = 1"),
                &self.settled(&old.expression, &old.settled),
            );
            window.known.extend(&self.fingerprints(&window.columns, &both(&loaded, &unsettled))?);
        }
        let new =
            seen.new_beside(&old.known, if may_repeat { Sameness::Content } else { Sameness::Id });

        // A restored backup brings back the older versions of rows.
        if self.kind != Kind::Number && !new.is_empty() && self.has_lost_newest_rows(earlier)? {
            tracing::info!(
                "{} is read whole: {}",
                self.table,
                self.gone_backwards(earlier, facts)?
            );
            return Ok(None);
        }
        if self.kind == Kind::Number && !self.params.allow_updates && seen.has_rewritten(&old.known)
        {
            let storage = self.connection.storage_id(self.table)?;
            if storage.is_none() || storage != old.storage {
                return if may_repeat || facts.may_start_again {
                    Ok(None)
                } else {
                    Err(self.rewritten())
                };
            }
        }
        let pick = Pick::new(format!("({settling}) OR ({staying})"), &window.columns, new);
        Ok(Some((Some(all_new.clone()), self.count(&all_new)?, pick)))
    }

    /// The values that no row had at the `earlier` run, and all the others.
    fn gap(&self, Earlier { position, window }: &Earlier<'_>) -> (String, String) {
        let expression = &window.expression;
        let (mut inside, mut outside) =
            (vec![format!("NOT ({})", self.is_null(expression))], vec![self.is_null(expression)]);
        for (value, within, beyond) in
            [(&position.value, ">", "<="), (&window.first_ahead, "<", ">=")]
        {
            if let Some(value) = value {
                inside.push(self.compare_by(expression, within, value));
                outside.push(self.compare_by(expression, beyond, value));
            }
        }
        (inside.join(" AND "), outside.join(" OR "))
    }

    fn rewritten(&self) -> Error {
        Error::new(format!("its newest ids in {} now all stand for other rows", self.params.column))
            .at(self.table)
            .help(
                "if its ids have started again, `--restart` reads all of it again; if those rows were \
                 only changed, set `incremental.allowUpdates` to true",
            )
    }
}

fn both(a: &str, b: &str) -> String {
    if a == NO_ROWS || b == NO_ROWS {
        return NO_ROWS.to_owned();
    }
    all_of([Some(a), Some(b)]).unwrap_or_default()
}
