//! Words out of a fixed set. An enum or a struct declares them once, for serde, and the messages
//! here list them from that.

use std::fmt;

use serde::de::value::{MapDeserializer, StrDeserializer};
use serde::de::{self, DeserializeOwned};

use crate::phrase::{joined, quote, suggestion};

/// A word that is none of those that a type declares.
#[derive(Debug, Default)]
pub(crate) struct UnknownWord {
    word: String,
    pub known: &'static [&'static str],
}

impl UnknownWord {
    /// `"lnk" (did you mean "link"?)`
    pub(crate) fn with_suggestion(&self) -> String {
        quote(&self.word) + &suggestion(&self.word, self.known)
    }

    pub(crate) fn choices(&self) -> String {
        joined(self.known, ", ")
    }
}

/// The variant of the enum `T` that `word` names.
pub(crate) fn one_of<T: DeserializeOwned>(word: &str) -> Result<T, UnknownWord> {
    T::deserialize(StrDeserializer::new(word))
}

/// The keys of the struct `T`, which must deny unknown fields.
pub(crate) fn keys_of<T: DeserializeOwned>() -> &'static [&'static str] {
    // serde lists a struct's keys when it refuses one, and none is empty.
    let table = MapDeserializer::<_, UnknownWord>::new(std::iter::once(("", ())));
    T::deserialize(table).err().unwrap_or_default().known
}

pub(crate) fn is_among(word: &[u8], known: &[&str]) -> bool {
    known.iter().any(|known| known.as_bytes() == word)
}

impl de::Error for UnknownWord {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self::default()
    }

    fn unknown_variant(word: &str, known: &'static [&'static str]) -> Self {
        let word = word.to_owned();
        Self { word, known }
    }

    fn unknown_field(word: &str, known: &'static [&'static str]) -> Self {
        Self::unknown_variant(word, known)
    }
}

impl fmt::Display for UnknownWord {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let choices = joined(self.known.iter().map(|word| quote(word)), ", ");
        write!(f, "must be one of {choices}")
    }
}

impl std::error::Error for UnknownWord {}
