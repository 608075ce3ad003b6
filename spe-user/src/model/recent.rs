//! A map of bounded size that forgets what has gone longest without being written.

use std::hash::Hash;

use foldhash::HashMap;

/// Keeps at least the last `N` keys written, and at most `2 * N`.
///
/// Writes go to the young generation. When that is full it becomes the old one, and the old one
/// is dropped.
pub struct Recent<K, V, const N: usize> {
    young: HashMap<K, V>,
    old: HashMap<K, V>,
}

impl<K, V, const N: usize> Default for Recent<K, V, N> {
    fn default() -> Self {
        Self { young: HashMap::default(), old: HashMap::default() }
    }
}

impl<K: Copy + Eq + Hash, V: Default, const N: usize> Recent<K, V, N> {
    pub fn get(&self, key: K) -> Option<&V> {
        self.young.get(&key).or_else(|| self.old.get(&key))
    }

    #[inline]
    pub fn entry(&mut self, key: K) -> &mut V {
        if self.young.len() == N && !self.young.contains_key(&key) {
            self.old = std::mem::take(&mut self.young);
        }
        self.young.entry(key).or_insert_with(|| self.old.remove(&key).unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_in_use_outlasts_a_flood() {
        let mut map = Recent::<u32, u32, 4>::default();
        for key in 1..=100 {
            *map.entry(0) += 1;
            *map.entry(key) = key;
        }
        assert_eq!((map.get(0), map.get(100), map.get(1)), (Some(&100), Some(&100), None));
        assert!(map.young.len() + map.old.len() <= 8);
    }
}
