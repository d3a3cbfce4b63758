//! A first pass over the parts of an `.xlsx` file, for what its parser does not check or keep.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Cursor, Read};

use bytes::Bytes;
use datax_arrow_engine::JobContext;
use memchr::memmem;
use zip::ZipArchive;

/// From here on, a double no longer holds every whole number.
pub(super) const LARGE_NUMBER: f64 = (1u64 << 53) as f64;

/// A longer stretch of XML without a tag is looked at in pieces.
const LONGEST_PIECE: u64 = 64 << 10;

#[derive(Default)]
pub(super) struct Findings {
    /// Whether the writer left it to Excel to calculate the formulas. Such a writer saves 0 for each.
    pub is_uncalculated: bool,
    /// The digits of each large number, by the bits of the double that the parser makes of it.
    /// `None` where different numbers become the same double.
    pub large_numbers: HashMap<u64, Option<String>>,
}

/// Reads every part to its end, which verifies its CRC. The parser stops short of that.
pub(super) fn inspect(bytes: Bytes, job: &JobContext) -> io::Result<Findings> {
    let mut archive = ZipArchive::new(Cursor::new(bytes))?;
    let (mut findings, mut piece) = (Findings::default(), Vec::new());
    for index in 0..archive.len() {
        let mut part = BufReader::new(archive.by_index(index)?);
        for count in 0u64.. {
            if count % 4096 == 0 {
                job.check_cancelled()?;
            }
            piece.clear();
            if part.by_ref().take(LONGEST_PIECE).read_until(b'<', &mut piece)? == 0 {
                break;
            }
            findings.note(&piece);
        }
    }
    Ok(findings)
}

impl Findings {
    /// `piece` runs from the name of one tag to the start of the next, as `v>12<` does.
    fn note(&mut self, piece: &[u8]) {
        let name_end = piece.iter().position(|byte| b" >".contains(byte)).unwrap_or_default();
        let (name, rest) = piece.split_at(name_end);
        match name.rsplit(|byte| *byte == b':').next() {
            Some(b"calcPr") => {
                let flags = [r#"fullCalcOnLoad="1""#, r#"fullCalcOnLoad="true""#];
                self.is_uncalculated |=
                    flags.iter().any(|flag| memmem::find(rest, flag.as_bytes()).is_some());
            }
            Some(b"v") => {
                let text = str::from_utf8(rest).unwrap_or_default().trim_matches(['>', '<', ' ']);
                if let Ok(number) = text.parse::<f64>()
                    && number.abs() >= LARGE_NUMBER
                {
                    self.note_large(number, text);
                }
            }
            _ => {}
        }
    }

    fn note_large(&mut self, number: f64, text: &str) {
        let is_whole = text.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit());
        let digits = if is_whole { text.to_owned() } else { number.to_string() };
        let known = self.large_numbers.entry(number.to_bits()).or_insert(Some(digits.clone()));
        known.take_if(|known| *known != digits);
    }
}
