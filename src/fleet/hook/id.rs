//! The ids of hooks.

use std::fmt;

use crate::fleet::UnitId;
use crate::store::RunId;
use crate::text::{Parse, Syntax, TextError, as_text, in_run, number_in_run, pad};

/// Identifies one claim of a hook, as in `db/0#3-3f9a0c1be2d44e58`. No other state issues the same
/// id, and neither does this state after a restore, so the id serves as an idempotency key. A retry
/// is a new claim, with a new id.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HookId {
    pub(super) unit: UnitId,
    pub(super) number: u64,
    pub(super) run: Option<RunId>,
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
            expected: "a unit id, a hash sign, a number, a dash and 16 hex digits",
        };
        let read = |(unit, digits): (&str, _)| {
            let (unit, (number, run)) = (UnitId::parse(unit).ok()?, number_in_run(digits)?);
            Some(Self { unit, number, run })
        };
        (text.split_once('#').and_then(read)).ok_or_else(|| SYNTAX.refuse(text))
    }
}

impl fmt::Display for HookId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let number = in_run(self.number, self.run);
        pad(f, format_args!("{}#{number}", self.unit))
    }
}

as_text!(HookId);
