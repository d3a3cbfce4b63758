//! The part of JSONPath that names one value: `$.a.b[0]['c d']`, and `[*]` for the rows.

use datax_arrow_engine::{Error, Result, json_path};

const MAX_STEPS: usize = 64;

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(super) enum Step {
    Key(String),
    Item(usize),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct JsonPath {
    /// The way to the array before `[*]`, if there is one.
    pub array: Option<Vec<Step>>,
    pub steps: Vec<Step>,
}

impl JsonPath {
    pub fn key(name: &str) -> Self {
        Self { array: None, steps: vec![Step::Key(name.to_owned())] }
    }

    pub fn parse(text: &str) -> Result<Self> {
        let refuse = || {
            Error::new(format!("the path `{text}` does not name one value for each row"))
                .help("write it like `$.a.b[0]` or `$['a b']`; filters and `..` are not supported")
        };
        let mut path = Self::default();
        let dotted = format!(".{text}");
        let mut rest = text.strip_prefix('$').unwrap_or(&dotted);
        while !rest.is_empty() {
            rest = rest.strip_prefix('.').filter(|after| after.starts_with('[')).unwrap_or(rest);
            if let Some(after) = rest.strip_prefix("[*]").filter(|_| path.array.is_none()) {
                (path.array, rest) = (Some(std::mem::take(&mut path.steps)), after);
                continue;
            }
            if !rest.starts_with(['.', '[']) {
                return Err(refuse());
            }
            let (step, after) = json_path::next_step(rest).ok_or_else(refuse)?;
            path.steps.push(match step {
                json_path::Step::Key(key) => Step::Key(key.to_owned()),
                json_path::Step::Index(index) => Step::Item(index),
            });
            rest = after;
            if path.steps.len() > MAX_STEPS {
                return Err(Error::new(format!("the path has more than {MAX_STEPS} steps")));
            }
        }
        Ok(path)
    }

    /// The last key on the way.
    pub fn name(&self) -> Option<&str> {
        self.array.iter().flatten().chain(&self.steps).rev().find_map(|step| match step {
            Step::Key(key) => Some(key.as_str()),
            Step::Item(_) => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_names_one_value_or_is_refused() {
        let key = |name: &str| Step::Key(name.to_owned());
        let path = JsonPath::parse("$.result[*].a[2]['b.c']").unwrap();
        assert_eq!(path.array, Some(vec![key("result")]));
        assert_eq!(path.steps, [key("a"), Step::Item(2), key("b.c")]);
        assert_eq!(JsonPath::parse("城市").unwrap(), JsonPath::key("城市"));
        for text in
            ["$..a", "$.a[?(@.b)]", "$.*", "$[*][*]", "$.a[-1]", "$a", "$.a.length()", "$['a"]
        {
            assert!(JsonPath::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn no_text_makes_it_panic() {
        let mut random = fastrand::Rng::with_seed(2);
        let pieces = ["$", ".", "[", "]", "'", "\"", "*", "1", "a", "杭"];
        let is_accepted = |_: &u32| {
            let text: String = (0..random.usize(..8)).map(|_| pieces[random.usize(..10)]).collect();
            JsonPath::parse(&text).is_ok()
        };
        assert!((1000..19_000).contains(&(0..20_000).filter(is_accepted).count()));
    }
}
