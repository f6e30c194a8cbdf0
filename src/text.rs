//! The text forms that ids, names and reasons share.

use std::fmt;

use smol_str::{SmolStr, format_smolstr};

use crate::store::RunId;

/// The most bytes in a name. Names are repeated in many keys, so they must stay small.
const MAX_NAME: usize = 255;

/// The most bytes of a host's reason that are stored.
pub(crate) const REASON_BYTES: usize = 4096;

/// Truncates a reason to [`REASON_BYTES`].
pub(crate) fn bounded(text: &str) -> SmolStr {
    cut(text, REASON_BYTES)
}

pub(crate) fn cut(text: &str, bytes: usize) -> SmolStr {
    match text.split_at_checked(text.floor_char_boundary(bytes)) {
        Some((start, rest)) if !rest.is_empty() => format_smolstr!("{start}…"),
        _ => text.into(),
    }
}

/// Why text is not a name or an id. Each layer turns it into its own error.
#[derive(Debug, thiserror::Error)]
pub(crate) enum TextError {
    #[error("cannot use an empty {what}")]
    Empty { what: &'static str },
    #[error("cannot use the {what}: it has {length} bytes, and the limit is {limit}")]
    TooLong {
        what: &'static str,
        length: usize,
        limit: usize,
    },
    #[error("cannot read the {what} {text:?}: expected {expected}")]
    Malformed {
        what: &'static str,
        text: String,
        expected: &'static str,
    },
}

/// Like `FromStr`, but with a shared error type. A layer's own error contains ids, so the ids
/// cannot depend on it.
pub(crate) trait Parse: Sized {
    fn parse(text: &str) -> Result<Self, TextError>;
}

/// One kind of name or id, with the words that describe it in an error.
pub(crate) struct Syntax {
    pub(crate) what: &'static str,
    pub(crate) expected: &'static str,
}

impl Syntax {
    /// Accepts `text` as a name if it is neither empty nor too long, and `is_valid` agrees.
    pub(crate) fn name(
        &self,
        text: &str,
        is_valid: impl FnOnce(&str) -> bool,
    ) -> Result<SmolStr, TextError> {
        let what = self.what;
        match text.len() {
            0 => Err(TextError::Empty { what }),
            1..=MAX_NAME if is_valid(text) => Ok(text.into()),
            1..=MAX_NAME => Err(self.refuse(text)),
            length => Err(TextError::TooLong {
                what,
                length,
                limit: MAX_NAME,
            }),
        }
    }

    pub(crate) fn refuse(&self, text: &str) -> TextError {
        TextError::Malformed {
            what: self.what,
            text: text.chars().take(MAX_NAME).collect(),
            expected: self.expected,
        }
    }
}

/// Reads a number that has no sign and no leading zero, so that each id has one spelling.
pub(crate) fn number(text: &str) -> Option<u64> {
    let canonical = text == "0" || text.starts_with(|first| matches!(first, '1'..='9'));
    text.parse().ok().filter(|_| canonical)
}

/// Implements `FromStr` through [`Parse`], with a layer's error.
macro_rules! from_str {
    ($error:ident: $($type:ident),*) => {$(
        impl std::str::FromStr for $type {
            type Err = $error;

            fn from_str(text: &str) -> Result<Self, $error> {
                Ok($crate::text::Parse::parse(text)?)
            }
        }
    )*};
}

/// Declares an id that is a number from a counter of its own.
macro_rules! counted_id {
    ($(#[$doc:meta])* $visibility:vis $name:ident, $what:literal, $counter:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        #[serde(transparent)]
        $visibility struct $name(pub(crate) u64);

        #[allow(dead_code, reason = "not every id needs every method")]
        impl $name {
            pub(crate) fn issue(tx: &mut $crate::Transaction<'_>) -> Result<Self, $crate::Error> {
                tx.issue($counter).map(Self)
            }

            pub(crate) fn was_issued(self, view: &$crate::View) -> bool {
                self.0 < view.issued($counter)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.0.fmt(f)
            }
        }

        impl $crate::text::Parse for $name {
            fn parse(text: &str) -> Result<Self, $crate::text::TextError> {
                let (what, expected) = ($what, "a number without leading zeros");
                let id = $crate::text::number(text).map(Self);
                id.ok_or_else(|| $crate::text::Syntax { what, expected }.refuse(text))
            }
        }
    };
}

/// Reads `NUMBER-RUN`, or the bare number that format 1 issued.
pub(crate) fn number_in_run(text: &str) -> Option<(u64, Option<RunId>)> {
    match text.split_once('-') {
        Some((digits, run)) => Some((number(digits)?, Some(RunId::parse(run)?))),
        None => Some((number(text)?, None)),
    }
}

/// Prints what [`number_in_run`] reads.
pub(crate) fn in_run(number: u64, run: Option<RunId>) -> impl fmt::Display {
    fmt::from_fn(move |f| match run {
        Some(run) => pad(f, format_args!("{number}-{run}")),
        None => pad(f, format_args!("{number}")),
    })
}

/// `Formatter::pad` for text in several parts, which are joined only if there is a width or a
/// precision.
pub(crate) fn pad(f: &mut fmt::Formatter<'_>, text: fmt::Arguments<'_>) -> fmt::Result {
    match f.width().or(f.precision()) {
        Some(_) => f.pad(&format_smolstr!("{text}")),
        None => f.write_fmt(text),
    }
}

/// Implements `Debug` and serde for an id through its `Display` and [`Parse`].
macro_rules! as_text {
    ($id:ident) => {
        impl std::fmt::Debug for $id {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(f, "{}({:?})", stringify!($id), self.to_string())
            }
        }

        $crate::text::serde_as_text!($id);
    };
}

/// Implements serde for a type through its `Display` and [`Parse`].
macro_rules! serde_as_text {
    ($id:ident) => {
        impl serde::Serialize for $id {
            fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                to.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $id {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                let text: smol_str::SmolStr = serde::Deserialize::deserialize(from)?;
                $crate::text::Parse::parse(&text).map_err(serde::de::Error::custom)
            }
        }
    };
}

/// Lets a name that wraps its text be used as that text.
macro_rules! as_str {
    ($name:ident) => {
        impl $name {
            /// Returns the text.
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
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        $(#[$doc])*
        pub enum $name {
            $($(#[$value_doc])* #[serde(rename = $word)] $value,)*
        }

        impl $name {
            pub(crate) fn word(self) -> &'static str {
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

        impl $crate::text::Parse for $name {
            fn parse(text: &str) -> Result<Self, $crate::text::TextError> {
                let (what, expected) = ($what, concat!("one of", $(" \"", $word, "\""),*));
                match text {
                    $($word => Ok(Self::$value),)*
                    _ => Err($crate::text::Syntax { what, expected }.refuse(text)),
                }
            }
        }
    };
}

pub(crate) use {as_str, as_text, counted_id, from_str, serde_as_text, worded_enum};
