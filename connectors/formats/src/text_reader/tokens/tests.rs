use std::io::Read;

use fastrand::Rng;

use super::scan::Kernel;
use super::*;

/// The line, fault and values of each row.
pub type Rows = Vec<(u64, Option<Fault>, Vec<String>)>;

fn read(mut text: &[u8], dialect: &Dialect, kernel: Option<Kernel>, size: usize) -> Rows {
    let mut blocks = Blocks::new(&mut text, dialect, &|line| line.to_string());
    blocks.set_kernel(kernel);
    let (mut block, mut rows) = (Block::default(), Vec::new());
    while !block.is_last {
        blocks.next(&mut block, size).unwrap();
        for row in &block.rows {
            let values = block.values(row).map(|value| String::from_utf8_lossy(value).into());
            rows.push((row.line, row.fault, values.collect()));
        }
    }
    rows
}

pub fn rows_of(text: &[u8], dialect: &Dialect) -> Rows {
    read(text, dialect, Some(Kernel::fastest()), 1 << 16)
}

pub fn random_dialect(rng: &mut Rng) -> Dialect {
    let delimiters = [",", ",", ",", "\t", " ", "\u{1}", "~^~", "||", "，"];
    let terminators = ["\n", "$", "$$", "\r\n"];
    Dialect {
        delimiter: rng.choice(delimiters).unwrap().into(),
        terminator: (rng.u8(..8) == 0).then(|| rng.choice(terminators).unwrap().into()),
        quote: (rng.u8(..6) > 0).then_some(b'"'),
        comment: (rng.u8(..6) == 0).then_some(b'#'),
        backslash: rng.u8(..5) == 0,
        trim: rng.u8(..4) > 0,
        skip_empty: rng.u8(..4) > 0,
    }
}

/// Rows that are anything from well formed to noise.
pub fn random_text(rng: &mut Rng, dialect: &Dialect) -> Vec<u8> {
    let delimiter = str::from_utf8(&dialect.delimiter).unwrap();
    let ends = match &dialect.terminator {
        Some(terminator) => [str::from_utf8(terminator).unwrap(); 3],
        None => ["\n", "\r\n", "\r"],
    };
    let bare = ["a", "12", " ", "\t", "杭州", "some longer text"];
    let quoted = ["a", " ", "\"\"", delimiter, ends[0], ends[1], ends[2], "#"];
    let noise = ["\"", "\"", "\\", "\\x4", "#", "|", " ", delimiter, ends[0], ends[2]];
    let (noisiness, quotedness) = (rng.choice([0, 1, 5, 40]).unwrap(), rng.u8(..4).pow(3) * 3);
    let max_pieces = rng.choice([1, 3, 3, 3]).unwrap();
    let mut text = delimiter.repeat(rng.choice([0, 0, 0, 70]).unwrap());
    for _ in 0..rng.usize(..150) {
        let (quote, pieces) = match rng.u8(..100) < quotedness {
            true => ("\"", &quoted[..]),
            false => ("", &bare[..]),
        };
        text += quote;
        text.extend((0..rng.usize(..=max_pieces)).map(|_| *rng.choice(pieces).unwrap()));
        text += quote;
        text += if rng.u8(..4) == 0 { rng.choice(ends).unwrap() } else { delimiter };
        if rng.u8(..100) < noisiness {
            text.insert_str(
                text.floor_char_boundary(rng.usize(..=text.len())),
                rng.choice(noise).unwrap(),
            );
        }
    }
    text.into_bytes()
}

#[test]
fn every_kernel_and_block_size_gives_the_rows_of_the_exact_parser() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..5000 {
        let dialect = random_dialect(&mut rng);
        let text = random_text(&mut rng, &dialect);
        let expected = read(&text, &dialect, None, 1 << 16);
        for kernel in Kernel::available().map(Some).chain([None]) {
            let size = rng.usize(1..600);
            let rows = read(&text, &dialect, kernel, size);
            assert_eq!(rows, expected, "{kernel:?} {size} {dialect:?} {}", text.escape_ascii());
        }
    }
}

#[test]
fn the_first_pass_vouches_for_all_of_a_well_formed_file() {
    let text = "1, a ,\"b\"\"\r\nc\",,杭州\r\n".repeat(64);
    for kernel in Kernel::available() {
        let mut scanner = Scanner::new(&Dialect::default(), kernel).unwrap();
        assert_eq!(scanner.scan(text.as_bytes(), 0).0.len(), 5 * 64);
    }
}

