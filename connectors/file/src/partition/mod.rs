//! Hive's partitions: folders named `column=value`, whose columns are not in the files.

mod folders;
mod router;
mod spill;

use percent_encoding::percent_decode_str;

pub(crate) use self::folders::{FolderColumns, file_output};
pub(crate) use self::router::{Partitioning, Router};
pub use self::spill::Spill;

/// What stands for null in a folder's name.
pub const DEFAULT_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

/// Appends a name or a value as Hive spells it, so that it is one path segment whatever it holds.
pub fn escape(text: &str, out: &mut String) {
    for character in text.chars() {
        if character.is_ascii_control() || "\"#%'*/:=?\\{[]^".contains(character) {
            let digit = |half: u32| {
                char::from_digit(half & 15, 16).unwrap_or_default().to_ascii_uppercase()
            };
            out.extend(['%', digit(u32::from(character) >> 4), digit(character.into())]);
        } else {
            out.push(character);
        }
    }
}

pub(crate) fn unescape(text: &str) -> String {
    percent_decode_str(text).decode_utf8().map_or_else(|_| String::from(text), String::from)
}

/// The column and the value that a folder's name gives, if it is a partition's.
pub fn parse_folder(name: &str) -> Option<(String, Option<String>)> {
    let (column, value) = name.split_once('=').filter(|(column, _)| !column.is_empty())?;
    Some((unescape(column), (value != DEFAULT_PARTITION).then(|| unescape(value))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_value_is_one_segment_and_comes_back() {
        let mut random = fastrand::Rng::with_seed(9);
        let letters: Vec<char> = "a/=%2F.:\\ \n\0杭*".chars().collect();
        for _ in 0..2000 {
            let value: String =
                (0..random.usize(1..8)).map(|_| letters[random.usize(..letters.len())]).collect();
            let mut folder = String::from("k=");
            escape(&value, &mut folder);
            assert!(!folder.contains(['/', '\\', '\0', '\n', '*']), "{folder}");
            assert_eq!(parse_folder(&folder), Some(("k".to_owned(), Some(value))));
        }
    }
}
