//! Parquet's mix of runs and bit-packing, for dictionary indices and definition levels.

/// Runs are looked for in whole blocks only, which costs next to nothing where there are none.
const BLOCK: usize = 32;

type Block = [u32; BLOCK];

/// Appends `value` seven bits at a time, as Parquet, Thrift and Snappy all do.
pub(super) fn varint(mut value: usize, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Appends the definition levels of a flat column, after their length in bytes.
/// `validity` has a bit for each row, and is read only if some rows are null and some are not.
pub(super) fn levels(rows: usize, nulls: usize, validity: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    out.extend([0; 4]);
    if nulls == 0 || nulls == rows {
        run(u32::from(nulls == 0), rows, 1, out);
    } else {
        varint(validity.len() << 1 | 1, out);
        out.extend_from_slice(validity);
    }
    let length = (out.len() - start - 4) as u32;
    out[start..start + 4].copy_from_slice(&length.to_le_bytes());
}

/// Appends indices into a dictionary of `entries` values, after their width in bits.
pub(super) fn indices(indices: &[u32], entries: usize, out: &mut Vec<u8>) {
    let width = index_width(entries);
    out.push(width as u8);
    let (mut blocks, rest) = indices.as_chunks::<BLOCK>();
    while let Some(first) = blocks.first() {
        let repeats = blocks.iter().take_while(|block| is_all(block, first[0])).count();
        let taken = if repeats > 0 {
            run(first[0], repeats * BLOCK, width, out);
            repeats
        } else {
            let mixed = blocks.iter().take_while(|block| !is_all(block, block[0])).count();
            varint((mixed * BLOCK / 8) << 1 | 1, out);
            PACKERS[width - 1](&blocks[..mixed], out);
            mixed
        };
        blocks = &blocks[taken..];
    }
    if !rest.is_empty() {
        let groups = rest.len().div_ceil(8);
        let mut padded = [0; BLOCK];
        padded[..rest.len()].copy_from_slice(rest);
        varint(groups << 1 | 1, out);
        let end = out.len() + groups * width;
        PACKERS[width - 1](&[padded], out);
        out.truncate(end);
    }
}

/// The bits that an index into a dictionary of `entries` values takes.
pub(super) fn index_width(entries: usize) -> usize {
    (entries.max(2) - 1).ilog2() as usize + 1
}

fn is_all(block: &Block, value: u32) -> bool {
    block.iter().fold(0, |difference, index| difference | (index ^ value)) == 0
}

fn run(value: u32, length: usize, width: usize, out: &mut Vec<u8>) {
    varint(length << 1, out);
    out.extend_from_slice(&value.to_le_bytes()[..width.div_ceil(8)]);
}

macro_rules! packers {
    ($($width:literal)*) => { [$(pack::<$width>),*] };
}

type Packer = fn(&[Block], &mut Vec<u8>);

/// Dictionaries are bounded in bytes, and stay far below 2^24 entries.
const PACKERS: [Packer; 24] =
    packers!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24);

/// With the width known, the loops unroll into constant shifts.
fn pack<const WIDTH: usize>(blocks: &[Block], out: &mut Vec<u8>) {
    out.reserve(blocks.len() * BLOCK / 8 * WIDTH);
    for group in blocks.as_flattened().as_chunks::<8>().0 {
        let mut words = [0u64; 4];
        for (position, index) in group.iter().enumerate() {
            let (word, shift) = (position * WIDTH / 64, position * WIDTH % 64);
            words[word] |= u64::from(*index) << shift;
            if shift + WIDTH > 64 {
                words[word + 1] |= u64::from(*index) >> (64 - shift);
            }
        }
        out.extend_from_slice(&words.map(u64::to_le_bytes).as_flattened()[..WIDTH]);
    }
}