fn csv_core_rows(mut text: &[u8]) -> Vec<Vec<String>> {
    let (mut reader, mut value) = (csv_core::Reader::new(), [0; 1 << 13]);
    let (mut rows, mut row, mut length) = (Vec::new(), Vec::new(), 0);
    loop {
        let (result, read, written) = reader.read_field(text, &mut value[length..]);
        (text, length) = (&text[read..], length + written);
        match result {
            csv_core::ReadFieldResult::End => return rows,
            csv_core::ReadFieldResult::Field { record_end } => {
                row.push(String::from_utf8_lossy(&value[..std::mem::take(&mut length)]).into());
                rows.extend(record_end.then(|| std::mem::take(&mut row)));
            }
            _ => {}
        }
    }
}

#[test]
fn files_without_faults_read_as_in_csv_core() {
    let (mut rng, dialect) = (Rng::with_seed(2), Dialect { trim: false, ..Dialect::default() });
    let mut compared = 0;
    for _ in 0..2000 {
        // csv-core keeps blanks after a closing quote, where javacsv drops them.
        let text = String::from_utf8(random_text(&mut rng, &dialect)).unwrap();
        let text = text.replace([' ', '\t'], "_").into_bytes();
        let rows = rows_of(&text, &dialect);
        if rows.iter().all(|(_, fault, _)| fault.is_none()) {
            let values: Vec<_> = rows.into_iter().map(|(_, _, values)| values).collect();
            assert_eq!(values, csv_core_rows(&text), "{}", text.escape_ascii());
            compared += 1;
        }
    }
    assert!(compared > 800, "only {compared} files");
}

#[test]
fn long_values_keep_one_of_each_doubled_quote_however_close_those_are() {
    let mut rng = Rng::with_seed(3);
    for _ in 0..2000 {
        let gap = rng.choice([2, 6, 300]).unwrap();
        let character = |_| if rng.usize(..gap) == 0 { '"' } else { rng.alphanumeric() };
        let value: String = (0..700).map(character).collect();
        let text = format!("\"{}\",end\n", value.replace('"', "\"\""));
        assert_eq!(rows_of(text.as_bytes(), &Dialect::default())[0].2, [&value, "end"]);
    }
}

/// Rows as `line:value|value`, with `!` for a fault.
fn shown(text: &str, dialect: &Dialect) -> Vec<String> {
    let show = |(line, fault, values): (u64, Option<Fault>, Vec<String>)| {
        format!("{line}{}{}", if fault.is_some() { '!' } else { ':' }, values.join("|"))
    };
    rows_of(text.as_bytes(), dialect).into_iter().map(show).collect()
}

#[test]
fn rows_know_their_physical_line() {
    let rows = shown("a\r\n\r\n\"b\r\nc\rd\"\n  e ,5\" f\rg", &Dialect::default());
    assert_eq!(rows, ["1:a", "3:b\r\nc\rd", "6:e|5\" f", "7:g"]);
}

#[test]
fn a_stray_quote_costs_only_its_own_row() {
    let rows = shown("1,\"a\n2,b\n3,\"c\"\n4,\"d\"e,f\n5,\"g\n6,h", &Dialect::default());
    assert_eq!(rows, ["1!1|\"a", "2:2|b", "3:3|c", "4!4|\"d\"e|f", "5!5|\"g", "6:6|h"]);
}

#[test]
fn backslashes_escape_as_in_javacsv() {
    let quoted = Dialect { backslash: true, ..Dialect::default() };
    let text = r#""a\"b\\","\t\x41\101\d065\u4e2d\ud83d\ude00",c\d"#;
    assert_eq!(shown(text, &quoted), ["1:a\"b\\|\tAAA中😀|c\\d"]);
    let bare = Dialect { quote: None, ..quoted };
    assert_eq!(shown("a\\,b,\\N,c\\\nd\ne", &bare), ["1:a,b|\\N|c\nd", "3:e"]);
}

#[test]
fn comments_and_other_separators_are_honoured() {
    let dialect = Dialect {
        terminator: Some(b"$".into()),
        comment: Some(b'#'),
        ..Dialect::default().with_delimiter(b"~^~")
    };
    assert_eq!(shown("a~b~^~#c$ #\"d$e\nf~^~$", &dialect), ["1:a~b|#c", "1:e\nf|"]);
}

#[test]
fn a_row_of_endless_delimiters_is_a_fault() {
    let text = format!("{}\na", ",".repeat(MAX_FIELDS as usize));
    let faults: Vec<_> =
        rows_of(text.as_bytes(), &Dialect::default()).iter().map(|r| r.1).collect();
    assert_eq!(faults, [Some(Fault::TooWide), None]);
}

#[test]
fn the_footer_is_the_last_lines_that_are_not_blank() {
    let (dialect, rows) = (Dialect::default(), "1,a\r\n".repeat(200_000));
    let (text, mut kept) = (format!("{rows}total\r\n\r\n\"end\r\n \r\n"), String::new());
    WithoutFooter::new(&mut text.as_bytes(), &dialect, 2).read_to_string(&mut kept).unwrap();
    assert!(kept == rows);
}
