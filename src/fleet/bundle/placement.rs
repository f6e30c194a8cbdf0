//! Where a bundle puts each unit.

use std::collections::BTreeMap;
use std::str::FromStr;

use crate::fleet::{ApplicationName, FleetError, UnitId};
use crate::text::{Syntax, number};

/// One entry of `to`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Placement {
    /// The type of a new container on the target's top-level machine.
    pub(super) container: Option<&'static str>,
    pub(super) target: Target,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Target {
    New,
    Machine(u64),
    /// A unit, by its position among the application's units. The position need not be the unit's
    /// number.
    Unit(ApplicationName, usize),
    /// The next unit of the named application.
    Application(ApplicationName),
}

impl Placement {
    const NEW: Self = Self {
        container: None,
        target: Target::New,
    };

    /// The key of the bundle's machine that this placement names.
    pub(super) fn machine(&self) -> Option<u64> {
        match self.target {
            Target::Machine(key) => Some(key),
            _ => None,
        }
    }

    /// The application whose unit this placement names.
    pub(super) fn application(&self) -> Option<&ApplicationName> {
        match &self.target {
            Target::Unit(name, _) | Target::Application(name) => Some(name),
            Target::New | Target::Machine(_) => None,
        }
    }

    /// Expands `to` into one placement for each unit, and resolves each bare application to one of
    /// its units.
    pub(super) fn for_units(to: &[Self], units: usize) -> Vec<Self> {
        let repeats = |last: &&Self| matches!(last.target, Target::New | Target::Application(_));
        let rest = std::iter::repeat(to.last().filter(repeats).unwrap_or(&Self::NEW));
        let mut taken = BTreeMap::new();
        let numbered = |placement: &Self| match &placement.target {
            Target::Application(name) => {
                let next = taken
                    .entry(name.clone())
                    .and_modify(|slot| *slot += 1)
                    .or_insert(0);
                Self {
                    target: Target::Unit(name.clone(), *next),
                    container: placement.container,
                }
            }
            _ => placement.clone(),
        };
        to.iter().chain(rest).take(units).map(numbered).collect()
    }
}

impl FromStr for Placement {
    type Err = FleetError;

    fn from_str(text: &str) -> Result<Self, FleetError> {
        const SYNTAX: Syntax = Syntax {
            what: "placement",
            expected: "a machine's number, \"new\", an application or a unit, after \"lxd:\", \"kvm:\" or nothing",
        };
        let in_container = |kind| Some((Some(kind), text.strip_prefix(kind)?.strip_prefix(':')?));
        let (container, rest) =
            (["lxd", "kvm"].into_iter().find_map(in_container)).unwrap_or((None, text));
        let unit = || {
            let unit: UnitId = rest.parse().ok()?;
            Some(Target::Unit(
                unit.application().clone(),
                unit.number().try_into().ok()?,
            ))
        };
        let target = ((rest == "new").then_some(Target::New))
            .or_else(|| number(rest).map(Target::Machine))
            .or_else(unit)
            .or_else(|| rest.parse().ok().map(Target::Application));
        let target = target.ok_or_else(|| SYNTAX.refuse(text))?;
        Ok(Self { container, target })
    }
}
