//! A job as a plan keeps it: with its variables replaced, and without its secrets.

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::node::{Node, Value};
use super::references::{has_literal_password, has_reference};
use super::{Document, Job, Strictness, syntax};
use crate::secret::{MASK, is_secret_key, mask_each, mask_value};
use crate::{Error, Result};

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct StoredJob {
    text: Json,
    has_references: bool,
    /// The values in which a secret is masked, each by the keys and indexes that lead to it.
    withheld: Vec<Vec<String>>,
}

impl StoredJob {
    /// Every process takes `zone` for the job's, whatever its own machine's is.
    pub fn new(job: &Job, zone: &str) -> Self {
        let Document { written, has_references, .. } = &*job.0;
        let mut stored =
            Self { text: Json::Null, has_references: *has_references, withheld: Vec::new() };
        stored.text = stored.withhold(written, &mut Vec::new(), &job.literal_secrets());
        stored.text["common"]["column"]["timeZone"] = zone.into();
        stored
    }

    /// The job again, with what was withheld taken from `original`.
    pub fn restore(&self, original: Option<&Job>) -> Result<Job> {
        let mut written = syntax::parse("the plan's job", &self.text.to_string())?;
        // A plan without this key has tasks only for its first entry.
        written.fill_from(&syntax::parse("", r#"{"job": {"setting": {"runAllContent": false}}}"#)?);
        let secrets = original.map(Job::literal_secrets).unwrap_or_default();
        for path in &self.withheld {
            let name = path.join(".");
            let Some(original) = original else {
                return Err(Error::new(format!("the plan lacks `{name}`, which holds a secret")).help(
                    "give the job file with `--job`, or plan a job that has `${env:NAME}` or `${file:PATH}` there",
                ));
            };
            let is_same = |own: &&Node| {
                let masked = written.at(path).and_then(Node::scalar);
                masked == Some(MASK)
                    || masked == own.scalar().map(|own| mask(own, &secrets)).as_deref()
            };
            let own = original.0.written.at(path).filter(is_same).cloned();
            let (Some(own), Some(place)) = (own, written.at_mut(path)) else {
                return Err(Error::new(format!(
                    "`{name}` is not the same in `--job` as in the plan"
                ))
                .help("give the job file, and the variables, that the plan was made from"));
            };
            *place = own;
        }
        let job = Job::new(None, written, self.has_references, Vec::new())?;
        Ok(job.with_strictness(Strictness::Stored))
    }

    fn withhold(&mut self, node: &Node, path: &mut Vec<String>, secrets: &[String]) -> Json {
        let has_references = self.has_references;
        let is_harmless = |node: &Node| match &node.value {
            Value::Text(text) => text.is_empty() || (has_references && has_reference(text)),
            value => matches!(value, Value::Null | Value::Bool(_)),
        };
        if path.last().is_some_and(|key| is_secret_key(key)) && !is_harmless(node) {
            self.withheld.push(path.clone());
            return MASK.into();
        }
        let mut below = |step: String, node: &Node| {
            path.push(step);
            let json = self.withhold(node, path, secrets);
            path.pop();
            json
        };
        match &node.value {
            Value::List(items) => items
                .iter()
                .enumerate()
                .map(|(index, item)| below(index.to_string(), item))
                .collect(),
            Value::Object(members) => {
                members.iter().map(|(key, member)| (key, below(key.clone(), member))).collect()
            }
            Value::Text(text) if mask(text, secrets) != *text => {
                self.withheld.push(path.clone());
                mask(text, secrets).into()
            }
            Value::Text(text) => text.as_str().into(),
            // `1.50` may be meant as text.
            Value::Number(text) => {
                let number = text.parse::<serde_json::Number>().ok();
                let exact = number.filter(|number| number.to_string() == *text);
                exact.map_or_else(|| text.as_str().into(), Json::Number)
            }
            Value::Bool(value) => (*value).into(),
            Value::Null => Json::Null,
        }
    }
}

fn mask(text: &str, secrets: &[String]) -> String {
    let text = if has_literal_password(text) { mask_value(text) } else { text.into() };
    mask_each(&text, secrets)
}

impl Job {
    /// Longest first, so that none leaves the tail of another behind.
    fn literal_secrets(&self) -> Vec<String> {
        let mut secrets = self.0.secret_variables.clone();
        self.0.written.walk("", &mut |_, key, text| {
            if is_secret_key(key) && !text.trim().is_empty() && !has_reference(text) {
                secrets.push(text.to_owned());
            }
        });
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        secrets
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Variables;

    fn job(text: &str) -> Job {
        let mut variables = Variables::default();
        variables.set("apiToken", "t0k3n");
        Job::parse("job.json", text, &variables).unwrap()
    }

    #[test]
    fn secrets_are_left_out_wherever_they_stand_and_come_back_from_the_original() {
        let text = r#"{"password": "s3same", "*key": "c1ph3r", "price": 1.50, "count": 2,
            "list": ["pg://me:hunter2@db/a", "SET x = 's3same'", "id ${apiToken}"],
            "token": "${env:PATH}", "url": "pg://me:${env:PATH}@db/a"}"#;
        let stored = StoredJob::new(&job(text), "UTC");
        let json = serde_json::to_string(&stored).unwrap();
        for secret in ["s3same", "c1ph3r", "hunter2", "t0k3n", &std::env::var("PATH").unwrap()] {
            assert!(!json.contains(secret), "{json}");
        }
        assert_eq!(stored.withheld.len(), 5);
        assert_eq!((&stored.text["price"], &stored.text["count"]), (&"1.50".into(), &2.into()));

        let values = |job: &Job| {
            let mut values = Vec::new();
            job.0.own.walk("", &mut |_, _, text| values.push(text.to_owned()));
            values
        };
        let restored = stored.restore(Some(&job(text))).unwrap();
        assert_eq!(values(&restored), [values(&job(text)), vec!["UTC".to_owned()]].concat());
        let refusal = |original| stored.restore(original).err().unwrap().message();
        assert!(refusal(None).contains("lacks `password`"));
        let elsewhere = job(&text.replace("hunter2@db", "hunter2@other"));
        assert!(refusal(Some(&elsewhere)).contains("`list.0` is not the same"));
    }
}
