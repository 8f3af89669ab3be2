//! How far an event can be trusted.

use std::fmt;

/// How far an event can be trusted. It is ordered from best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Quality {
    /// Nothing speaks against it.
    #[default]
    Good,
    /// Its time, its source or a lack of fields puts it in doubt.
    Uncertain,
    /// Its device said so, or a number is outside its limits.
    Bad,
}

impl Quality {
    /// `good`, `uncertain` or `bad`.
    #[inline]
    pub fn name(self) -> &'static str {
        match self {
            Self::Good => "good",
            Self::Uncertain => "uncertain",
            Self::Bad => "bad",
        }
    }

    /// Takes a name in any letter case.
    pub(crate) fn from_name(name: &str) -> Option<Self> {
        let mut all = [Self::Good, Self::Uncertain, Self::Bad].into_iter();
        all.find(|quality| quality.name().eq_ignore_ascii_case(name))
    }

    /// Makes it no better than `other`.
    #[inline]
    pub(crate) fn lower_to(&mut self, other: Self) {
        *self = other.max(*self);
    }
}

impl fmt::Display for Quality {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
