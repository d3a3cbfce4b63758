//! Shows a running job: a bar on a terminal, and a line now and then in a pipe.

use std::io::{self, IsTerminal};
use std::time::Duration;

use datax_arrow_engine::{ByteSize, Observer, Plan, Report};
use indicatif::{HumanCount, HumanDuration, ProgressDrawTarget, ProgressStyle};

use super::console::{self, BAR};
use super::datax_summary;
use super::outcome::Outcome;
use super::summary::{count, rate};

const STEPS: u64 = 1000;
const REDRAW: Duration = Duration::from_millis(200);
const RECOUNT: Duration = Duration::from_secs(1);

pub struct Progress<'a> {
    has_bar: bool,
    outcome: &'a Outcome,
}

impl<'a> Progress<'a> {
    pub fn new(outcome: &'a Outcome) -> Self {
        let wanted = tracing::enabled!(tracing::Level::INFO)
            && !datax_summary::is_wanted()
            && !console::is_json();
        Self { has_bar: wanted && io::stderr().is_terminal(), outcome }
    }

    pub fn ended_without_rows(&self, report: &Report) {
        if report.error.is_some() { self.ended(report) } else { self.outcome.tell_quietly(report) }
    }
}

impl Observer for Progress<'_> {
    fn planned(&self, plan: &Plan) {
        tracing::info!(
            "{} in {}, {} at a time",
            count(plan.tasks.len() as u64, "task"),
            count(plan.groups.len() as u64, "group"),
            plan.channels()
        );
        datax_summary::print_plan(plan);
    }

    fn interval(&self) -> Option<Duration> {
        self.has_bar.then_some(REDRAW).or(self.outcome.has_metrics().then_some(RECOUNT))
    }

    fn progress(&self, report: &Report) {
        if !self.has_bar {
            let share =
                report.changes.is_none().then(|| format!("{:.0}% ", report.progress * 100.0));
            console::log_report(&(share.unwrap_or_default() + &status(report)), report);
            datax_summary::print_progress(report);
        }
    }

    fn counted(&self, report: &Report) {
        self.outcome.remember(report);
        if self.has_bar && report.elapsed_seconds >= REDRAW.as_secs_f64() {
            draw(report);
        }
    }

    fn ended(&self, report: &Report) {
        // The command asks again, and then hears of a failure.
        let _ = self.outcome.tell(report);
    }
}

fn draw(report: &Report) {
    if BAR.is_hidden() {
        let style = ProgressStyle::with_template("{bar:12} {percent:>3}% {wide_msg}");
        BAR.set_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        BAR.set_length(STEPS);
        BAR.set_draw_target(ProgressDrawTarget::stderr());
    }
    BAR.set_position((report.progress * STEPS as f64) as u64);
    BAR.set_message(status(report));
}

fn status(report: &Report) -> String {
    if let Some(changes) = &report.changes {
        let kept = changes.retained_bytes.map(|bytes| format!(", {} of log kept", ByteSize(bytes)));
        let (applied, lag) = (count(changes.count(), "change"), changes.lag_seconds);
        return format!(
            "lag {lag:.1} s, {applied} up to {}{}",
            changes.position,
            kept.unwrap_or_default()
        );
    }
    let mut parts = vec![count(report.records.written, "row"), rate(report)];
    let left = report.elapsed_seconds * (1.0 - report.progress) / report.progress;
    if let Ok(left) = Duration::try_from_secs_f64(left) {
        parts.insert(1, format!("ETA {:#}", HumanDuration(left)));
    }
    if report.records.dirty > 0 {
        parts.insert(1, format!("{} dirty", HumanCount(report.records.dirty)));
    }
    if !report.tables.is_empty() {
        let open = || report.tables.iter().filter(|table| table.tasks.finished < table.tasks.total);
        parts.push(format!(
            "{} of {} tables",
            report.tables.len() - open().count(),
            report.tables.len()
        ));
        let running = open().filter(|table| table.records.read > 0).take(3);
        parts.extend(running.map(|table| format!("{} {:.0}%", table.name, table.progress * 100.0)));
    }
    parts.join(", ")
}
