//! A job's `splitter`, which makes an array of text.

use datax_arrow_engine::{Error, Result};
use regex::Regex;

#[derive(Clone)]
pub(crate) struct Splitter(Regex);

impl Splitter {
    /// A regular expression, as in DataX. One character, such as `|`, stands for itself.
    pub fn new(written: &str) -> Result<Self> {
        let pattern =
            if written.chars().count() == 1 { regex::escape(written) } else { written.to_owned() };
        let pattern = Regex::new(&pattern).ok().filter(|pattern| !pattern.is_match(""));
        pattern.map(Self).ok_or_else(|| {
            Error::new("it is no regular expression for what stands between two items")
                .help(r#"write such as "," or "\\|\\|""#)
        })
    }

    /// Empty text has no items.
    pub fn split<'a>(&'a self, text: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.split(text).filter(move |_| !text.is_empty())
    }
}
