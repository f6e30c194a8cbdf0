//! The text forms that ids and names share.

use smol_str::SmolStr;

use super::FleetError;

/// The most bytes in a name. Names are repeated in many keys, so they must stay small.
const MAX_NAME: usize = 255;

/// One kind of name or id, with the words that describe it in an error.
pub(super) struct Syntax {
    pub(super) what: &'static str,
    pub(super) expected: &'static str,
}

impl Syntax {
    /// Accepts `text` as a name if it is neither empty nor too long, and `is_valid` agrees.
    pub(super) fn name(
        &self,
        text: &str,
        is_valid: impl FnOnce(&str) -> bool,
    ) -> Result<SmolStr, FleetError> {
        let what = self.what;
        match text.len() {
            0 => Err(FleetError::Empty { what }),
            1..=MAX_NAME if is_valid(text) => Ok(text.into()),
            1..=MAX_NAME => Err(self.refuse(text)),
            length => Err(FleetError::TooLong {
                what,
                length,
                limit: MAX_NAME,
            }),
        }
    }

    pub(super) fn refuse(&self, text: &str) -> FleetError {
        FleetError::Malformed {
            what: self.what,
            text: text.chars().take(MAX_NAME).collect(),
            expected: self.expected,
        }
    }
}

/// Reads a number that has no sign and no leading zero, so that each id has one spelling.
pub(super) fn number(text: &str) -> Option<u64> {
    let canonical = text == "0" || text.starts_with(|first| matches!(first, '1'..='9'));
    text.parse().ok().filter(|_| canonical)
}

/// Implements `Debug` and serde for an id through its `Display` and `FromStr`.
macro_rules! as_text {
    ($id:ident) => {
        impl std::fmt::Debug for $id {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(f, "{}({:?})", stringify!($id), self.to_string())
            }
        }

        impl serde::Serialize for $id {
            fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                to.serialize_str(&smol_str::ToSmolStr::to_smolstr(self))
            }
        }

        impl<'de> serde::Deserialize<'de> for $id {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                let text = smol_str::SmolStr::deserialize(from)?;
                text.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}

/// Lets a name that wraps its text be used as that text.
macro_rules! as_str {
    ($name:ident) => {
        impl $name {
            /// The text.
            #[must_use]
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl AsRef<str> for $name {
            fn as_ref(&self) -> &str {
                &self.0
            }
        }

        impl PartialEq<&str> for $name {
            fn eq(&self, other: &&str) -> bool {
                self.0 == *other
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

/// Declares an enum whose values each have the word that it prints, parses and serializes as.
macro_rules! worded_enum {
    (
        $(#[$doc:meta])*
        $name:ident, $what:literal { $($(#[$value_doc:meta])* $value:ident = $word:literal,)* }
    ) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$value_doc])* #[serde(rename = $word)] $value,)*
        }

        impl $name {
            pub(in crate::fleet) fn word(self) -> &'static str {
                match self {
                    $(Self::$value => $word,)*
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.word())
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::FleetError;

            fn from_str(text: &str) -> Result<Self, $crate::FleetError> {
                let (what, expected) = ($what, concat!("one of", $(" \"", $word, "\""),*));
                match text {
                    $($word => Ok(Self::$value),)*
                    _ => Err($crate::fleet::text::Syntax { what, expected }.refuse(text)),
                }
            }
        }
    };
}

pub(super) use {as_str, as_text, worded_enum};
