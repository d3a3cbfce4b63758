//! Decides which rows count as settled: those that no open transaction can come in among.

use chrono::Utc;
use datax_arrow_engine::Result;

use super::cursor::Cursor;
use super::position::{Position, Settled, Window};
use super::{Facts, both};

/// The newest rows that stay in the window, whatever the server says.
const LEAST_OPEN_ROWS: u64 = 1000;
/// An old transaction or a long `lookback` keeps no more rows than these in it.
const MOST_OPEN_ROWS: u64 = 100_000;
/// Ties and nulls may make it so large. Its fingerprints then fit into a statement of 16 MB.
pub(super) const MOST_KNOWN_ROWS: u64 = 500_000;
/// For clocks that differ, and for a value that was taken before its transaction began.
const MARGIN_SECONDS: i64 = 60;
const MOST_CHECKPOINTS: usize = 100;

impl Cursor<'_> {
    /// Whether all rows outside `window` that the job asks for today are loaded.
    pub(super) fn is_like(&self, window: &Window) -> bool {
        window.filter.as_deref() == self.filter
            && window.expression == self.expression
            && !window.settled.includes_bound
            && !window.settled.includes_nulls
    }

    /// The next window, as yet without fingerprints, after an `earlier` one that [`Self::is_like`] it.
    /// `top` is the greatest value of now.
    pub(super) fn settle(
        &mut self,
        earlier: Option<&Window>,
        top: Option<&str>,
        facts: &Facts,
    ) -> Result<Window> {
        let mut window = Window {
            filter: self.filter.map(str::to_owned),
            expression: self.expression.clone(),
            home: facts.home.clone(),
            settled: earlier.map(|window| window.settled.clone()).unwrap_or_default(),
            checkpoints: earlier.map(|window| window.checkpoints.clone()).unwrap_or_default(),
            ..Window::default()
        };
        let Some(top) = top else { return Ok(window) };
        let now = Utc::now().timestamp();
        let candidates =
            both(&self.present_and_future().0, &self.unsettled(&self.expression, &window.settled));

        // A transaction's rows come after the greatest value at its start.
        let age = facts.open_since.map_or(0, |since| (now - since).max(0));
        let before_all = window.checkpoints.iter().rposition(|(at, _)| *at < now - age);
        let floor = match (self.seconds_before(top, age + MARGIN_SECONDS), facts.open_since) {
            (Some(time), _) => Some(time),
            (None, None) => Some(top.to_owned()),
            (None, Some(_)) => before_all.map(|index| window.checkpoints[index].1.clone()),
        };
        let open_rows = match floor {
            Some(floor) => {
                self.count(&both(&candidates, &self.compare(">=", &self.look_back(&floor)?)))?
            }
            None => MOST_OPEN_ROWS,
        };
        let open_rows = open_rows.clamp(LEAST_OPEN_ROWS, MOST_OPEN_ROWS);
        if let Some(bound) = self.value_after(open_rows, &candidates)? {
            window.settled.bound = Some(bound);
        }

        window.checkpoints.drain(..before_all.unwrap_or(0));
        window.checkpoints.truncate(MOST_CHECKPOINTS);
        window.checkpoints.push((now, top.to_owned()));
        Ok(window)
    }

    /// Settles the ties at `top`, or the nulls, where they are too many to remember. If more of them
    /// come, the next run can then only stop.
    pub(super) fn settle_by_count(
        &mut self,
        settled: &mut Settled,
        position: &mut Position,
        top: Option<&str>,
    ) -> Result<()> {
        let nulls = self.count(&self.is_null(&self.expression))?;
        if nulls > MOST_KNOWN_ROWS / 2 {
            (settled.includes_nulls, position.nulls) = (true, Some(nulls));
        }
        let Some(top) = top else { return Ok(()) };
        if self.count(&self.unsettled(&self.expression, settled))? <= MOST_KNOWN_ROWS {
            return Ok(());
        }
        // The ties may be those of an older value.
        settled.bound = Some(top.to_owned());
        if self.count(&self.unsettled(&self.expression, settled))? > MOST_KNOWN_ROWS {
            (settled.includes_bound, position.ties) = (true, self.count(&self.compare("=", top))?);
        }
        Ok(())
    }
}
