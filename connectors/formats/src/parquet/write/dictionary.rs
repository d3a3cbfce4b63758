//! Gives each distinct value of a column chunk a number, in the order in which they are met.

use super::key::{Key, Number, mix};

const EMPTY: u32 = u32::MAX;

/// A hash table that is at most a quarter full, so that the first probe nearly always settles it.
struct Table<K> {
    slots: Vec<u32>,
    keys: Vec<K>,
}

impl<K: Key> Table<K> {
    fn new(keys: Vec<K>) -> Self {
        let slots = vec![EMPTY; (4 * keys.len() + 1).next_power_of_two().max(256)];
        let mut table = Self { slots, keys };
        for index in 0..table.keys.len() {
            if let Err(slot) = table.find(table.keys[index], |_| false) {
                table.slots[slot] = index as u32;
            }
        }
        table
    }

    /// The index of an entry with `key` that `confirm` accepts, or else the slot for a new one.
    #[inline]
    fn find(&self, key: K, confirm: impl Fn(u32) -> bool) -> Result<u32, usize> {
        let mask = self.slots.len() - 1;
        let mut slot = key.hash() as usize & mask;
        loop {
            let index = self.slots[slot];
            match self.keys.get(index as usize) {
                None => return Err(slot),
                Some(found) if *found == key && confirm(index) => return Ok(index),
                Some(_) => slot = (slot + 1) & mask,
            }
        }
    }

    #[cold]
    fn insert(&mut self, slot: usize, key: K) -> u32 {
        let index = self.keys.len() as u32;
        self.slots[slot] = index;
        self.keys.push(key);
        if 4 * self.keys.len() > self.slots.len() {
            *self = Self::new(std::mem::take(&mut self.keys));
        }
        index
    }

    fn memory(&self) -> usize {
        size_of_val(&*self.slots) + size_of_val(&*self.keys)
    }
}

/// The distinct values of a column of numbers.
pub(super) struct NumberDictionary<T: Number> {
    pub entries: Vec<T>,
    lookup: Lookup<T::Key>,
    max_slots: usize,
}

enum Lookup<K> {
    /// A slot for every integer from `base` on.
    Direct {
        base: i64,
        slots: Vec<u32>,
    },
    Hashed(Table<K>),
}

impl<T: Number> NumberDictionary<T> {
    /// A dictionary that hashes once a slot for each integer in its range takes over `bytes`.
    pub fn new(bytes: usize) -> Self {
        let lookup = Lookup::Direct { base: 0, slots: Vec::new() };
        Self { entries: Vec::new(), lookup, max_slots: bytes / size_of::<u32>() }
    }

    /// Writes the index of each value to `indices`, which is as long.
    pub fn index(&mut self, values: &[T], indices: &mut [u32]) {
        let mut done = 0;
        while done < values.len() {
            let pairs = values[done..].iter().zip(&mut indices[done..]);
            match &mut self.lookup {
                Lookup::Direct { base, slots } => {
                    let (base, slots) = (*base, slots.as_mut_slice());
                    for (value, index) in pairs {
                        let offset = value.integer().map(|integer| integer.wrapping_sub(base));
                        let Some(slot) = offset.and_then(|at| slots.get_mut(at as usize)) else {
                            break;
                        };
                        if *slot == EMPTY {
                            *slot = self.entries.len() as u32;
                            self.entries.push(*value);
                        }
                        *index = *slot;
                        done += 1;
                    }
                }
                Lookup::Hashed(table) => {
                    return pairs.for_each(|(value, index)| {
                        *index = table.find(value.key(), |_| true).unwrap_or_else(|slot| {
                            self.entries.push(*value);
                            table.insert(slot, value.key())
                        });
                    });
                }
            }
            if done < values.len() {
                self.lookup = self.direct_lookup(&values[done..]).unwrap_or_else(|| {
                    Lookup::Hashed(Table::new(self.entries.iter().map(|v| v.key()).collect()))
                });
            }
        }
    }

