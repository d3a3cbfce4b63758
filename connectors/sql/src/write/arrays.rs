//! Takes the text of arrays such as `{1,"a b",{NULL}}` apart.

use arrow::array::{StringArray, StringBuilder};

/// What stands for an element in an outline.
pub(super) const ELEMENT: char = 'e';

pub(super) struct Elements {
    /// Those that are not null.
    pub texts: StringArray,
    /// The row of each.
    pub rows: Vec<usize>,
    /// Each array with its braces and commas, but only a letter for each element: `{e,e,{n}}`.
    pub outlines: StringArray,
}

impl Elements {
    pub fn of(arrays: &StringArray) -> Self {
        let (mut texts, mut rows, mut outlines) =
            (StringBuilder::new(), Vec::new(), StringBuilder::new());
        let (mut element, mut outline) = (String::new(), String::new());
        for (row, array) in arrays.iter().enumerate() {
            // Bounds such as `[0:2]=` may come first.
            let mut characters = array.unwrap_or_default().chars().skip_while(|c| *c != '{');
            let (mut is_in_quotes, mut was_quoted) = (false, false);
            element.clear();
            outline.clear();
            while let Some(character) = characters.next() {
                match character {
                    '\\' => element.extend(characters.next()),
                    '"' => (is_in_quotes, was_quoted) = (!is_in_quotes, true),
                    _ if is_in_quotes => element.push(character),
                    '{' | '}' | ',' => {
                        let text = if was_quoted { &element } else { element.trim() };
                        if !was_quoted && text.eq_ignore_ascii_case("null") {
                            outline.push('n');
                        } else if was_quoted || !text.is_empty() {
                            texts.append_value(text);
                            rows.push(row);
                            outline.push(ELEMENT);
                        }
                        outline.push(character);
                        element.clear();
                        was_quoted = false;
                    }
                    ' ' if was_quoted || element.is_empty() => {}
                    _ => element.push(character),
                }
            }
            outlines.append_option(array.map(|_| &outline));
        }
        Self { texts: texts.finish(), rows, outlines: outlines.finish() }
    }
}
