//! The messages of PostgreSQL's protocol, version 3.0.
//!
//! After the login, each is a letter, a length that counts its own four bytes, and a body.

use std::ops::Range;

use datax_arrow_engine::{Error, Result};
use datax_arrow_sql::socket::Socket;

pub(super) const HEADER: usize = 5;

/// The letters of the messages that a server sends.
pub(super) mod reply {
    pub const AUTHENTICATION: u8 = b'R';
    pub const BACKEND_KEY: u8 = b'K';
    pub const COPY_BOTH: u8 = b'W';
    pub const COPY_DATA: u8 = b'd';
    pub const COPY_IN: u8 = b'G';
    pub const DATA_ROW: u8 = b'D';
    pub const ERROR: u8 = b'E';
    pub const NOTICE: u8 = b'N';
    pub const PARAMETER: u8 = b'S';
    pub const READY: u8 = b'Z';
    pub const ROW_DESCRIPTION: u8 = b'T';
}

/// How the values of a column are spelt.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Text = 0,
    Binary = 1,
}

/// Messages for the server, which are sent together.
#[derive(Default)]
pub(super) struct Requests {
    pub bytes: Vec<u8>,
    /// How many of them the server ends with a [`reply::READY`].
    pub count: usize,
}

impl Requests {
    pub fn push(&mut self, letter: u8, body: &[&[u8]]) -> Result<()> {
        self.bytes.push(letter);
        self.push_unlettered(body)
    }

    /// The messages before the login have no letter.
    pub fn push_unlettered(&mut self, body: &[&[u8]]) -> Result<()> {
        let length = 4 + body.iter().map(|part| part.len()).sum::<usize>();
        let length = i32::try_from(length).map_err(|_| {
            Error::new("a request is larger than 2 GiB").help("lower `batchByteSize`")
        })?;
        self.bytes.extend(length.to_be_bytes());
        body.iter().for_each(|part| self.bytes.extend_from_slice(part));
        Ok(())
    }

    /// Runs statements, whose rows come as text.
    pub fn query(&mut self, sql: &str) -> Result<()> {
        self.count += 1;
        self.push(b'Q', &[text(sql)?, b"\0"])
    }

    /// Asks for the columns of a query. No statement has a name, so none stays behind in a pooler.
    pub fn describe(&mut self, sql: &str) -> Result<()> {
        self.parse(sql)?;
        self.push(b'D', &[b"S\0"])?;
        self.sync()
    }

    /// Asks for the columns of a query, and for its rows in these `formats`.
    pub fn select(&mut self, sql: &str, formats: &[Format]) -> Result<()> {
        self.parse(sql)?;
        let codes: Vec<u8> = formats.iter().flat_map(|format| [0, *format as u8]).collect();
        // The names of the portal and the statement are empty, and there are no parameters.
        self.push(b'B', &[&[0; 6], &(formats.len() as u16).to_be_bytes(), &codes])?;
        self.push(b'D', &[b"P\0"])?;
        self.push(b'E', &[&[0; 5]])?;
        self.sync()
    }

    fn parse(&mut self, sql: &str) -> Result<()> {
        self.push(b'P', &[b"\0", text(sql)?, &[0; 3]])
    }

    fn sync(&mut self) -> Result<()> {
        self.count += 1;
        self.push(b'S', &[])
    }
}

/// The bytes of text that a NUL will end.
pub(super) fn text(text: &str) -> Result<&[u8]> {
    if text.contains('\0') {
        return Err(Error::new("PostgreSQL takes no NUL in a statement or a login"));
    }
    Ok(text.as_bytes())
}

/// The letter of the next message, and where its body is in [`Socket::kept`].
#[inline(always)]
pub(super) fn keep_next(socket: &mut Socket) -> Result<(u8, Range<usize>)> {
    let header = socket.take(HEADER)?;
    let (letter, length) = split_header(&socket.kept()[header]).ok_or_else(garbled)?;
    Ok((letter, socket.take(length)?))
}

