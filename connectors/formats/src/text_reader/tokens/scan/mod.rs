//! The first pass: finds the separators outside quotes, 64 bytes at a time.
//!
//! It takes every quote to open or close a field, and checks that as it goes. At the first byte
//! that puts this in doubt it stops, so that the exact parser can read that one record.

#[cfg(target_arch = "x86_64")]
mod x86;

use std::sync::atomic::{Ordering, compiler_fence};

use super::Dialect;

type Chunk = [u8; 64];

/// The instructions that the pass runs on.
#[derive(Clone, Copy, Debug)]
pub enum Kernel {
    Portable,
    #[cfg(target_arch = "x86_64")]
    X86(x86::Detected),
}

impl Kernel {
    /// Those that this CPU can run, from the slowest to the fastest.
    pub fn available() -> impl Iterator<Item = Self> {
        let kernels = std::iter::once(Self::Portable);
        #[cfg(target_arch = "x86_64")]
        let kernels = kernels.chain(x86::Detected::all().map(Self::X86));
        kernels
    }

    pub fn fastest() -> Self {
        Self::available().last().unwrap_or(Self::Portable)
    }
}

/// A field that the second pass has to look at: it ends a row, is quoted, or is rough.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct Mark(u32);

impl Mark {
    pub fn field(self) -> usize {
        (self.0 >> 1) as usize
    }

    /// Whether it has blanks to trim, a doubled quote or a line break.
    pub fn is_rough(self) -> bool {
        self.0 & 1 == 1
    }
}

/// The first pass for one dialect, with room for what it finds.
pub struct Scanner {
    kernel: Kernel,
    alphabet: Alphabet,
    separators: Vec<u32>,
    marks: Vec<Mark>,
}

#[derive(Clone, Copy)]
struct Alphabet {
    delimiter: u8,
    quote: Option<u8>,
    comment: Option<u8>,
    backslash: bool,
    trim: bool,
}

impl Scanner {
    /// None for a dialect that only the exact parser can read.
    pub fn new(dialect: &Dialect, kernel: Kernel) -> Option<Self> {
        let (&[delimiter], None) = (&dialect.delimiter[..], &dialect.terminator) else {
            return None;
        };
        let Dialect { quote, comment, backslash, trim, .. } = *dialect;
        let alphabet = Alphabet { delimiter, quote, comment, backslash, trim };
        Some(Self { kernel, alphabet, separators: Vec::new(), marks: Vec::new() })
    }

    /// Scans `bytes` from the record at `start`, up to the first doubt or the last whole chunk.
    /// Gives the position of the separator after each field, and the marked fields.
    pub fn scan(&mut self, bytes: &[u8], start: usize) -> (&[u32], &[Mark]) {
        let (fields, marks) = match self.kernel {
            Kernel::Portable => self.scan_with(bytes, start, matches, prefix_xor, write_positions),
            #[cfg(target_arch = "x86_64")]
            Kernel::X86(detected) => detected.scan(self, bytes, start),
        };
        (&self.separators[..fields], &self.marks[..marks])
    }

