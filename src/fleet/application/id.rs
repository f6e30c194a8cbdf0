//! The names of applications, and the ids of their units and endpoints.

use std::cmp::Ordering;
use std::fmt;

use smol_str::{SmolStr, format_smolstr};

use crate::text::{Parse, Syntax, TextError, as_str, as_text, number, pad};

/// An application's name, such as `db` or `db-2a`: words of lower-case letters and digits, joined
/// by hyphens. The name starts with a letter, and no word is a number.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ApplicationName(SmolStr);

impl ApplicationName {
    /// The name of the counter that numbers the application's units. The counter outlives the
    /// application.
    pub(in crate::fleet) fn unit_counter(&self) -> SmolStr {
        format_smolstr!("units/{self}")
    }

    /// The counter that tells a removed application from one that never existed.
    pub(in crate::fleet) fn deployment_counter(&self) -> SmolStr {
        format_smolstr!("applications/{self}")
    }
}

/// Names sort as text. Most keys in the fleet start with a name, so a search mostly compares equal
/// names. Testing short names for equality first is much cheaper than ordering them.
impl Ord for ApplicationName {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        match self == other {
            true => Ordering::Equal,
            false => self.0.cmp(&other.0),
        }
    }
}

impl PartialOrd for ApplicationName {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Parse for ApplicationName {
    fn parse(text: &str) -> Result<Self, TextError> {
        const SYNTAX: Syntax = Syntax {
            what: "application name",
            expected: "words of lower-case letters and digits joined by hyphens, with a letter first and a letter in each word",
        };
        let has_letter = |word: &str| word.bytes().any(|b| b.is_ascii_lowercase());
        let is_valid = |text: &str| is_words(text, &['-']) && text.split('-').all(has_letter);
        SYNTAX.name(text, is_valid).map(Self)
    }
}

as_str!(ApplicationName);
as_text!(ApplicationName);

/// A unit's id: its application and a number, as in `db/0`. No id is issued twice, even if the
/// application is removed and added again.
///
/// ```
/// use orchstate::UnitId;
///
/// let unit: UnitId = "db/2".parse()?;
/// assert_eq!(unit.application().as_str(), "db");
/// assert!(unit < "db/10".parse()?);
/// # Ok::<(), orchstate::FleetError>(())
/// ```
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct UnitId {
    application: ApplicationName,
    number: u64,
}

impl UnitId {
    pub(in crate::fleet) fn new(application: &ApplicationName, number: u64) -> Self {
        Self {
            application: application.clone(),
            number,
        }
    }

    /// The unit's application.
    #[must_use]
    pub fn application(&self) -> &ApplicationName {
        &self.application
    }

    /// The unit's number within its application.
    #[must_use]
    pub fn number(&self) -> u64 {
        self.number
    }
}

impl Parse for UnitId {
    fn parse(text: &str) -> Result<Self, TextError> {
        const SYNTAX: Syntax = Syntax {
            what: "unit id",
            expected: "an application name, a slash, and a number without leading zeros",
        };
        let read =
            |(name, digits): (&str, _)| Some(Self::new(&Parse::parse(name).ok()?, number(digits)?));
        (text.split_once('/').and_then(read)).ok_or_else(|| SYNTAX.refuse(text))
    }
}

impl fmt::Display for UnitId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        pad(f, format_args!("{}/{}", self.application, self.number))
    }
}

as_text!(UnitId);

/// One application's endpoint, as in `wiki:database`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EndpointId {
    application: ApplicationName,
    name: SmolStr,
}

impl EndpointId {
    pub(in crate::fleet) fn new(application: &ApplicationName, name: &str) -> Self {
        Self {
            application: application.clone(),
            name: name.into(),
        }
    }

    /// The application that declares the endpoint.
    #[must_use]
    pub fn application(&self) -> &ApplicationName {
        &self.application
    }

    /// The endpoint's name within its application.
    #[must_use]
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl Parse for EndpointId {
    fn parse(text: &str) -> Result<Self, TextError> {
        const SYNTAX: Syntax = Syntax {
            what: "endpoint",
            expected: "an application name, a colon, and an endpoint name",
        };
        let (application, name) = text.split_once(':').ok_or_else(|| SYNTAX.refuse(text))?;
        Ok(Self {
            application: Parse::parse(application)?,
            name: endpoint_name(name)?,
        })
    }
}

impl fmt::Display for EndpointId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        pad(f, format_args!("{}:{}", self.application, self.name))
    }
}

as_text!(EndpointId);

pub(in crate::fleet) fn endpoint_name(text: &str) -> Result<SmolStr, TextError> {
    const SYNTAX: Syntax = Syntax {
        what: "endpoint name",
        expected: "words of lower-case letters and digits joined by hyphens or underscores, with a letter first",
    };
    SYNTAX.name(text, |text| is_words(text, &['-', '_']))
}

fn is_words(text: &str, separators: &[char]) -> bool {
    let is_word = |word: &str| {
        !word.is_empty() && word.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9'))
    };
    text.starts_with(|first: char| first.is_ascii_lowercase())
        && text.split(separators).all(is_word)
}
