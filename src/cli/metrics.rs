//! `--metrics`: the report so far in Prometheus's text format, served or kept in a file.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::UNIX_EPOCH;
use std::{fs, thread};

use datax_arrow_engine::{Error, Records, Report, Result, Status, copy_permissions};
use prometheus::{GaugeVec, Opts, Registry, TextEncoder};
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
    labels: HashMap<String, String>,
    text: Arc<Mutex<String>>,
    file: Option<PathBuf>,
}

impl Metrics {
    /// `place` is a port, `HOST:PORT`, or else a file.
    pub fn start(place: &str, Labels { job, group }: Labels) -> Result<Self> {
        let mut labels = HashMap::from([("datax_job".to_owned(), job)]);
        if let Some(group) = group {
            labels.insert("group".to_owned(), group.to_string());
        }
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
            tracing::warn!("{}", error.message());
        }
    }

    fn store(&self, report: &Report) -> Result<()> {
        let mut text = self.text.lock().unwrap_or_else(PoisonError::into_inner);
        *text = self.render(report).map_err(Error::new)?;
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
        tracing::info!("metrics are at http://{}/metrics", server.server_addr());
        let text = self.text.clone();
        let answer = move || {
            for request in server.incoming_requests() {
                let mut response = Response::from_data(
                    text.lock().unwrap_or_else(PoisonError::into_inner).clone(),
                );
                if let Ok(kind) =
                    Header::from_bytes("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
                {
                    response.add_header(kind);
                }
                // A scraper that hangs up will ask again.
                let _ = request.respond(response);
            }
        };
        Ok(thread::Builder::new().name("metrics".into()).spawn(answer).map(drop)?)
    }

    /// All are gauges, since the counts of a task fall back when it is retried.
    fn render(&self, report: &Report) -> prometheus::Result<String> {
        let registry = Registry::new();
        let gauge = |name: &str, help: &str, labels: &[&str]| {
            let options =
                Opts::new(name, help).namespace("datax_arrow").const_labels(self.labels.clone());
            let gauge = GaugeVec::new(options, labels)?;
            registry.register(Box::new(gauge.clone())).map(|()| gauge)
        };

        let statuses = gauge("status", "1 for the status that the job has.", &["status"])?;
        for (name, status) in [
            ("running", Status::Running),
            ("succeeded", Status::Succeeded),
            ("failed", Status::Failed),
            ("cancelled", Status::Cancelled),
        ] {
            statuses.with_label_values(&[name]).set(f64::from(report.status == status));
        }
        let records = gauge("records", "Rows, by what became of them.", &["kind"])?;
        for (kind, count) in by_kind(report.records) {
            records.with_label_values(&[kind]).set(count as f64);
        }
        let tables = gauge("table_records", "Rows of each of many tables.", &["table", "kind"])?;
        for table in &report.tables {
            for (kind, count) in by_kind(table.records) {
                tables.with_label_values(&[table.name.as_str(), kind]).set(count as f64);
            }
        }
        let tasks = gauge("tasks", "Tasks.", &["kind"])?;
        for (kind, count) in [
            ("total", report.tasks.total),
            ("finished", report.tasks.finished),
            ("retried", report.tasks.retried),
            ("reused", report.tasks.reused),
        ] {
            tasks.with_label_values(&[kind]).set(count as f64);
        }
        let waits = gauge("wait_seconds", "How long tasks have waited for one side.", &["side"])?;
        for (side, counter) in [("reader", "waitReaderTime"), ("writer", "waitWriterTime")] {
            waits.with_label_values(&[side]).set(report.counter(counter) as f64 / 1e9);
        }
        if let Some(changes) = &report.changes {
            let applied =
                gauge("changes", "Changes of the source's log that are committed.", &["kind"])?;
            for (kind, count) in [
                ("insert", changes.inserts),
                ("update", changes.updates),
                ("delete", changes.deletes),
                ("truncate", changes.truncates),
            ] {
                applied.with_label_values(&[kind]).set(count as f64);
            }
            let lag = gauge("lag_seconds", "How far the target is behind the source.", &[])?;
            lag.with_label_values::<&str>(&[]).set(changes.lag_seconds);
            if let Some(bytes) = changes.retained_bytes {
                let kept = gauge(
                    "retained_log_bytes",
                    "The log that the source keeps for this job.",
                    &[],
                )?;
                kept.with_label_values::<&str>(&[]).set(bytes as f64);
            }
        }
        let started_at = report.started_at.duration_since(UNIX_EPOCH).unwrap_or_default();
        for (name, help, value) in [
            (
                "bytes",
                "The size in memory of the rows that reached the writer.",
                report.bytes as f64,
            ),
            ("progress_ratio", "The share of the source that has been read.", report.progress),
            ("start_time_seconds", "When the job started, since 1970.", started_at.as_secs_f64()),
            ("elapsed_seconds", "How long it has run.", report.elapsed_seconds),
        ] {
            gauge(name, help, &[])?.with_label_values::<&str>(&[]).set(value);
        }
        TextEncoder::new().encode_to_string(&registry.gather())
    }
}

fn by_kind(records: Records) -> [(&'static str, u64); 5] {
    [
        ("read", records.read),
        ("written", records.written),
        ("dirty", records.dirty),
        ("filtered", records.filtered),
        ("committed", records.committed),
    ]
}
