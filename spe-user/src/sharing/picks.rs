//! Some of a short slice's items, chosen without a branch.

use std::num::NonZero;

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
}

/// The indices of the picked items, in order.
impl Iterator for Picks {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        let first = NonZero::new(self.0)?.trailing_zeros();
        self.0 &= self.0 - 1;
        Some(first as usize)
    }
}
