use std::io::Read;

use arrow::array::{AsArray, BinaryArray};
use fastrand::Rng;

use super::*;

fn decoded(charset: &str, bytes: &[u8]) -> Vec<u8> {
    let mut text = Vec::new();
    charset.parse::<Charset>().unwrap().decode(bytes).read_to_end(&mut text).unwrap();
    text
}

#[test]
fn a_cell_is_text_exactly_if_the_standard_library_says_so() {
    let rng = &mut Rng::with_seed(1);
    let pieces: [&[u8]; 6] = [b"a", &[b'b'; 40], "中".as_bytes(), b"", b"\xC3", b"\xA9"];
    for _ in 0..3000 {
        let cell = |_| {
            let pieces = (0..rng.usize(..3)).flat_map(|_| rng.choice(pieces).unwrap());
            Some(pieces.copied().collect::<Vec<u8>>()).filter(|_| rng.u8(..8) > 0)
        };
        let cells: BinaryArray = (0..3).map(cell).collect();
        let mut rejections = Vec::new();
        let array = exactly(&DataType::Utf8).parse(&cells, 0, &mut rejections).unwrap();
        let expected = cells.iter().map(|cell| str::from_utf8(cell?).ok());
        assert!(array.as_string::<i32>().iter().eq(expected));
        assert_eq!(rejections.len(), array.null_count() - cells.null_count());
    }
}

#[test]
fn encoded_text_streams_back() {
    let rng = &mut Rng::with_seed(2);
    for (name, letters) in
        [("GBK", "a,億東"), ("UTF-16", "a😀"), ("utf_16le", "a中"), ("ISO8859_1", "a\u{80}ÿ")]
    {
        let (charset, letters) =
            (name.parse::<Charset>().unwrap(), Vec::from_iter(letters.chars()));
        let text: String = (0..100_000).map(|_| rng.choice(&letters).unwrap()).collect();
        let mut bytes = charset.byte_order_mark().to_vec();
        charset.encode(&text, &mut bytes).unwrap();
        assert!(decoded(name, &bytes) == text.as_bytes(), "{name}");
    }
}

#[test]
fn nothing_is_replaced_in_silence() {
    assert_eq!("latin1".parse::<Charset>().unwrap().encode("é€", &mut Vec::new()), Err('€'));
    assert_eq!("gbk".parse::<Charset>().unwrap().encode("中😀", &mut Vec::new()), Err('😀'));
    assert_eq!(decoded("GBK", b"a\x81\nb\x81"), b"a\xFF\nb\xFF");
    assert_eq!(decoded("UTF-8", b"\xFF\xFEa\0"), b"a");
}
