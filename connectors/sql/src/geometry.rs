//! Geometry between WKB and MySQL's own form, which is a reference system and then plain WKB.
//!
//! WKB with a reference system is extended, as in PostGIS: a flag in its type, and then the number.

use arrow::array::{Array, BinaryArray, BinaryBuilder};
use datax_arrow_engine::Rejection;

const HAS_SRID: u32 = 0x2000_0000;
const LITTLE_ENDIAN: u8 = 1;
/// Collections may hold collections.
const DEEPEST: usize = 32;

/// Puts each of the `values` of a `column` through one of the two functions below.
pub fn convert(
    values: &BinaryArray,
    conversion: fn(&[u8], &mut Vec<u8>) -> Option<()>,
    column: usize,
    rejections: &mut Vec<Rejection>,
) -> BinaryArray {
    let (mut converted, mut out) =
        (BinaryBuilder::with_capacity(values.len(), values.value_data().len()), Vec::new());
    for (row, value) in values.iter().enumerate() {
        out.clear();
        let outcome = value.map(|value| conversion(value, &mut out));
        if outcome == Some(None) {
            let reason =
                "it is no shape of straight lines in two dimensions; a column of bytes can take it"
                    .to_owned();
            rejections.push(Rejection { row, column: Some(column), reason });
        }
        converted.append_option(outcome.flatten().map(|()| &out));
    }
    converted.finish()
}

/// Appends the WKB of a value of MySQL. `None` if it is none.
pub fn wkb_from_mysql(value: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let (srid, wkb) = value.split_first_chunk::<4>()?;
    let ([LITTLE_ENDIAN, a, b, c, d], body) = wkb.split_first_chunk::<5>()? else { return None };
    if *srid == [0; 4] {
        out.extend_from_slice(wkb);
        return Some(());
    }
    out.push(LITTLE_ENDIAN);
    out.extend((u32::from_le_bytes([*a, *b, *c, *d]) | HAS_SRID).to_le_bytes());
    out.extend_from_slice(srid);
    out.extend_from_slice(body);
    Some(())
}

/// Appends `wkb` in MySQL's form. `None` if it is damaged, curved, or has more than two dimensions.
pub fn mysql_from_wkb(wkb: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let start = out.len();
    out.extend([0; 4]);
    let mut copier = Copier { rest: wkb, is_little_endian: true, srid: [0; 4], out };
    copier.shape(0)?;
    copier.out[start..start + 4].copy_from_slice(&copier.srid);
    copier.rest.is_empty().then_some(())
}

/// Copies WKB in either byte order as little-endian WKB.
struct Copier<'a> {
    rest: &'a [u8],
    is_little_endian: bool,
    srid: [u8; 4],
    out: &'a mut Vec<u8>,
}

impl Copier<'_> {
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (bytes, rest) = self.rest.split_first_chunk::<N>()?;
        let mut bytes = *bytes;
        if !self.is_little_endian {
            bytes.reverse();
        }
        self.rest = rest;
        Some(bytes)
    }

    fn count(&mut self) -> Option<u32> {
        let bytes = self.take::<4>()?;
        self.out.extend(bytes);
        Some(u32::from_le_bytes(bytes))
    }

    fn points(&mut self, count: u32) -> Option<()> {
        for _ in 0..2 * u64::from(count) {
            let coordinate = self.take::<8>()?;
            self.out.extend(coordinate);
        }
        Some(())
    }

    fn line(&mut self) -> Option<()> {
        let count = self.count()?;
        self.points(count)
    }

    fn shape(&mut self, depth: usize) -> Option<()> {
        self.is_little_endian = self.take::<1>()? == [LITTLE_ENDIAN];
        let flagged = u32::from_le_bytes(self.take()?);
        if flagged & HAS_SRID != 0 {
            self.srid = self.take()?;
        }
        let kind = flagged & !HAS_SRID;
        self.out.push(LITTLE_ENDIAN);
        self.out.extend(kind.to_le_bytes());
        match kind {
            1 => self.points(1),
            2 => self.line(),
            3 => (0..self.count()?).try_for_each(|_| self.line()),
            4..=7 if depth < DEEPEST => (0..self.count()?).try_for_each(|_| self.shape(depth + 1)),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random_shape(random: &mut fastrand::Rng, depth: u32, out: &mut Vec<u8>) {
        let kind = if depth < 2 { random.u32(1..=7) } else { random.u32(1..=3) };
        out.push(1);
        out.extend(kind.to_le_bytes());
        let count = if kind == 1 { 1 } else { random.u32(..3) };
        if kind > 1 {
            out.extend(count.to_le_bytes());
        }
        for _ in 0..count {
            match kind {
                1 | 2 => out.extend(random.u128(..).to_le_bytes()),
                3 => out.extend([&1_u32.to_le_bytes()[..], &[7; 16]].concat()),
                _ => random_shape(random, depth + 1, out),
            }
        }
    }

    #[test]
    fn any_shape_comes_back_and_a_cut_one_is_refused() {
        let mut random = fastrand::Rng::with_seed(18);
        for round in 0..2000_u32 {
            let (mut value, mut wkb, mut back) =
                ((round % 2 * 4326).to_le_bytes().to_vec(), Vec::new(), Vec::new());
            random_shape(&mut random, 0, &mut value);
            wkb_from_mysql(&value, &mut wkb).unwrap();
            mysql_from_wkb(&wkb, &mut back).unwrap();
            assert_eq!(back, value);
            assert_eq!(mysql_from_wkb(&wkb[..random.usize(..wkb.len())], &mut back), None);
        }
    }

    #[test]
    fn big_endian_points_are_turned_round() {
        let wkb = [&[0, 0, 0, 0, 1][..], &1_f64.to_be_bytes(), &2_f64.to_be_bytes()].concat();
        let mut value = Vec::new();
        mysql_from_wkb(&wkb, &mut value).unwrap();
        assert_eq!(
            value,
            [&[0, 0, 0, 0, 1, 1, 0, 0, 0][..], &1_f64.to_le_bytes(), &2_f64.to_le_bytes()].concat()
        );
    }
}