    /// Bit `i` of each mask speaks of byte `i` of the chunk.
    #[inline(always)]
    fn scan_with(
        &mut self,
        bytes: &[u8],
        start: usize,
        matches: impl Fn(&Chunk, u8) -> u64,
        prefix_xor: impl Fn(u64) -> u64,
        write_positions: impl Fn(u64, u32, &mut [u32]),
    ) -> (usize, usize) {
        let alphabet = self.alphabet;
        let (mut last_separators, mut last_closing) = (u64::MAX, 0);
        let (mut last_blanks, mut last_cr, mut last_inside) = (0, 0, 0u64);
        let mut rough_so_far = false;
        let (mut fields, mut marks, mut base) = (0, 0, start as u32);
        let after = |mask: u64, last: u64| mask << 1 | last >> 63;

        for chunk in bytes[start..].as_chunks::<64>().0 {
            let quotes = match alphabet.quote {
                Some(quote) => matches(chunk, quote),
                None => 0,
            };
            let inside = prefix_xor(quotes) ^ (last_inside >> 63).wrapping_neg();
            let (opening, closing) = (quotes & inside, quotes & !inside);
            let (cr, lf) = (matches(chunk, b'\r'), matches(chunk, b'\n'));
            let separators = (matches(chunk, alphabet.delimiter) | cr | lf) & !inside;
            let blanks = match alphabet.trim {
                true => (matches(chunk, b' ') | matches(chunk, b'\t')) & !separators,
                false => 0,
            };
            let (first_bytes, after_closing) =
                (after(separators, last_separators), after(closing, last_closing));
            let doubled = opening & after_closing;

            let mut doubt =
                (opening & !first_bytes & !after_closing) | (after_closing & !separators & !quotes);
            if let Some(comment) = alphabet.comment {
                let line_starts = first_bytes | after(blanks, last_blanks);
                doubt |= matches(chunk, comment) & line_starts & !inside;
            }
            if alphabet.backslash {
                doubt |= doubled | matches(chunk, b'\\');
            }
            let before_doubt = doubt.wrapping_sub(1) & !doubt;
            let ends = separators & !(lf & after(cr, last_cr)) & before_doubt;

            // An addition carries a bit from anywhere in a field to the separator that ends it.
            let flaws = (blanks & first_bytes) | doubled | ((cr | lf) & inside);
            let carried;
            (carried, rough_so_far) = (!separators).carrying_add(flaws, rough_so_far);
            let rough = carried | after(blanks, last_blanks);
            let marked = ends & (cr | lf | after_closing | rough);

            if self.separators.len() < fields + 64 {
                self.grow();
            }
            write_positions(ends, base, &mut self.separators[fields..]);
            write_each::<2, 2, _>(marked, &mut self.marks[marks..], |bits| {
                let lowest = bits & bits.wrapping_neg();
                let field = fields as u32 + (ends & lowest.wrapping_sub(1)).count_ones();
                Mark(field << 1 | u32::from(rough & lowest != 0))
            });
            fields += ends.count_ones() as usize;
            marks += marked.count_ones() as usize;
            if doubt != 0 {
                break;
            }
            (last_separators, last_closing) = (separators, closing);
            (last_blanks, last_cr, last_inside) = (blanks, cr, inside);
            base += 64;
        }
        (fields, marks)
    }

    #[cold]
    fn grow(&mut self) {
        let room = (2 * self.separators.len()).max(1024);
        self.separators.resize(room, 0);
        self.marks.resize(room, Mark::default());
    }
}

/// Writes one entry for each bit: `FIRST` at once, and then in groups of `N`. That spares a branch
/// that no CPU can predict. The entries past the last bit are garbage.
#[inline(always)]
fn write_each<const FIRST: usize, const N: usize, T>(
    mut bits: u64,
    room: &mut [T],
    entry: impl Fn(u64) -> T,
) {
    let write = |slots: &mut [T], bits: &mut u64| {
        for slot in slots {
            *slot = entry(*bits);
            // Keeps the compiler from gathering the entries into a vector, which is slower.
            compiler_fence(Ordering::Release);
            *bits &= bits.wrapping_sub(1);
        }
    };
    let (first, rest) = room[..64].split_at_mut(FIRST);
    write(first, &mut bits);
    for group in rest.as_chunks_mut::<N>().0 {
        if bits == 0 {
            break;
        }
        write(group, &mut bits);
    }
}

/// Writes `base` plus the index of each bit, and perhaps garbage after them.
#[inline(always)]
fn write_positions(bits: u64, base: u32, room: &mut [u32]) {
    write_each::<12, 4, _>(bits, room, |bits| base + bits.trailing_zeros());
}

/// The bytes of `chunk` that equal `byte`, eight at a time.
#[inline(always)]
fn matches(chunk: &Chunk, byte: u8) -> u64 {
    const LOW_BITS: u64 = u64::from_le_bytes([0x7f; 8]);
    const GATHER: u64 = 0x0102_0408_1020_4080;
    chunk.as_chunks::<8>().0.iter().enumerate().fold(0, |mask, (index, word)| {
        let difference = u64::from_le_bytes(*word) ^ u64::from_le_bytes([byte; 8]);
        let equal = !(((difference & LOW_BITS) + LOW_BITS) | difference | LOW_BITS);
        mask | ((equal >> 7).wrapping_mul(GATHER) >> 56) << (8 * index)
    })
}

/// Each bit becomes the parity of itself and all lower ones.
#[inline(always)]
fn prefix_xor(bits: u64) -> u64 {
    [1, 2, 4, 8, 16, 32].into_iter().fold(bits, |bits, shift| bits ^ bits << shift)
}
