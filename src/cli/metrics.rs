//! `--metrics`: the report so far in Prometheus's text format, served or kept in a file.

use std::fmt::Write;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::UNIX_EPOCH;
use std::{fs, thread};

use datax_arrow_engine::{Error, Records, Report, Result, Status, copy_permissions};
use tiny_http::{Header, Response, Server};

/// What tells this process's series from those of others.
pub struct Labels {
    pub job: String,
    pub group: Option<usize>,
}

impl Labels {
    pub fn of_job(job: String) -> Self {
        Self { job, group: None }
    }
}

/// Where to serve the metrics, unless `place` names a file.
pub fn address(place: &str) -> Option<String> {
    let (host, port) = place.rsplit_once(':').unwrap_or(("127.0.0.1", place));
    let is_address = !place.contains('/') && port.bytes().all(|byte| byte.is_ascii_digit());
    is_address.then(|| format!("{}:{port}", if host.is_empty() { "0.0.0.0" } else { host }))
}

pub struct Metrics {
    labels: String,
    text: Arc<Mutex<String>>,
    file: Option<PathBuf>,
}

impl Metrics {
    /// `place` is a port, `HOST:PORT`, or else a file.
    pub fn start(place: &str, Labels { job, group }: Labels) -> Result<Self> {
        let group = group.map(|group| format!(",group=\"{group}\"")).unwrap_or_default();
        let labels = format!("datax_job={}{group}", quoted(&job));
        let address = address(place);
        let metrics =
            Self { labels, text: Arc::default(), file: address.is_none().then(|| place.into()) };
        let mut report = Report::invalid(Error::new(""));
        report.status = Status::Running;
        metrics.store(&report)?;
        if let Some(address) = address {
            metrics.serve(&address)?;
        }
        Ok(metrics)
    }

    /// A job must not fail for want of a place to count in.
    pub fn update(&self, report: &Report) {
        if let (Err(error), false) = (self.store(report), report.status == Status::Running) {
            log::warn!("{}", error.message());
        }
    }

    fn store(&self, report: &Report) -> Result<()> {
        let mut text = self.text.lock().unwrap_or_else(PoisonError::into_inner);
        *text = self.render(report);
        let Some(file) = &self.file else { return Ok(()) };
        // A collector must never see half of it.
        let new = file.with_added_extension(format!("{}.new", std::process::id()));
        let replace = || {
            fs::write(&new, &*text)?;
            copy_permissions(file, &new)?;
            fs::rename(&new, file)
        };
        replace().map_err(|error| {
            Error::new(format!("cannot write the metrics {}: {error}", file.display()))
                .help("give `--metrics` a file in a folder that exists, or HOST:PORT")
        })
    }

    fn serve(&self, address: &str) -> Result<()> {
        let server = Server::http(address).map_err(|error| {
            Error::new(format!("cannot serve metrics at {address}: {error}"))
                .help("give `--metrics` a port that is free, or a file")
        })?;
        log::info!("metrics are at http://{}/metrics", server.server_addr());
        let text = self.text.clone();
        let answer = move || {
            for request in server.incoming_requests() {
                let mut response = Response::from_data(
                    text.lock().unwrap_or_else(PoisonError::into_inner).clone(),
                );
                let kind =
                    Header::from_bytes("Content-Type", "text/plain; version=0.0.4; charset=utf-8");
                kind.into_iter().for_each(|kind| response.add_header(kind));
                // A scraper that hangs up will ask again.
                let _ = request.respond(response);
            }
        };
        Ok(thread::Builder::new().name("metrics".into()).spawn(answer).map(drop)?)
    }

    /// All are gauges, since the counts of a task fall back when it is retried.
    fn render(&self, report: &Report) -> String {
        let mut text = String::new();
        let mut gauge = |name: &str, help: &str, series: Vec<(String, f64)>| {
            let _ =
                writeln!(text, "# HELP datax_arrow_{name} {help}\n# TYPE datax_arrow_{name} gauge");
            for (more, value) in series {
                let _ = writeln!(text, "datax_arrow_{name}{{{}{more}}} {value}", self.labels);
            }
        };
        let one = |value: f64| vec![(String::new(), value)];
        let by = |label: &str, values: &[(&str, f64)]| {
            Vec::from_iter(
                values.iter().map(|(name, value)| (format!(",{label}=\"{name}\""), *value)),
            )
        };
        let by_kind = |Records { read, written, dirty, filtered, committed, .. }: Records| {
            let counts = [
                ("read", read),
                ("written", written),
                ("dirty", dirty),
                ("filtered", filtered),
                ("committed", committed),
            ];
            by("kind", &counts.map(|(kind, count)| (kind, count as f64)))
        };
        let statuses = [
            ("running", Status::Running),
            ("succeeded", Status::Succeeded),
            ("failed", Status::Failed),
            ("cancelled", Status::Cancelled),
        ];
        let statuses = statuses.map(|(name, status)| (name, f64::from(report.status == status)));
        let tasks = report.tasks;
        let tasks = [
            ("total", tasks.total),
            ("finished", tasks.finished),
            ("retried", tasks.retried),
            ("reused", tasks.reused),
        ];
        let waits = [("reader", "waitReaderTime"), ("writer", "waitWriterTime")];
        let started_at = report.started_at.duration_since(UNIX_EPOCH).unwrap_or_default();
        let tables = report.tables.iter().flat_map(|table| {
            let series = by_kind(table.records).into_iter();
            series.map(|(kind, count)| (format!(",table={}{kind}", quoted(&table.name)), count))
        });

        gauge("status", "1 for the status that the job has.", by("status", &statuses));
        gauge("records", "Rows, by what became of them.", by_kind(report.records));
        gauge(
            "bytes",
            "The size in memory of the rows that reached the writer.",
            one(report.bytes as f64),
        );
        gauge("tasks", "Tasks.", by("kind", &tasks.map(|(kind, count)| (kind, count as f64))));
        gauge(
            "progress_ratio",
            "The share of the source that has been read.",
            one(report.progress),
        );
        gauge(
            "start_time_seconds",
            "When the job started, since 1970.",
            one(started_at.as_secs_f64()),
        );
        gauge("elapsed_seconds", "How long it has run.", one(report.elapsed_seconds));
        gauge(
            "wait_seconds",
            "How long tasks have waited for one side.",
            by("side", &waits.map(|(side, counter)| (side, report.counter(counter) as f64 / 1e9))),
        );
        gauge("table_records", "Rows of each of many tables.", tables.collect());
        text
    }
}

fn quoted(value: &str) -> String {
    format!("\"{}\"", value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}
