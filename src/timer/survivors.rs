//! A map from indexes to the few entries that outlive a burst. It is made of many small hash maps,
//! because a single one would stop the loop each time that it grew or shrank.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

/// Each shard covers this many consecutive indexes.
const SHARD_WIDTH: usize = 2048;

type Shard<V> = HashMap<u32, V, BuildHasherDefault<IndexHasher>>;

pub(super) struct Survivors<V> {
    /// An empty shard is `None`, and the last one is never empty.
    shards: Vec<Option<Box<Shard<V>>>>,
    end: usize,
}

impl<V> Survivors<V> {
    pub fn new() -> Self {
        Self { shards: Vec::new(), end: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.shards.is_empty()
    }

    /// Every index in the map is below this.
    pub fn end(&self) -> usize {
        self.end
    }

    pub fn into_values(self) -> impl Iterator<Item = V> {
        self.shards.into_iter().flatten().flat_map(|shard| shard.into_values())
    }

    #[cold]
    #[inline(never)]
    pub fn get(&self, index: u32) -> Option<&V> {
        self.shards.get(index as usize / SHARD_WIDTH)?.as_ref()?.get(&index)
    }

    #[cold]
    #[inline(never)]
    pub fn get_mut(&mut self, index: u32) -> Option<&mut V> {
        self.shards.get_mut(index as usize / SHARD_WIDTH)?.as_mut()?.get_mut(&index)
    }

    #[cold]
    #[inline(never)]
    pub fn insert(&mut self, index: u32, value: V) {
        let shard = index as usize / SHARD_WIDTH;
        if self.shards.len() <= shard {
            self.shards.resize_with(shard + 1, || None);
        }
        self.shards[shard].get_or_insert_default().insert(index, value);
        self.end = self.end.max(index as usize + 1);
    }

    #[cold]
    #[inline(never)]
    pub fn remove(&mut self, index: u32) -> Option<V> {
        let place = self.shards.get_mut(index as usize / SHARD_WIDTH)?;
        let shard = place.as_mut()?;
        let value = shard.remove(&index)?;
        if shard.is_empty() {
            *place = None;
            self.trim();
        } else if shard.len() <= shard.capacity() / 8 {
            shard.shrink_to_fit();
        }
        Some(value)
    }

    fn trim(&mut self) {
        while self.shards.pop_if(|shard| shard.is_none()).is_some() {}
        if self.shards.len() <= self.shards.capacity() / 4 {
            self.shards.shrink_to_fit();
        }
        self.end = self.end.min(self.shards.len() * SHARD_WIDTH);
    }
}

/// Hashes an index with one multiplication. The wheel chooses the indexes, so the map does not need
/// the default hasher's defence against chosen keys.
#[derive(Default)]
struct IndexHasher(u64);

impl Hasher for IndexHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u32(byte.into()));
    }

    fn write_u32(&mut self, index: u32) {
        self.0 = (self.0 ^ u64::from(index)).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    }

    fn finish(&self) -> u64 {
        // The map picks a bucket by the low bits, and a product's high bits are the well mixed ones.
        self.0.rotate_left(26)
    }
}