/// The letter of the message that `bytes` start with, and the length of its body.
#[inline(always)]
pub(super) fn split_header(bytes: &[u8]) -> Option<(u8, usize)> {
    let &[letter, ref length @ ..] = bytes.first_chunk::<HEADER>()?;
    Some((letter, usize::try_from(i32::from_be_bytes(*length)).ok()?.checked_sub(4)?))
}

/// What is left of a message's body.
pub(super) struct Body<'a>(pub &'a [u8]);

impl<'a> Body<'a> {
    pub fn bytes<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (first, rest) = self.0.split_first_chunk().ok_or_else(garbled)?;
        self.0 = rest;
        Ok(*first)
    }

    pub fn number(&mut self) -> Result<u32> {
        self.bytes().map(u32::from_be_bytes)
    }

    /// Before the login is over, a server may speak in an encoding of its own.
    pub fn text(&mut self) -> Result<String> {
        let end = memchr::memchr(0, self.0).ok_or_else(garbled)?;
        let text = String::from_utf8_lossy(&self.0[..end]).into_owned();
        self.0 = &self.0[end + 1..];
        Ok(text)
    }

    /// The values of a row that is all text.
    pub fn text_row(mut self) -> Result<Vec<Option<String>>> {
        let mut values = Vec::new();
        for _ in 0..u16::from_be_bytes(self.bytes()?) {
            values.push(match self.number()? {
                u32::MAX => None,
                length => {
                    let value = self.0.split_off(..length as usize).ok_or_else(garbled)?;
                    Some(str::from_utf8(value).map_err(|_| garbled())?.to_owned())
                }
            });
        }
        Ok(values)
    }

    pub fn row_description(mut self) -> Result<Vec<Described>> {
        let mut columns = Vec::new();
        for _ in 0..u16::from_be_bytes(self.bytes()?) {
            let (name, table) = (self.text()?, self.number()?);
            let (number, type_oid) = (i16::from_be_bytes(self.bytes()?), self.number()?);
            let (_width, modifier, _format) =
                (self.bytes::<2>()?, i32::from_be_bytes(self.bytes()?), self.bytes::<2>()?);
            let origin = (table != 0 && number != 0).then_some((table, number));
            columns.push(Described { name, type_oid, modifier, origin });
        }
        Ok(columns)
    }
}

/// A column of a result, as the server names it.
#[derive(Clone)]
pub(super) struct Described {
    pub name: String,
    pub type_oid: u32,
    pub modifier: i32,
    /// The OID of its table and its number there, unless it is computed.
    pub origin: Option<(u32, i16)>,
}

pub(super) fn garbled() -> Error {
    Error::new("the server's answer cannot be understood")
        .help("check that the port is that of a PostgreSQL server")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::failure::ServerError;

    #[test]
    fn damaged_messages_never_panic() {
        let row = b"\0\x02\xff\xff\xff\xff\0\0\0\x02hi";
        assert_eq!(Body(row).text_row().unwrap(), [None, Some("hi".to_owned())]);
        let description = b"\0\x01id\0\0\0\x40\0\0\x02\0\0\0\x17\0\x04\xff\xff\xff\xff\0\0";
        let [column] = &Body(description).row_description().unwrap()[..] else { panic!() };
        assert_eq!((column.type_oid, column.modifier, column.origin), (23, -1, Some((16384, 2))));
        let error = b"SERROR\0C42P01\0Mno table\0\0";
        assert_eq!(ServerError::parse(Body(error)).unwrap().code, "42P01");

        let mut random = fastrand::Rng::with_seed(5);
        for _ in datax_arrow_sql::fuzz::rounds(20_000) {
            let mut bytes = [&row[..], description, error][random.usize(..3)].to_vec();
            let at = random.usize(..bytes.len());
            assert!(Body(&row[..at.min(row.len() - 1)]).text_row().is_err());
            bytes[at] = random.u8(..);
            let _ = (Body(&bytes).text_row(), Body(&bytes).row_description());
            let _ = ServerError::parse(Body(&bytes));
        }
    }
}
