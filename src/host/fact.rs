//! What reading one attribute gave, and a cell that reads it only once.

use std::cell::OnceCell;

use nix::errno::Errno;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fact<T> {
    Known(T),
    /// The device has no such attribute, as a soft RoCE device has no NUMA node.
    Absent,
    /// The device is in another network namespace, from where sysfs does not show this.
    OutOfSight,
    Unreadable,
}

impl<T> Fact<T> {
    /// The result of reading a file, link or directory of sysfs.
    pub(crate) fn from_read(result: nix::Result<T>) -> Self {
        match result {
            Ok(value) => Self::Known(value),
            // These are the answers with which drivers say that an attribute does not apply.
            Err(Errno::ENOENT | Errno::EINVAL | Errno::EOPNOTSUPP | Errno::ENODATA) => Self::Absent,
            Err(_) => Self::Unreadable,
        }
    }

    pub(crate) fn known(self) -> Option<T> {
        match self {
            Self::Known(value) => Some(value),
            Self::Absent | Self::OutOfSight | Self::Unreadable => None,
        }
    }

    pub(crate) fn is_unreadable(&self) -> bool {
        matches!(self, Self::Unreadable)
    }

    pub(crate) fn map<U>(self, convert: impl FnOnce(T) -> U) -> Fact<U> {
        self.filter_map(|value| Some(convert(value)))
    }

    /// Like `map`, but a value for which `convert` gives `None` counts as absent.
    pub(crate) fn filter_map<U>(self, convert: impl FnOnce(T) -> Option<U>) -> Fact<U> {
        self.and_then(|value| convert(value).into())
    }

    pub(crate) fn and_then<U>(self, next: impl FnOnce(T) -> Fact<U>) -> Fact<U> {
        match self {
            Self::Known(value) => next(value),
            Self::Absent => Fact::Absent,
            Self::OutOfSight => Fact::OutOfSight,
            Self::Unreadable => Fact::Unreadable,
        }
    }

    fn as_ref(&self) -> Fact<&T> {
        match self {
            Self::Known(value) => Fact::Known(value),
            Self::Absent => Fact::Absent,
            Self::OutOfSight => Fact::OutOfSight,
            Self::Unreadable => Fact::Unreadable,
        }
    }
}

impl Fact<bool> {
    pub(crate) fn is_true(self) -> bool {
        self == Self::Known(true)
    }
}

impl<T: Copy> Fact<&T> {
    pub(crate) fn copied(self) -> Fact<T> {
        self.map(|value| *value)
    }
}

impl<'a, T> Fact<&'a [T]> {
    /// The list, or an empty one if it is not known. For reports, where a blank cell says so.
    pub(crate) fn or_empty(self) -> &'a [T] {
        self.known().unwrap_or_default()
    }
}

impl<T> From<Option<T>> for Fact<T> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Absent, Self::Known)
    }
}

/// A fact that is read on first use and then remembered. A snapshot fills it in beforehand.
#[derive(Clone, Debug)]
pub(crate) struct Lazy<T>(OnceCell<Fact<T>>);

impl<T> Lazy<T> {
    pub(crate) fn unread() -> Self {
        Self(OnceCell::new())
    }

    pub(crate) fn get(&self, read: impl FnOnce() -> Fact<T>) -> Fact<&T> {
        self.0.get_or_init(read).as_ref()
    }
}

impl<T> Default for Lazy<T> {
    fn default() -> Self {
        Self::unread()
    }
}

impl<T> From<Fact<T>> for Lazy<T> {
    fn from(fact: Fact<T>) -> Self {
        Self(fact.into())
    }
}
