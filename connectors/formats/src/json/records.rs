//! Finds the records in JSON text: its lines, or the items of its arrays.

use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;

use datax_arrow_engine::{ByteSize, Error, MAX_ROW_BYTES, Result, Source};
use serde_json::value::RawValue;

use super::path::Step;
use datax_arrow_engine::json_parts::each_part;

const BYTE_ORDER_MARK: &[u8] = "\u{FEFF}".as_bytes();

/// Takes the position of a record and its text from each array, or its bytes if they are no text.
/// Says whether to go on.
pub(super) type Visit<'a> = dyn FnMut(u64, Result<&[&str], &[u8]>) -> Result<bool> + 'a;

pub(super) fn each_line(
    text: &mut dyn Read,
    source: &Arc<Source>,
    visit: &mut Visit<'_>,
) -> Result<()> {
    let (mut text, mut long_line) = (BufReader::with_capacity(256 << 10, text), Vec::new());
    for number in 1.. {
        let used = memchr::memchr(b'\n', text.fill_buf()?).map_or(0, |end| end + 1);
        if used == 0 {
            long_line.clear();
            if (&mut text).take(MAX_ROW_BYTES as u64 + 1).read_until(b'\n', &mut long_line)? == 0 {
                break;
            }
        }
        let line = if used == 0 { &long_line } else { &text.buffer()[..used] };
        if line.len() > MAX_ROW_BYTES {
            let cause = format!("the line is longer than {}", ByteSize(MAX_ROW_BYTES as u64));
            return Err(Error::new(cause)
                .at(source.locate(number))
                .help("put each record on a line"));
        }
        let record = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line).trim_ascii();
        let goes_on = match simdutf8::basic::from_utf8(record) {
            Ok("") => true,
            Ok(record) => visit(number, Ok(&[record]))?,
            Err(_) => visit(number, Err(record))?,
        };
        if !goes_on {
            break;
        }
        text.consume(used);
    }
    Ok(())
}

/// Reads a whole document, and shows the items of `arrays` side by side.
pub(super) fn each_item(
    text: &mut dyn Read,
    arrays: &[Vec<Step>],
    name: &str,
    visit: &mut Visit<'_>,
) -> Result<()> {
    let mut bytes = Vec::new();
    text.take(MAX_ROW_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_ROW_BYTES {
        let cause = format!("the document is larger than {}", ByteSize(MAX_ROW_BYTES as u64));
        return Err(Error::new(cause).at(name).help("save it as JSON Lines, which has no limit"));
    }
    let bytes = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&bytes);
    let invalid = |error| Error::new(error).at(name).help("mend the JSON, or check `encoding`");
    let roots = serde_json::Deserializer::from_slice(bytes).into_iter::<&RawValue>();
    let roots: Vec<&str> =
        roots.map(|root| Ok(root?.get())).collect::<Result<_, _>>().map_err(invalid)?;
    let mut lists = Vec::new();
    for steps in arrays {
        let mut items = Vec::new();
        for root in &roots {
            match steps.iter().try_fold(*root, |json, step| part_at(json, step)) {
                Some(array) if array.starts_with('[') => {
                    let keep = |_, _: Option<&str>, item| {
                        items.push(item);
                        Ok(())
                    };
                    each_part(array, keep).map_err(invalid)?;
                }
                // Objects that simply follow one another are the records themselves.
                Some(record) if steps.is_empty() => items.push(record),
                _ => Err(Error::new("a column's path leads to no array")
                    .at(name)
                    .help("mark the array of rows with `[*]`, as in `$.result[*].id`"))?,
            }
        }
        lists.push(items);
    }
    let count = lists.first().map_or(0, Vec::len);
    if lists.iter().any(|items| items.len() != count) {
        let error = Error::new("the columns' arrays differ in length").at(name);
        return Err(error.help("take all columns from one array"));
    }
    let mut records = Vec::new();
    for index in 0..count {
        records.clear();
        records.extend(lists.iter().map(|items| items[index]));
        if !visit(index as u64 + 1, Ok(&records))? {
            break;
        }
    }
    Ok(())
}

fn part_at<'a>(json: &'a str, step: &Step) -> Option<&'a str> {
    let mut found = None;
    let look = |index, key: Option<&str>, value| {
        let is_it = match step {
            Step::Key(wanted) => key == Some(wanted),
            Step::Item(wanted) => key.is_none() && index == *wanted,
        };
        found = if is_it { Some(value) } else { found };
        Ok(())
    };
    each_part(json, look).ok().and(found)
}
