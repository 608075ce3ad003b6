//! A string that has been found in a section, and not yet read.

use gimli::Reader;

use super::{Metered, Position};

/// From its start on. It ends at a zero, or with these bytes.
#[derive(Clone, Copy)]
pub struct Text<'a>(pub Metered<'a>);

impl<'a> Text<'a> {
    /// A longer one is cut, since every name in a file may point into one endless string.
    pub const MAX_LEN: usize = 4096;

    pub fn at(mut section: Metered<'a>, offset: usize) -> gimli::Result<Self> {
        section.skip(offset).map(|()| Self(section))
    }

    pub fn position(self) -> Position {
        self.0.position()
    }

    pub fn read(self) -> gimli::Result<Vec<u8>> {
        self.read_at_most(Self::MAX_LEN)
    }

    pub fn read_at_most(self, most: usize) -> gimli::Result<Vec<u8>> {
        let Self(mut bytes) = self;
        bytes.truncate(bytes.len().min(most))?;
        bytes.truncate(bytes.find(0).unwrap_or(bytes.len()))?;
        Ok(bytes.to_slice()?.into())
    }
}
