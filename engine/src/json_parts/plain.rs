//! The fast path through an object: keys and strings without escapes, numbers and words.
//!
//! It gives only what the parser would, and stops at the first thing that it cannot vouch for.

use serde::Deserialize;
use serde_json::value::RawValue;

/// The keys of an object, each with the JSON of its value.
pub(super) struct PlainMembers<'a> {
    json: &'a str,
    /// Just after the last member that was given.
    at: usize,
}

impl<'a> PlainMembers<'a> {
    pub fn new(json: &'a str) -> Self {
        Self { json, at: 0 }
    }

    /// Whether the object has ended, and the text with it.
    pub fn is_complete(&self) -> bool {
        self.at > 0 && self.json.as_bytes()[self.at..] == *b"}"
    }
}

impl<'a> Iterator for PlainMembers<'a> {
    type Item = (&'a str, &'a str);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (json, bytes) = (self.json, self.json.as_bytes());
        let after = |at: usize, mark: u8| {
            (*bytes.get(at)? == mark)
                .then(|| at + 1 + usize::from(bytes.get(at + 1) == Some(&b' ')))
        };
        let quote = after(self.at, if self.at == 0 { b'{' } else { b',' })?;
        let key_end = quote + 1 + plain_length(bytes[quote..].strip_prefix(b"\"")?)?;
        let start = after(key_end + 1, b':')?;
        let length = match &bytes[start..] {
            [b'"', rest @ ..] if let Some(length) = plain_length(rest) => length + 2,
            number @ [b'-' | b'0'..=b'9', ..] => number_length(number)?,
            [b'n', b'u', b'l', b'l', ..] | [b't', b'r', b'u', b'e', ..] => 4,
            [b'f', b'a', b'l', b's', b'e', ..] => 5,
            [b'"' | b'{' | b'[', ..] => parsed_length(&json[start..])?,
            _ => return None,
        };
        // The parser finds `1.` and `01` wrong before it gives them.
        if !matches!(bytes.get(start + length), Some(b',' | b'}')) {
            return None;
        }
        self.at = start + length;
        Some((&json[quote + 1..key_end], &json[start..self.at]))
    }
}

/// The bytes before the first quote, unless an escape or a control character comes first.
#[inline]
pub(super) fn plain_length(bytes: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    // A borrow may mark later bytes too, but the lowest mark is exact.
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word;
    let equal = |word: u64, byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
    let (words, rest) = bytes.as_chunks::<8>();
    for (index, chunk) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*chunk);
        let marks = (equal(word, b'"') | equal(word, b'\\') | below(word, b' ')) & (ONES << 7);
        if marks != 0 {
            let at = marks.trailing_zeros() as usize / 8;
            return (chunk[at] == b'"').then_some(8 * index + at);
        }
    }
    let at = rest.iter().position(|byte| matches!(byte, b'"' | b'\\' | ..b' '))?;
    (rest[at] == b'"').then_some(8 * words.len() + at)
}

#[inline]
fn number_length(bytes: &[u8]) -> Option<usize> {
    let digits_from = |start: usize| {
        let count = bytes[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then_some(start + count)
    };
    let first = usize::from(bytes[0] == b'-');
    let mut end = if bytes.get(first) == Some(&b'0') { first + 1 } else { digits_from(first)? };
    if bytes.get(end) == Some(&b'.') {
        end = digits_from(end + 1)?;
    }
    if matches!(bytes.get(end), Some(b'e' | b'E')) {
        end = digits_from(end + 1 + usize::from(matches!(bytes.get(end + 1), Some(b'+' | b'-'))))?;
    }
    Some(end)
}

#[inline(never)]
fn parsed_length(json: &str) -> Option<usize> {
    let value = <&RawValue>::deserialize(&mut serde_json::Deserializer::from_str(json));
    Some(value.ok()?.get().len())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn what_it_vouches_for_is_what_the_parser_finds() {
        let values = [
            "0",
            "-1.5e+3",
            "12",
            "null",
            "true",
            "false",
            "\"\"",
            "\"杭州 is a long name\"",
            r#""a\"b""#,
            "[1, {\"k\":2}]",
            "{}",
        ];
        let damage = ["", "0", ".", "e", "-", "\"", "\\", "\t", " ", ",", ":", "}", "x"];
        let (mut random, mut complete) = (fastrand::Rng::with_seed(12), 0);
        for _ in 0..20_000 {
            let member = |n| format!("\"key {n}{n}{n}\":{}", values[random.usize(..values.len())]);
            let mut json = format!("{{{}}}", Vec::from_iter((0..4).map(member)).join(", "));
            let at = json.floor_char_boundary(random.usize(..json.len()));
            let end = json.ceil_char_boundary(at + random.usize(..2));
            json.replace_range(at..end, damage[random.usize(..damage.len())]);

            let mut members = PlainMembers::new(&json);
            let found: BTreeMap<_, _> =
                members.by_ref().map(|(key, value)| (key.to_owned(), value)).collect();
            let vouched = if members.is_complete() {
                json.clone()
            } else {
                format!("{}}}", &json[..members.at])
            };
            if !found.is_empty() {
                let parsed: BTreeMap<String, &RawValue> = serde_json::from_str(&vouched).unwrap();
                assert_eq!(
                    found,
                    BTreeMap::from_iter(parsed.into_iter().map(|(key, it)| (key, it.get())))
                );
            }
            complete += usize::from(members.is_complete());
        }
        assert!((3000..15_000).contains(&complete), "{complete}");
    }
}
