//! What an incremental job is known by: where it reads and writes, whatever the day.
//!
//! The texts that are hashed here name stored watermarks, so they must never change.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::version_1;
use crate::journal::hash;
use crate::{Identity, mask_secrets};

/// Such as `20310102`, `2031-01-02 03:04:05` or `year=2031/month=01/day=02/hour=03`.
pub(super) static DATE: LazyLock<Regex> = LazyLock::new(|| {
    let gap = "(?:[-/_.]|/[a-z]+=)?";
    let time = "(?:(?:[-/_ T:]|/[a-z]+=)?[0-5][0-9]){0,3}";
    Regex::new(&format!("20[0-9]{{2}}{gap}(?:0[1-9]|1[0-2]){gap}(?:[0-2][0-9]|3[01]){time}"))
        .expect("the pattern is valid")
});

/// One entry of `job.content`, as its plugins and its caller describe it.
pub(crate) struct Route<'a> {
    pub source: Identity,
    /// What its transformers drop rows by.
    pub dropped: String,
    pub target: String,
    /// The same, with `${name}` for each variable that changes it from run to run.
    pub target_template: String,
    /// `--job-key`, and the number of the entry.
    pub job_key: Option<(&'a str, usize)>,
    /// The entry itself, and the folder that its relative paths start at.
    pub text: (Json, String),
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct JobKey {
    /// It names the job's watermarks.
    pub key: String,
    /// The same for all jobs that differ only in the reader's filter.
    pub family: String,
    /// The same for all that differ only in that and in a date in the target.
    pub undated_family: String,
    /// What version 1 has named the watermarks.
    pub version_1: String,
    /// The source and the target, for people.
    pub description: String,
    /// The target, with `${name}` for what changes.
    pub target_template: String,
    /// How many of the last folders of the target's path change from run to run.
    pub changing_folders: usize,
    /// Whether the target's name holds something that may be another in the next run.
    pub may_change: bool,
}

impl JobKey {
    pub fn new(route: Route<'_>) -> Self {
        let Route { source, dropped, target, mut target_template, job_key, text } = route;
        let undated = DATE.replace_all(&target_template, "$${date}").into_owned();
        let may_change = undated != target;
        // With a key, the user has said that all runs are one job.
        if job_key.is_some() {
            target_template.clone_from(&undated);
        }
        let fixed = target.bytes().zip(target_template.bytes()).take_while(|(a, b)| a == b).count();
        let changing_folders = target.bytes().skip(fixed).filter(|byte| *byte == b'/').count();

        let hash_of = |parts: &[&str]| hash(parts.join("\n").as_bytes());
        let given = job_key.map(|(key, content)| hash(format!("{key} {content}").as_bytes()));
        let family = hash_of(&[&source.place, &dropped, &target_template]);
        let version_1 = hash(format!("{} {}", version_1::describe(&text.0), text.1).as_bytes());
        let filters = [source.filter.as_str(), &dropped].map(|filter| match filter {
            "" => String::new(),
            filter => format!(" where {filter}"),
        });
        let description = format!("{}{} -> {target_template}", source.place, filters.concat());
        Self {
            key: given.clone().unwrap_or_else(|| hash_of(&[&family, &source.filter])),
            family: given.clone().unwrap_or(family),
            undated_family: hash_of(&[&source.place, &dropped, &undated]),
            version_1: given.unwrap_or(version_1),
            description: mask_secrets(&description),
            target_template,
            changing_folders,
            may_change,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(filter: &str, target: &str, template: &str, job_key: Option<&str>) -> JobKey {
        JobKey::new(Route {
            source: Identity { place: "db/shop t".to_owned(), filter: filter.to_owned() },
            dropped: String::new(),
            target: target.to_owned(),
            target_template: template.to_owned(),
            job_key: job_key.map(|key| (key, 0)),
            text: Default::default(),
        })
    }

    #[test]
    fn only_a_variable_or_a_job_key_lets_a_target_change() {
        let by_variable =
            |day| key("", &format!("/lake/dt={day}/part"), "/lake/dt=${d}/part", None);
        assert_eq!(by_variable("1").key, by_variable("2").key);
        assert_eq!(by_variable("2031/01/02").changing_folders, 3);

        let literal = |target, job_key| key("", target, target, job_key);
        let (first, second) = ("/lake/20310102/part", "/lake/20310103/part");
        assert_ne!(literal(first, None).key, literal(second, None).key);
        assert_eq!(literal(first, None).undated_family, literal(second, None).undated_family);
        assert_eq!(literal(first, None).changing_folders, 0);
        assert_eq!(literal(first, Some("daily")).changing_folders, 1);
    }

    #[test]
    fn filters_that_look_like_dates_are_two_jobs_of_one_family() {
        let [a, b] = ["shop = 20240115", "shop = 20240116"].map(|it| key(it, "/a/", "/a/", None));
        assert!(a.key != b.key && a.family == b.family);
    }
}
