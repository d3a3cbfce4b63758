//! The spelling of names in the target.

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Copy, Default, Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Names {
    /// Letter for letter.
    #[default]
    Keep,
    /// `OrderID` becomes `orderid`.
    Lower,
    /// `OrderID` and `Order ID` become `order_id`.
    Snake,
}

impl Names {
    pub fn apply(self, name: &str) -> String {
        match self {
            Self::Keep => name.to_owned(),
            Self::Lower => name.to_lowercase(),
            Self::Snake => snake_case(name),
        }
    }
}

fn snake_case(name: &str) -> String {
    let letters: Vec<char> = name.chars().collect();
    let mut snake = String::new();
    for (at, letter) in letters.iter().enumerate() {
        let before = at.checked_sub(1).map_or('_', |before| letters[before]);
        // The last capital of `HTTPCode` starts a word, but not that of `IDs`.
        let starts_word = letter.is_uppercase()
            && match letters[at + 1..] {
                _ if before.is_lowercase() || before.is_numeric() => true,
                ['s'] => false,
                [next, ..] => before.is_uppercase() && next.is_lowercase(),
                [] => false,
            };
        let is_gap = letter.is_whitespace() || *letter == '-';
        if (starts_word || is_gap) && !snake.ends_with('_') {
            snake.push('_');
        }
        if !is_gap {
            snake.extend(letter.to_lowercase());
        }
    }
    snake
}

#[cfg(test)]
mod tests {
    #[test]
    fn words_are_found_by_capitals_and_gaps() {
        let given =
            ["OrderID", "Order Details", "HTTPCode", "userIDs", "a__B", "Line2Text", "名字"];
        let expected =
            ["order_id", "order_details", "http_code", "user_ids", "a__b", "line2_text", "名字"];
        assert_eq!(given.map(super::snake_case), expected);
    }
}
