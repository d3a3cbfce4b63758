//! The messages of `pgoutput`, in version 1 of its protocol. Only committed transactions are sent.

use std::ops::Range;

use datax_arrow_engine::{Error, Result};

use crate::protocol::{Body, garbled};

pub(super) enum Message {
    /// Where the transaction's commit is in the log, and when it was, in microseconds since 2000.
    Begin {
        offset: u64,
        time: i64,
    },
    /// With the offset after it.
    Commit(u64),
    /// It comes before the first row of a table, and again when that may have been altered.
    Relation {
        oid: u32,
        columns: Vec<String>,
    },
    /// These three have their values in [`Tuples`].
    Insert(u32),
    Update(u32),
    Delete(u32),
    Truncate(Vec<u32>),
    /// It says nothing about rows.
    Other,
}

#[derive(Clone, PartialEq)]
pub(super) enum Cell {
    Null,
    /// A large value that an update has left alone.
    Unchanged,
    /// Where its text is in the message.
    Text(Range<usize>),
}

/// The rows of the last message. One that it lacks is empty.
#[derive(Default)]
pub(super) struct Tuples {
    /// An update has it only if the key has changed, unless the replica identity is full.
    pub old: Vec<Cell>,
    pub new: Vec<Cell>,
}

pub(super) fn parse(bytes: &[u8], tuples: &mut Tuples) -> Result<Message> {
    let mut body = Body(bytes);
    Ok(match body.bytes()? {
        [b'B'] => Message::Begin {
            offset: u64::from_be_bytes(body.bytes()?),
            time: i64::from_be_bytes(body.bytes()?),
        },
        [b'C'] => {
            let _flags_and_start = body.bytes::<9>()?;
            Message::Commit(u64::from_be_bytes(body.bytes()?))
        }
        [b'R'] => {
            let (oid, _schema, _name, [_identity]) =
                (body.number()?, body.text()?, body.text()?, body.bytes()?);
            let mut columns = Vec::new();
            for _ in 0..u16::from_be_bytes(body.bytes()?) {
                let ([_flags], name, _type) = (body.bytes()?, body.text()?, body.bytes::<8>()?);
                columns.push(name);
            }
            Message::Relation { oid, columns }
        }
        [letter @ (b'I' | b'U' | b'D')] => {
            let oid = body.number()?;
            tuples.old.clear();
            tuples.new.clear();
            while !body.0.is_empty() {
                let cells = if body.bytes()? == [b'N'] { &mut tuples.new } else { &mut tuples.old };
                parse_tuple(&mut body, bytes.len(), cells)?;
            }
            match letter {
                b'I' => Message::Insert(oid),
                b'U' => Message::Update(oid),
                _ => Message::Delete(oid),
            }
        }
        [b'T'] => {
            let (count, [_options]) = (body.number()?, body.bytes()?);
            Message::Truncate((0..count).map(|_| body.number()).collect::<Result<_>>()?)
        }
        // A type's name, and the origin of a transaction.
        [b'Y' | b'O'] => Message::Other,
        [letter] => {
            return Err(Error::new(format!(
                "the log has a message of the unknown kind {:?}",
                char::from(letter)
            ))
            .help("please report this, with the server's version"));
        }
    })
}

fn parse_tuple(body: &mut Body<'_>, end: usize, cells: &mut Vec<Cell>) -> Result<()> {
    for _ in 0..u16::from_be_bytes(body.bytes()?) {
        cells.push(match body.bytes()? {
            [b'n'] => Cell::Null,
            [b'u'] => Cell::Unchanged,
            [b't'] => {
                let length = body.number()? as usize;
                let start = end - body.0.len();
                body.0.split_off(..length).ok_or_else(garbled)?;
                Cell::Text(start..start + length)
            }
            _ => return Err(garbled()),
        });
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const UPDATE: &[u8] = b"U\0\0\x40\0K\0\x02t\0\0\0\x011nN\0\x02t\0\0\0\x0212u";

    #[test]
    fn an_update_has_both_rows_and_damage_never_panics() {
        let tuples = &mut Tuples::default();
        assert!(matches!(parse(UPDATE, tuples).unwrap(), Message::Update(16384)));
        assert!(tuples.old == [Cell::Text(13..14), Cell::Null]);
        assert!(tuples.new == [Cell::Text(23..25), Cell::Unchanged]);
        assert!(parse(b"?", tuples).is_err());
        let mut random = fastrand::Rng::with_seed(4);
        for _ in datax_arrow_sql::fuzz::rounds(20_000) {
            let mut bytes = UPDATE[..random.usize(1..=UPDATE.len())].to_vec();
            bytes[0] = b"BCRIUDT"[random.usize(..7)];
            let at = random.usize(..bytes.len());
            bytes[at] = random.u8(..);
            if let Ok(Message::Insert(_) | Message::Update(_) | Message::Delete(_)) =
                parse(&bytes, tuples)
            {
                for cell in tuples.old.iter().chain(&tuples.new) {
                    assert!(!matches!(cell, Cell::Text(span) if span.end > bytes.len()));
                }
            }
        }
    }
}
