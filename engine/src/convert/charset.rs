//! Character encodings. Nothing is ever replaced by `?`: what cannot be converted is reported.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::str::FromStr;

use encoding_rs::{
    Decoder, DecoderResult, EncoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE, mem,
};

use crate::{Error, Result};

/// A character encoding, named as Java or the WHATWG names it. The default is UTF-8.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct Charset(Kind);

#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
enum Kind {
    #[default]
    Utf8,
    /// The WHATWG takes these two for windows-1252; Java does not.
    Ascii,
    Latin1,
    /// Big-endian, after a byte-order mark.
    Utf16,
    Other(&'static Encoding),
}

impl Charset {
    /// Whether text needs no conversion.
    pub fn is_utf8(self) -> bool {
        self.0 == Kind::Utf8
    }

    /// What a file in this encoding starts with.
    pub fn byte_order_mark(self) -> &'static [u8] {
        if self.0 == Kind::Utf16 { b"\xFE\xFF" } else { b"" }
    }

    /// Appends `text` to `bytes`, or stops at the first character that this encoding lacks.
    pub fn encode(self, text: &str, bytes: &mut Vec<u8>) -> Result<(), char> {
        match self.0 {
            Kind::Utf8 => bytes.extend_from_slice(text.as_bytes()),
            Kind::Ascii | Kind::Latin1 => {
                let last = if self.0 == Kind::Ascii { '\x7F' } else { '\u{FF}' };
                for character in text.chars() {
                    bytes.push(if character <= last { character as u8 } else { Err(character)? });
                }
            }
            Kind::Other(encoding) if encoding == UTF_16LE => {
                bytes.extend(text.encode_utf16().flat_map(u16::to_le_bytes));
            }
            Kind::Other(encoding) if encoding != UTF_16BE => {
                let (mut encoder, mut rest) = (encoding.new_encoder(), text);
                loop {
                    bytes.reserve(rest.len() + 16);
                    match encoder.encode_from_utf8_to_vec_without_replacement(rest, bytes, true) {
                        (EncoderResult::InputEmpty, _) => break,
                        (EncoderResult::OutputFull, read) => rest = &rest[read..],
                        (EncoderResult::Unmappable(character), _) => return Err(character),
                    }
                }
            }
            _ => bytes.extend(text.encode_utf16().flat_map(u16::to_be_bytes)),
        }
        Ok(())
    }

    /// Streams `reader` as UTF-8. A byte-order mark overrules the encoding and is dropped, except
    /// in Latin-1. Malformed input becomes the byte 0xFF, which spoils only the value that holds it.
    pub fn decode<R: Read>(self, reader: R) -> impl Read + use<R> {
        Decoding {
            input: BufReader::with_capacity(1 << 16, reader),
            decoder: self.decoding().map(Encoding::new_decoder),
            output: Cursor::default(),
            is_finished: false,
        }
    }

    /// One whole value as text, unless it is malformed.
    pub(super) fn text_of(self, bytes: &[u8]) -> Option<Cow<'_, str>> {
        let Some(encoding) = self.decoding() else { return Some(mem::decode_latin1(bytes)) };
        let mark = Encoding::for_bom(bytes).filter(|_| self.0 == Kind::Utf16);
        let (encoding, start) = mark.unwrap_or((encoding, 0));
        encoding.decode_without_bom_handling_and_without_replacement(&bytes[start..])
    }

    fn decoding(self) -> Option<&'static Encoding> {
        match self.0 {
            Kind::Utf8 | Kind::Ascii => Some(UTF_8),
            Kind::Latin1 => None,
            Kind::Utf16 => Some(UTF_16BE),
            Kind::Other(encoding) => Some(encoding),
        }
    }
}

struct Decoding<R> {
    input: BufReader<R>,
    /// `None` for Latin-1.
    decoder: Option<Decoder>,
    output: Cursor<Vec<u8>>,
    is_finished: bool,
}

impl<R: Read> Decoding<R> {
    fn refill(&mut self) -> io::Result<()> {
        let input = self.input.fill_buf()?;
        self.is_finished = input.is_empty();
        self.output.set_position(0);
        let output = self.output.get_mut();
        // No byte yields more than three, and the decoder holds back only a few.
        output.resize(3 * input.len() + 32, 0);
        let (mut read, mut written) = (0, 0);
        match &mut self.decoder {
            None => (read, written) = (input.len(), mem::convert_latin1_to_utf8(input, output)),
            Some(decoder) => loop {
                let (from, to) = (&input[read..], &mut output[written..]);
                let step = decoder.decode_to_utf8_without_replacement(from, to, self.is_finished);
                (read, written) = (read + step.1, written + step.2);
                let DecoderResult::Malformed(..) = step.0 else { break };
                output[written] = 0xFF;
                written += 1;
            },
        }
        output.truncate(written);
        self.input.consume(read);
        Ok(())
    }
}

impl<R: Read> Read for Decoding<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.output.fill_buf()?.is_empty() && !self.is_finished {
            self.refill()?;
        }
        self.output.read(buffer)
    }
}

impl FromStr for Charset {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let label = name.trim().to_ascii_lowercase().replace('_', "-");
        let label = match label.replace('-', "").as_str() {
            "" | "utf8" | "utf8mb4" | "utf8sig" => return Ok(Self(Kind::Utf8)),
            "ascii" | "usascii" => return Ok(Self(Kind::Ascii)),
            "iso88591" | "88591" | "latin1" | "l1" => return Ok(Self(Kind::Latin1)),
            "utf16" | "unicode" => return Ok(Self(Kind::Utf16)),
            "utf16le" | "unicodelittleunmarked" => "utf-16le",
            "utf16be" | "unicodebigunmarked" => "utf-16be",
            "cp936" | "ms936" | "windows936" | "euccn" | "gb2312" | "gbk" => "gbk",
            "cp950" | "ms950" | "windows950" => "big5",
            "cp932" | "windows932" => "shift_jis",
            "cp949" | "ms949" => "euc-kr",
            _ => &label,
        };
        match Encoding::for_label_no_replacement(label.as_bytes()) {
            Some(encoding) if encoding == UTF_8 => Ok(Self(Kind::Utf8)),
            Some(encoding) => Ok(Self(Kind::Other(encoding))),
            None => Err(Error::new(format!("no encoding `{name}`"))
                .help("use a name such as UTF-8, GBK, GB18030, Big5, UTF-16 or ISO-8859-1")),
        }
    }
}

impl std::fmt::Display for Charset {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self.0 {
            Kind::Utf8 => "UTF-8",
            Kind::Ascii => "US-ASCII",
            Kind::Latin1 => "ISO-8859-1",
            Kind::Utf16 => "UTF-16",
            Kind::Other(encoding) => encoding.name(),
        })
    }
}

super::from_job_string!(Charset, "UTF-8", "GBK", "GB18030", "UTF-16", "ISO-8859-1");
