//! The lines of DataX's log that schedulers parse, printed with `DATAX_ARROW_SUMMARY=datax`.
//!
//! Their wording, spacing and misspelling are an interface, and must stay as they are.

use std::time::{Duration, SystemTime};

use chrono::{DateTime, Local};
use datax_arrow_engine::{Plan, Report};

use super::console;

pub fn is_wanted() -> bool {
    std::env::var("DATAX_ARROW_SUMMARY").is_ok_and(|style| style.eq_ignore_ascii_case("datax"))
}

pub fn print_plan(plan: &Plan) {
    print("JobContainer", &format!("DataX Reader.Job splits to [{}] tasks.", plan.tasks.len()));
    print("JobContainer", &format!("Scheduler starts [{}] taskGroups.", plan.groups.len()));
}

pub fn print_progress(report: &Report) {
    let counter = |name| report.counter(name);
    let seconds = |name| format!("{:.3}s", Duration::from_nanos(counter(name)).as_secs_f64());
    let mut parts = vec![
        format!(
            "Total {} records, {} bytes",
            counter("totalReadRecords"),
            counter("totalReadBytes")
        ),
        format!("Speed {}/s, {} records/s", size(counter("byteSpeed")), counter("recordSpeed")),
        format!(
            "Error {} records, {} bytes",
            counter("totalErrorRecords"),
            counter("totalErrorBytes")
        ),
        format!(" All Task WaitWriterTime {}", seconds("waitWriterTime")),
        format!(" All Task WaitReaderTime {}", seconds("waitReaderTime")),
    ];
    if let Some([passed, failed, filtered]) = transformer_counts(report) {
        parts.extend([
            format!("Transfermor Success {passed} records"),
            format!("Transformer Error {failed} records"),
            format!("Transformer Filter {filtered} records"),
            format!("Transformer usedTime {}", seconds("totalTransformerUsedTime")),
        ]);
    }
    parts.push(format!("Percentage {:.2}%", report.progress * 100.0));
    print("StandAloneJobContainerCommunicator", &parts.join(" | "));
}

pub fn print_end(report: &Report) {
    if report.tasks.total > 0 {
        print_progress(report);
    }
    if let Some(error) = &report.error {
        return print_as(
            "ERROR",
            "Engine",
            &format!("经DataX智能分析,该任务最可能的错误原因是:\n{}", error.message()),
        );
    }
    if report.dry_run {
        return print("JobContainer", "PreCheck通过");
    }
    let row = |label: &str, value: String| format!("\n{label:<26}: {value:>19}");
    let time =
        |time: SystemTime| DateTime::<Local>::from(time).format("%Y-%m-%d %H:%M:%S").to_string();
    let elapsed = Duration::from_secs_f64(report.elapsed_seconds);
    let rows = [
        row("任务启动时刻", time(report.started_at)),
        row("任务结束时刻", time(report.started_at + elapsed)),
        row("任务总计耗时", format!("{}s", elapsed.as_secs())),
        row("任务平均流量", format!("{}/s", size(report.counter("byteSpeed")))),
        row("记录写入速度", format!("{}rec/s", report.counter("recordSpeed"))),
        row("读出记录总数", report.counter("totalReadRecords").to_string()),
        row("读写失败总数", report.counter("totalErrorRecords").to_string()),
    ];
    print("JobContainer", "DataX jobId [0] completed successfully.");
    print("JobContainer", &(rows.concat() + "\n"));
    if let Some(counts) = transformer_counts(report) {
        let labels =
            ["Transformer成功记录总数", "Transformer失败记录总数", "Transformer过滤记录总数"];
        let rows = labels.iter().zip(counts).map(|(label, count)| row(label, count.to_string()));
        print("JobContainer", &(rows.collect::<String>() + "\n"));
    }
}

fn transformer_counts(report: &Report) -> Option<[u64; 3]> {
    let counts = ["Success", "Failed", "Filter"]
        .map(|kind| report.counter(&format!("totalTransformer{kind}Records")));
    (counts != [0; 3]).then_some(counts)
}

fn size(bytes: u64) -> String {
    match bytes.max(1).ilog(1024).min(4) {
        0 => format!("{bytes}B"),
        power => {
            let unit = ["KB", "MB", "GB", "TB"][power as usize - 1];
            format!("{:.2}{unit}", bytes as f64 / 1024f64.powi(power as i32))
        }
    }
}

fn print(class: &str, message: &str) {
    print_as("INFO", class, message);
}

fn print_as(level: &str, class: &str, message: &str) {
    if is_wanted() {
        let now = Local::now().format("%Y-%m-%d %H:%M:%S%.3f");
        let line = format!("{now} [job-0] {level:<5} {class} - {message}\n");
        if !console::is_json() {
            console::keep(&line);
        }
        if let Err(error) = console::print(&line) {
            tracing::warn!("{error}");
        }
    }
}
