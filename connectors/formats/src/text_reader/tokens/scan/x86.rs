//! The steps of the first pass in AVX2 and in AVX-512.

use std::arch::x86_64::*;
use std::mem::transmute;

use super::{Chunk, Scanner, write_positions};

/// Proof that this CPU has what one of the two versions is compiled for.
#[derive(Clone, Copy, Debug)]
pub struct Detected {
    avx512: bool,
}

impl Detected {
    pub(super) fn all() -> impl Iterator<Item = Self> {
        let avx2 = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("pclmulqdq")
            && is_x86_feature_detected!("popcnt");
        let avx512 = avx2
            && is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512vbmi2");
        [avx2.then_some(Self { avx512: false }), avx512.then_some(Self { avx512 })]
            .into_iter()
            .flatten()
    }

    pub(super) fn scan(self, scanner: &mut Scanner, bytes: &[u8], start: usize) -> (usize, usize) {
        let scan = if self.avx512 { scan_avx512 } else { scan_avx2 };
        // SAFETY: only `all` makes a `Detected`, once it has seen every feature of that version.
        unsafe { scan(scanner, bytes, start) }
    }
}

#[target_feature(enable = "avx2,bmi1,pclmulqdq,popcnt")]
fn scan_avx2(scanner: &mut Scanner, bytes: &[u8], start: usize) -> (usize, usize) {
    let matches = |chunk: &Chunk, byte: u8| {
        // SAFETY: both types are 64 plain bytes, of which any pattern is valid.
        let [low, high] = unsafe { transmute::<Chunk, [__m256i; 2]>(*chunk) };
        let mask = |half| {
            let equal = _mm256_cmpeq_epi8(half, _mm256_set1_epi8(byte as i8));
            u64::from(_mm256_movemask_epi8(equal) as u32)
        };
        mask(low) | mask(high) << 32
    };
    scanner.scan_with(bytes, start, matches, |bits| prefix_xor(bits), write_positions)
}

#[target_feature(enable = "avx512f,avx512bw,avx512vbmi2,bmi1,pclmulqdq,popcnt")]
fn scan_avx512(scanner: &mut Scanner, bytes: &[u8], start: usize) -> (usize, usize) {
    // SAFETY: both types are 64 plain bytes, of which any pattern is valid.
    let load = |chunk: &Chunk| unsafe { transmute::<Chunk, __m512i>(*chunk) };
    let matches =
        |chunk: &Chunk, byte: u8| _mm512_cmpeq_epi8_mask(load(chunk), _mm512_set1_epi8(byte as i8));
    let indices = load(&std::array::from_fn(|index| index as u8));
    let write_positions = |bits: u64, base: u32, room: &mut [u32]| {
        let mut packed = _mm512_maskz_compress_epi8(bits, indices);
        for (done, group) in room[..64].as_chunks_mut::<16>().0.iter_mut().enumerate() {
            let widened = _mm512_cvtepu8_epi32(_mm512_castsi512_si128(packed));
            let positions = _mm512_add_epi32(widened, _mm512_set1_epi32(base as i32));
            // SAFETY: both types are 64 plain bytes, of which any pattern is valid.
            *group = unsafe { transmute::<__m512i, [u32; 16]>(positions) };
            if bits.count_ones() as usize <= 16 * (done + 1) {
                break;
            }
            packed = _mm512_alignr_epi32::<4>(packed, packed);
        }
    };
    scanner.scan_with(bytes, start, matches, |bits| prefix_xor(bits), write_positions)
}

/// A carry-less product with all ones.
#[inline]
#[target_feature(enable = "pclmulqdq")]
fn prefix_xor(bits: u64) -> u64 {
    let product = _mm_clmulepi64_si128::<0>(_mm_set_epi64x(0, bits as i64), _mm_set1_epi8(-1));
    _mm_cvtsi128_si64(product) as u64
}
