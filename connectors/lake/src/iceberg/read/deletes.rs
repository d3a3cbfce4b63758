//! The three kinds of deletes: positions, deletion vectors, and values that rows are equal to.

use datax_arrow_engine::{Error, Result};
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use crate::iceberg::spec::{Content, DataFile};

/// The ids of the two columns in a file of positions.
pub(super) const PATH_COLUMN: i32 = 2_147_483_546;
pub(super) const POSITION_COLUMN: i32 = 2_147_483_545;

const VECTOR_MAGIC: [u8; 4] = [0xD1, 0xD3, 0x39, 0x64];

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Delete {
    pub(super) path: String,
    pub(super) size: u64,
    pub(super) records: u64,
    pub(super) kind: Kind,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Kind {
    Positions,
    /// Where it starts in its file, and its length.
    Vector(u64, u64),
    /// The ids of the columns that are compared.
    Equality(Vec<i32>),
}

impl Delete {
    pub(super) fn new(file: &DataFile) -> Result<Self> {
        let kind = match (file.content, file.vector) {
            (Content::PositionDeletes, Some((start, length))) if file.referenced_file.is_some() => {
                Kind::Vector(start, length)
            }
            (Content::PositionDeletes, None) => Kind::Positions,
            (Content::EqualityDeletes, _) if !file.equality_ids.is_empty() => {
                Kind::Equality(file.equality_ids.clone())
            }
            _ => return Err(corrupt("does not say what it deletes").at(&file.path)),
        };
        Ok(Self { path: file.path.clone(), size: file.size, records: file.records, kind })
    }
}

/// The positions in a deletion vector: its length, a mark, a bitmap, and a checksum of those two.
pub(super) fn decode_vector(blob: &[u8]) -> Result<RoaringTreemap> {
    let decode = || {
        let (length, rest) = blob.split_first_chunk()?;
        let (body, checksum) = rest.split_last_chunk()?;
        let is_whole = u32::from_be_bytes(*length) as usize == body.len()
            && u32::from_be_bytes(*checksum) == crc32fast::hash(body);
        RoaringTreemap::deserialize_from(body.strip_prefix(&VECTOR_MAGIC).filter(|_| is_whole)?)
            .ok()
    };
    decode().ok_or_else(|| corrupt("has a corrupt deletion vector"))
}

pub(super) fn corrupt(what: &str) -> Error {
    Error::new(format!("the file of deletes {what}"))
        .help("check that the tool that wrote the table can read it")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_vector_with_any_byte_changed_is_refused() {
        let mut random = fastrand::Rng::with_seed(4);
        let positions: RoaringTreemap = (0..300).map(|_| random.u64(..1 << 34)).collect();
        let mut body = VECTOR_MAGIC.to_vec();
        positions.serialize_into(&mut body).unwrap();
        let (length, checksum) = (body.len() as u32, crc32fast::hash(&body));
        let blob = [&length.to_be_bytes()[..], &body, &checksum.to_be_bytes()].concat();
        assert_eq!(decode_vector(&blob).unwrap(), positions);
        for at in 0..blob.len() {
            let mut changed = blob.clone();
            changed[at] ^= random.u8(1..);
            assert!(decode_vector(&changed).is_err() && decode_vector(&blob[..at]).is_err());
        }
    }
}
