//! Sends rows by `_bulk` until the server has taken or refused each.

use std::collections::HashSet;
use std::ops::Range;
use std::time::Duration;

use datax_arrow_engine::{Backoff, Error, ErrorKind, JobContext, Rejection, Result};
use datax_arrow_http::{Method, StatusCode};
use serde::Deserialize;
use serde_json::Value as Json;

use super::cluster::{Cluster, parse};
use super::params::Params;

/// A row, with the places of its lines and of its id in the body.
#[derive(Clone)]
pub(super) struct Item {
    pub row: usize,
    pub lines: Range<usize>,
    pub id: Range<usize>,
}

pub(super) struct Bulk<'a> {
    pub cluster: &'a Cluster,
    pub params: &'a Params,
    pub job: &'a JobContext,
    /// Whether a conflict says something of the row. If not, it only shows that an earlier try has landed.
    pub can_conflict: bool,
    pub has_ids: bool,
}

#[derive(Deserialize)]
struct Reply {
    items: Vec<Outcomes>,
}

#[derive(Deserialize)]
struct Outcomes {
    #[serde(rename = "index", alias = "create", alias = "update", alias = "delete")]
    only: Outcome,
}

#[derive(Deserialize)]
struct Outcome {
    status: u16,
    error: Option<Json>,
}

impl Bulk<'_> {
    /// Gives the rows that the server has refused.
    pub fn send(&self, body: &[u8], mut pending: Vec<Item>) -> Result<Vec<Rejection>> {
        let mut rejections = Vec::new();
        let longest = Duration::from_millis(self.params.try_interval.unwrap_or(60_000));
        let mut cause = Error::new("it was not sent");
        let attempts = self.params.try_size.unwrap_or(30);
        let pauses = Backoff::new(attempts, Duration::from_millis(100), longest);
        for pause in std::iter::once(None).chain(pauses.map(Some)) {
            if let Some(pause) = pause {
                self.job.sleep(pause)?;
            }
            let outcomes = match self.post(body, &pending)? {
                Ok(outcomes) => outcomes,
                Err(error) => {
                    cause = error;
                    continue;
                }
            };
            let (mut again, mut busy_ids) = (Vec::new(), HashSet::new());
            for (item, Outcome { status, error }) in pending.into_iter().zip(outcomes) {
                let reason = || error.as_ref().map(reason_of).unwrap_or_default();
                match status {
                    // It must follow the earlier row with its id once more, or that one would stay.
                    _ if error.is_none()
                        && !self.can_conflict
                        && busy_ids.contains(&body[item.id.clone()]) =>
                    {
                        again.push(item)
                    }
                    _ if error.is_none() || (status == 409 && !self.has_ids) => {}
                    400 if let Some(remedy) = error.as_ref().and_then(remedy_for_index) => {
                        let cause = format!("the index takes no documents: {}", reason());
                        return Err(Error::new(cause).help(remedy));
                    }
                    400 if self.params.ignore_parse_error != Some(false) => {
                        rejections.push(Rejection { row: item.row, column: None, reason: reason() })
                    }
                    409 if self.can_conflict => {
                        rejections.push(Rejection { row: item.row, column: None, reason: reason() })
                    }
                    409 | 429 | 502..=504 => {
                        cause =
                            Error::transient(format!("the server stays too busy: {}", reason()))
                                .help("use fewer channels, or raise `trySize`");
                        busy_ids.insert(&body[item.id.clone()]);
                        again.push(item);
                    }
                    _ => {
                        return Err(Error::new(format!(
                            "the server refused a document with the status {status}: {}",
                            reason()
                        )));
                    }
                }
            }
            if again.is_empty() {
                return Ok(rejections);
            }
            pending = again;
        }
        if !self.params.ignore_write_error {
            return Err(cause);
        }
        rejections.extend(pending.iter().map(|item| Rejection {
            row: item.row,
            column: None,
            reason: cause.message(),
        }));
        Ok(rejections)
    }

    /// The inner error is one after which the same rows may be sent again.
    fn post(&self, body: &[u8], items: &[Item]) -> Result<Result<Vec<Outcome>>> {
        let lines = items.iter().map(|item| &body[item.lines.clone()]).collect::<Vec<_>>().concat();
        let own = [("filter_path", "items.*.status,items.*.error")];
        let query: Vec<(&str, &str)> = self
            .params
            .url_params
            .iter()
            .map(|(key, value)| (key.as_str(), value.as_str()))
            .chain(own)
            .collect();
        let reply = match self.cluster.send(
            Method::POST,
            &self.cluster.path("_bulk"),
            &query,
            Some(lines),
            self.job,
        ) {
            Ok(reply) if reply.status() == StatusCode::TOO_MANY_REQUESTS => {
                return Ok(Err(reply.into_error()));
            }
            reply => reply.and_then(|reply| reply.successful()?.bytes()),
        };
        let Reply { items: outcomes } = match reply {
            Err(error) if error.kind() == ErrorKind::Transient && !self.can_conflict => {
                return Ok(Err(error));
            }
            reply => parse(&reply?)?,
        };
        match outcomes.len() == items.len() {
            true => Ok(Ok(outcomes.into_iter().map(|outcomes| outcomes.only).collect())),
            false => Err(Error::new(format!(
                "the server answered {} rows with {} outcomes",
                items.len(),
                outcomes.len()
            ))),
        }
    }
}

/// What to do about an error that every row would get, and that so makes none of them dirty.
fn remedy_for_index(error: &Json) -> Option<&'static str> {
    let reason = error["reason"].as_str().unwrap_or_default();
    Some(match error["type"].as_str()? {
        "index_closed_exception" => "open the index",
        "invalid_index_name_exception" => "check `index`",
        "illegal_argument_exception" if reason.contains("op_type of create") => {
            "set `actionType` to `create`, which a data stream needs"
        }
        "illegal_argument_exception" if reason.contains("no write index") => {
            "name an index, or give the alias one to write to"
        }
        "illegal_argument_exception" if reason.starts_with("pipeline with id") => {
            "create the pipeline, or correct its name"
        }
        _ => return None,
    })
}

fn reason_of(error: &Json) -> String {
    let reasons =
        [&error["reason"], &error["caused_by"]["reason"]].into_iter().filter_map(Json::as_str);
    Some(reasons.collect::<Vec<_>>().join(": "))
        .filter(|text| !text.is_empty())
        .unwrap_or_else(|| error.to_string())
}
