//! The ids of hooks.

use std::fmt;

use smol_str::format_smolstr;

use crate::fleet::UnitId;
use crate::text::{Parse, Syntax, TextError, as_text, number};

/// Names one claim of a hook, as in `db/0#3`. No id is issued twice, so it serves as an
/// idempotency key; a retry is a new claim, with a new id.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HookId {
    pub(super) unit: UnitId,
    pub(super) number: u64,
}

impl HookId {
    /// The unit that runs the hook.
    #[must_use]
    pub fn unit(&self) -> &UnitId {
        &self.unit
    }
}

impl Parse for HookId {
    fn parse(text: &str) -> Result<Self, TextError> {
        const SYNTAX: Syntax = Syntax {
            what: "hook id",
            expected: "a unit id, a hash sign, and a number without leading zeros",
        };
        let read = |(unit, digits): (&str, _)| {
            let (unit, number) = (UnitId::parse(unit).ok()?, number(digits)?);
            Some(Self { unit, number })
        };
        (text.split_once('#').and_then(read)).ok_or_else(|| SYNTAX.refuse(text))
    }
}

impl fmt::Display for HookId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format_smolstr!("{}#{}", self.unit, self.number))
    }
}

as_text!(HookId);
