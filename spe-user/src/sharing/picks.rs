//! Some of a short slice's items, chosen without a branch.

/// One bit for each item.
#[derive(Clone, Copy, Default)]
pub struct Picks(u64);

impl Picks {
    /// The longest slice.
    pub const ROOM: usize = u64::BITS as usize;

    /// Items are offered from the last to the first.
    #[inline]
    pub fn offer(&mut self, is_picked: bool) {
        self.0 = 2 * self.0 + u64::from(is_picked);
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    #[inline]
    pub fn among<T>(mut self, items: &[T]) -> impl Iterator<Item = &T> {
        std::iter::from_fn(move || {
            let item = items.get(self.0.trailing_zeros() as usize)?;
            self.0 &= self.0 - 1;
            Some(item)
        })
    }
}
