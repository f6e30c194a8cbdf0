//! The labels by which reconciling tells which machine and state an instance belongs to.

use std::fmt;

use smol_str::{SmolStr, format_smolstr};

use crate::Error;
use crate::fleet::machine::MachineId;
use crate::store::{RunId, Transaction, View};
use crate::text::{Parse, Syntax, TextError, as_text, in_run, number_in_run, serde_as_text};

/// Identifies a machine and the state that it belongs to, as in `3@7-3f9a0c1be2d44e58`. In the
/// cloud, tag an instance with [its start's label](crate::fleet::Start::label), or with [its
/// machine's label](crate::Machine::label) if you provision it by hand.
///
/// No other state issues the same label, and neither does this state after a restore. The label of
/// a machine that format 1 stored is just its id.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Label {
    pub(in crate::fleet::machine) machine: MachineId,
    pub(in crate::fleet::machine) origin: Option<Origin>,
}

/// The run that issued a label, and the label's number within that run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(in crate::fleet::machine) struct Origin {
    number: u64,
    run: RunId,
}

impl Origin {
    const COUNTERS: &str = "labels/";

    /// The name of a run's counter of labels. The counters let a state recognise every label that
    /// it issued, and no others.
    fn counter(run: RunId) -> SmolStr {
        format_smolstr!("{}{run}", Self::COUNTERS)
    }

    /// Erases the counters, so that the state no longer recognises any label issued so far.
    pub(in crate::fleet::machine) fn forget_all(tx: &mut Transaction<'_>) -> Result<(), Error> {
        tx.erase_counters(Self::COUNTERS, |_, _| true)
    }

    pub(in crate::fleet::machine) fn issue(
        tx: &mut Transaction<'_>,
    ) -> Result<Option<Self>, Error> {
        let Some(run) = tx.run() else { return Ok(None) };
        let number = tx.issue(&Self::counter(run))?;
        Ok(Some(Self { number, run }))
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", in_run(self.number, Some(self.run)))
    }
}

impl Parse for Origin {
    fn parse(text: &str) -> Result<Self, TextError> {
        let origin = number_in_run(text).and_then(|(number, run)| Some(Self { number, run: run? }));
        origin.ok_or_else(|| SYNTAX.refuse(text))
    }
}

serde_as_text!(Origin);

const SYNTAX: Syntax = Syntax {
    what: "label",
    expected: "a machine id, an at sign, a number, a dash and 16 hex digits",
};

impl Label {
    /// The machine, in the state that gave the label.
    #[must_use]
    pub fn machine(&self) -> &MachineId {
        &self.machine
    }

    /// A label that no state issues.
    pub(in crate::fleet::machine) fn placeholder() -> &'static Self {
        static PLACEHOLDER: Label = Label {
            machine: MachineId::top_level(u64::MAX),
            origin: None,
        };
        &PLACEHOLDER
    }

    /// Whether this history of the state issued the label.
    pub(in crate::fleet::machine) fn was_given(&self, view: &View) -> bool {
        (self.origin)
            .is_some_and(|origin| origin.number < view.issued(&Origin::counter(origin.run)))
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.origin {
            Some(origin) => f.pad(&format_smolstr!("{}@{origin}", self.machine)),
            None => self.machine.fmt(f),
        }
    }
}

impl Parse for Label {
    fn parse(text: &str) -> Result<Self, TextError> {
        let mut parts = text.splitn(2, '@');
        let machine = MachineId::parse(parts.next().unwrap_or_default());
        let origin = parts.next().map(Origin::parse).transpose();
        let label = machine.ok().zip(origin.ok());
        (label.map(|(machine, origin)| Self { machine, origin })).ok_or_else(|| SYNTAX.refuse(text))
    }
}

as_text!(Label);
