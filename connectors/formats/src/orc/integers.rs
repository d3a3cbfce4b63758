//! The run-length encodings of ORC. Each function decodes one run, or encodes a whole slice.

/// The bit widths that five bits of a header can name.
const WIDTHS: [u32; 32] = [
    1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 26, 28,
    30, 32, 40, 48, 56, 64,
];
const LONGEST_RUN: usize = 512;
/// No run takes more: its values, a patch list and a header.
pub const MAX_RUN_BYTES: usize = LONGEST_RUN * 8 + 512;

const SHORT_REPEAT: u8 = 0;
const DIRECT: u8 = 1;
const PATCHED_BASE: u8 = 2;
const DELTA: u8 = 3;

fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

fn from_zigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}

fn stored(value: i64, is_signed: bool) -> u64 {
    if is_signed { zigzag(value) } else { value as u64 }
}

fn restored(value: u64, is_signed: bool) -> i64 {
    if is_signed { from_zigzag(value) } else { value as i64 }
}

fn byte(input: &mut &[u8]) -> Option<u8> {
    input.split_off_first().copied()
}

fn big_endian(input: &mut &[u8], length: usize) -> Option<u64> {
    Some(input.split_off(..length)?.iter().fold(0, |sum, byte| sum << 8 | u64::from(*byte)))
}