    /// Slots for the entries and for `coming`, with room to spare on both sides.
    fn direct_lookup(&self, coming: &[T]) -> Option<Lookup<T::Key>> {
        let (mut least, mut most) = (i64::MAX, i64::MIN);
        for value in self.entries.iter().chain(coming) {
            (least, most) = (least.min(value.integer()?), most.max(value.integer()?));
        }
        let span = most.checked_sub(least).filter(|span| *span < self.max_slots as i64 / 2)? + 1;
        let base = least.wrapping_sub(span / 2);
        let mut slots = vec![EMPTY; 2 * span as usize];
        for (index, entry) in self.entries.iter().enumerate() {
            slots[entry.integer()?.wrapping_sub(base) as usize] = index as u32;
        }
        Some(Lookup::Direct { base, slots })
    }

    /// Whether the values lie so close together that only so many can ever be distinct.
    pub fn is_dense(&self) -> bool {
        matches!(self.lookup, Lookup::Direct { .. })
    }

    pub fn memory(&self) -> usize {
        size_of_val(&*self.entries)
            + match &self.lookup {
                Lookup::Direct { slots, .. } => size_of_val(&**slots),
                Lookup::Hashed(table) => table.memory(),
            }
    }
}

/// The longest string that fits in a key beside its length.
const SHORT: usize = 23;

/// For each length, the bits of a key that hold the string.
const MASKS: [[u64; 3]; SHORT + 1] = {
    let mut masks = [[0; 3]; SHORT + 1];
    let mut byte = 0;
    while byte < SHORT {
        masks[byte + 1] = masks[byte];
        masks[byte + 1][byte / 8] |= 0xFF << (byte % 8 * 8);
        byte += 1;
    }
    masks
};

/// The distinct values of a column of strings, laid out as in an Arrow array.
pub(super) struct StringDictionary {
    pub offsets: Vec<i32>,
    pub data: Vec<u8>,
    table: Table<[u64; 3]>,
}

impl StringDictionary {
    pub fn new() -> Self {
        Self { offsets: vec![0], data: Vec::new(), table: Table::new(Vec::new()) }
    }

    pub fn get(&self, index: u32) -> &[u8] {
        let index = index as usize;
        &self.data[self.offsets[index] as usize..self.offsets[index + 1] as usize]
    }

    /// Writes the index of each string to `indices`, which has room for exactly these.
    pub fn index(&mut self, offsets: &[i32], data: &[u8], indices: &mut [u32]) {
        for (&[start, end], index) in offsets.array_windows().zip(indices) {
            let (start, end) = (start as usize, end as usize);
            // Reading past the string and masking avoids a branch on its length.
            let found = match data[start..].first_chunk() {
                Some(window) if end - start <= SHORT => {
                    self.table.find(short_key(window, end - start), |_| true).ok()
                }
                _ => None,
            };
            *index = found.unwrap_or_else(|| self.index_of(&data[start..end]));
        }
    }

    #[inline(never)]
    fn index_of(&mut self, value: &[u8]) -> u32 {
        let key = match value.last_chunk::<{ SHORT + 1 }>() {
            Some(tail) => {
                let words = value.as_chunks().0.iter().chain(tail.last_chunk());
                let digest = words.fold(0, |sum, word| mix(sum ^ u64::from_le_bytes(*word)));
                [digest, value.len() as u64, u64::MAX]
            }
            None => {
                let mut window = [0; SHORT + 1];
                window[..value.len()].copy_from_slice(value);
                short_key(&window, value.len())
            }
        };
        self.table.find(key, |index| self.get(index) == value).unwrap_or_else(|slot| {
            self.data.extend_from_slice(value);
            self.offsets.push(self.data.len() as i32);
            self.table.insert(slot, key)
        })
    }

    pub fn memory(&self) -> usize {
        size_of_val(&*self.offsets) + self.data.len() + self.table.memory()
    }
}

#[inline]
fn short_key(window: &[u8; SHORT + 1], length: usize) -> [u64; 3] {
    let word = |at: usize| u64::from_le_bytes(window.as_chunks().0[at]) & MASKS[length][at];
    [word(0), word(1), word(2) | (length as u64) << 56]
}