#[inline]
fn varint(input: &mut &[u8]) -> Option<u128> {
    let mut value = 0;
    for shift in (0..128).step_by(7) {
        let byte = byte(input)?;
        value |= u128::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

#[inline]
fn push_varint(mut value: u128, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// The digits of a decimal.
#[inline]
pub fn decode_decimal(input: &mut &[u8]) -> Option<i128> {
    varint(input).map(|value| (value >> 1) as i128 ^ -((value & 1) as i128))
}

#[inline]
pub fn encode_decimal(value: i128, out: &mut Vec<u8>) {
    push_varint(((value << 1) ^ (value >> 127)) as u128, out);
}

/// Appends `count` values of `width` bits, which start with their highest.
fn unpack(input: &mut &[u8], width: u32, count: usize, out: &mut Vec<i64>) -> Option<()> {
    let mut bytes = input.split_off(..(count * width as usize).div_ceil(8))?.iter();
    let (mut held, mut bits) = (0u128, 0);
    out.extend((0..count).map(|_| {
        while bits < width {
            held = held << 8 | u128::from(bytes.next().copied().unwrap_or_default());
            bits += 8;
        }
        bits -= width;
        ((held >> bits) as u64 & u64::MAX >> (64 - width)) as i64
    }));
    Some(())
}

fn pack(values: impl Iterator<Item = u64>, width: u32, out: &mut Vec<u8>) {
    let (mut held, mut bits) = (0u128, 0);
    for value in values {
        held = held << width | u128::from(value);
        bits += width;
        if bits >= 64 {
            bits -= 64;
            out.extend_from_slice(&((held >> bits) as u64).to_be_bytes());
        }
    }
    let rest = ((held << (64 - bits)) as u64).to_be_bytes();
    out.extend_from_slice(&rest[..bits.div_ceil(8) as usize]);
}

/// The code of the narrowest width that has `bits`.
fn width_code(bits: u32) -> usize {
    WIDTHS.partition_point(|width| *width < bits)
}

pub fn decode_bytes(input: &mut &[u8], out: &mut Vec<u8>) -> Option<()> {
    match byte(input)? as i8 {
        repeats @ 0.. => out.extend(std::iter::repeat_n(byte(input)?, repeats as usize + 3)),
        literals => out.extend_from_slice(input.split_off(..usize::from(literals.unsigned_abs()))?),
    }
    Some(())
}

pub fn encode_bytes(mut values: &[u8], out: &mut Vec<u8>) {
    while let Some(first) = values.first() {
        let mut length = values.iter().take(130).take_while(|value| *value == first).count();
        if length >= 3 {
            out.extend([length as u8 - 3, *first]);
        } else {
            let run = values.windows(3).take(128).position(|three| three == [three[0]; 3]);
            length = run.unwrap_or(values.len().min(128));
            out.push((length as u8).wrapping_neg());
            out.extend_from_slice(&values[..length]);
        }
        values = &values[length..];
    }
}

/// The encoding of Hive 0.11.
pub fn decode_v1(input: &mut &[u8], is_signed: bool, out: &mut Vec<i64>) -> Option<()> {
    match byte(input)? as i8 {
        repeats @ 0.. => {
            let step = i64::from(byte(input)? as i8);
            let first = restored(varint(input)? as u64, is_signed);
            out.extend((0..i64::from(repeats) + 3).map(|at| first.wrapping_add(at * step)));
        }
        literals => {
            for _ in 0..literals.unsigned_abs() {
                out.push(restored(varint(input)? as u64, is_signed));
            }
        }
    }
    Some(())
}

pub fn decode_v2(input: &mut &[u8], is_signed: bool, out: &mut Vec<i64>) -> Option<()> {
    let header = byte(input)?;
    if header >> 6 == SHORT_REPEAT {
        let value = big_endian(input, usize::from(header >> 3 & 7) + 1)?;
        out.extend(std::iter::repeat_n(restored(value, is_signed), usize::from(header & 7) + 3));
        return Some(());
    }
    let code = usize::from(header >> 1 & 31);
    let count = (usize::from(header & 1) << 8 | usize::from(byte(input)?)) + 1;
    let start = out.len();
    match header >> 6 {
        DIRECT => {
            unpack(input, WIDTHS[code], count, out)?;
            out[start..].iter_mut().for_each(|value| *value = restored(*value as u64, is_signed));
        }
        PATCHED_BASE => decode_patched(input, WIDTHS[code], count, out)?,
        _ => {
            let first = restored(varint(input)? as u64, is_signed);
            let step = from_zigzag(varint(input)? as u64);
            let stepped = if code == 0 { count } else { 2 };
            out.extend((0..stepped as i64).map(|at| first.wrapping_add(step.wrapping_mul(at))));
            unpack(input, WIDTHS[code], count.checked_sub(stepped)?, out)?;
            let sign = if step < 0 { -1 } else { 1 };
            for at in start + stepped..out.len() {
                out[at] = out[at - 1].wrapping_add(out[at].wrapping_mul(sign));
            }
        }
    }
    Some(())
}

/// Offsets from a base, of which a few large ones get their high bits from a list of patches.
fn decode_patched(input: &mut &[u8], width: u32, count: usize, out: &mut Vec<i64>) -> Option<()> {
    let (third, fourth) = (byte(input)?, byte(input)?);
    let (base_bytes, patch_width) = (usize::from(third >> 5) + 1, WIDTHS[usize::from(third & 31)]);
    let (gap_width, patches) = (u32::from(fourth >> 5) + 1, usize::from(fourth & 31));
    let (base, sign) = (big_endian(input, base_bytes)?, 1 << (8 * base_bytes - 1));
    let base = if base & sign == 0 { base as i64 } else { -((base ^ sign) as i64) };
    let start = out.len();
    unpack(input, width, count, out)?;
    unpack(input, *WIDTHS.get(width_code(gap_width + patch_width))?, patches, out)?;
    let (values, list) = out[start..].split_at_mut(count);
    let mut at = 0;
    for entry in list {
        let gap = *entry as u64 >> patch_width;
        at += gap as usize;
        *values.get_mut(at)? |= (*entry as u64 ^ gap << patch_width).unbounded_shl(width) as i64;
    }
    values.iter_mut().for_each(|value| *value = value.wrapping_add(base));
    out.truncate(start + count);
    Some(())
}

/// Writes stretches with one step as runs, sorted ones as their differences, and the rest as it is.
pub fn encode_v2(values: &[i64], is_signed: bool, out: &mut Vec<u8>) {
    // A shorter run saves less than the two headers that it costs.
    const SHORTEST_RUN: usize = 12;
    for block in values.chunks(LONGEST_RUN) {
        let (mut written, mut start) = (0, 0);
        while start + 1 < block.len() {
            let step = block[start + 1].checked_sub(block[start]);
            let steps =
                block[start..].windows(2).take_while(|two| two[1].checked_sub(two[0]) == step);
            let end = start + steps.count() + 1;
            if let Some(step) = step.filter(|_| end - start >= SHORTEST_RUN) {
                encode_literals(&block[written..start], is_signed, out);
                push_header(DELTA, 0, end - start, out);
                push_varint(stored(block[start], is_signed).into(), out);
                push_varint(zigzag(step).into(), out);
                written = end;
            }
            start = written.max(end - 1);
        }
        encode_literals(&block[written..], is_signed, out);
    }
}

fn push_header(kind: u8, code: usize, count: usize, out: &mut Vec<u8>) {
    out.extend_from_slice(
        &(u16::from(kind) << 14 | (code as u16) << 9 | (count as u16 - 1)).to_be_bytes(),
    );
}

fn encode_literals(values: &[i64], is_signed: bool, out: &mut Vec<u8>) {
    // Readers unpack whole bytes and their halves fastest, and codecs find more repeats in them.
    let code_for = |all: u64| match 64 - all.leading_zeros() {
        bits @ ..=8 => width_code(bits.next_power_of_two()),
        bits => width_code(bits.next_multiple_of(8)),
    };
    let Some(first) = values.first() else { return };
    let plain = code_for(values.iter().fold(0, |all, value| all | stored(*value, is_signed)));
    // The first step's sign is that of them all, and readers disagree about a first step of zero.
    let step =
        values.get(1).and_then(|second| second.checked_sub(*first)).filter(|_| values.len() > 2);
    let is_sorted = match step {
        Some(1..) => values.is_sorted(),
        Some(..=-1) => values.is_sorted_by(|a, b| a >= b),
        _ => false,
    };
    let gaps = || values[1..].windows(2).map(|two| two[0].abs_diff(two[1]));
    // Code 0 stands for a fixed step here.
    let code = is_sorted.then(|| code_for(gaps().fold(0, |all, gap| all | gap)).max(1));
    match step.zip(code.filter(|code| *code < plain)) {
        Some((step, code)) => {
            push_header(DELTA, code, values.len(), out);
            push_varint(stored(*first, is_signed).into(), out);
            push_varint(zigzag(step).into(), out);
            pack(gaps(), WIDTHS[code], out);
        }
        None => {
            push_header(DIRECT, plain, values.len(), out);
            pack(values.iter().map(|value| stored(*value, is_signed)), WIDTHS[plain], out);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn all<T>(
        mut input: &[u8],
        run: impl Fn(&mut &[u8], &mut Vec<T>) -> Option<()>,
    ) -> Option<Vec<T>> {
        let mut values = Vec::new();
        while !input.is_empty() {
            let before = input.len();
            run(&mut input, &mut values)?;
            assert!(before - input.len() <= MAX_RUN_BYTES);
        }
        Some(values)
    }

    #[test]
    fn integers_and_bytes_come_back() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..400 {
            let mut values: Vec<i64> = Vec::new();
            for _ in 0..random.usize(..6) {
                let mut value = random.i64(..) >> random.u32(..64);
                let (step, noise) =
                    (random.i64(-2..3), random.i64(..) >> random.u32(..64) & i64::MAX);
                let noise = if random.bool() { noise } else { 0 };
                values.extend((0..random.usize(1..30).pow(2)).map(|_| {
                    value = value
                        .wrapping_add(step.wrapping_mul(1i64.wrapping_add(random.i64(0..=noise))));
                    value
                }));
            }
            values.extend([i64::MIN, i64::MAX, i64::MIN].iter().take(random.usize(..4)));
            let (is_signed, mut encoded) = (random.bool(), Vec::new());
            encode_v2(&values, is_signed, &mut encoded);
            assert_eq!(
                all(&encoded, |input, out| decode_v2(input, is_signed, out)).unwrap(),
                values
            );

            let (bytes, mut encoded): (Vec<u8>, _) =
                (values.iter().map(|v| *v as u8).collect(), Vec::new());
            encode_bytes(&bytes, &mut encoded);
            assert_eq!(all(&encoded, decode_bytes).unwrap(), bytes);
        }
    }

    #[test]
    fn a_patched_run_has_a_base_with_a_sign() {
        // Offsets 1, 2, 3 of two bits from -5. The second gets the high bits 1001.
        let run = [0b1000_0010, 2, 0b0000_0011, 0b0000_0001, 0x85, 0b0110_1100, 0b1100_1000];
        assert_eq!(all(&run, |input, out| decode_v2(input, true, out)).unwrap(), [-4, 33, -2]);
    }

    #[test]
    fn no_bytes_make_a_decoder_panic() {
        let mut random = fastrand::Rng::with_seed(5);
        let mut decoded = 0;
        for _ in 0..20_000 {
            let bytes: Vec<u8> =
                (0..random.usize(1..40)).map(|_| random.u8(..) >> (random.u32(..3) * 3)).collect();
            for decode in [decode_v1, decode_v2] {
                decoded +=
                    all(&bytes, |input, out| decode(input, true, out)).map_or(0, |all| all.len());
            }
        }
        assert!(decoded > 0);
    }
}
