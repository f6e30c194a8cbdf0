//! The checks of a bundle that do not depend on the state.

use std::collections::{BTreeMap, BTreeSet};

use super::placement::Target;
use super::read::application_of;
use super::value::BundledApplication;
use super::{Bundle, BundleError, BundleFault};
use crate::Error;
use crate::fleet::{ApplicationName, Charm, FileFault};
use crate::text::cut;

/// The most units in a bundle. One transaction has to add them all.
const MAX_UNITS: usize = 10_000;

/// An application that has passed the checks.
#[derive(Clone, Copy)]
pub(super) struct Checked<'a> {
    pub(super) name: &'a ApplicationName,
    pub(super) charm: &'a Charm,
    pub(super) spec: &'a BundledApplication,
}

impl Bundle {
    /// Validates the bundle, and returns its applications. Each application comes after those that
    /// its placements name.
    pub(super) fn check(&self) -> Result<Vec<Checked<'_>>, BundleError> {
        if self.applications.is_empty() {
            return Err(BundleError::new(
                &self.file,
                None,
                BundleFault::NoApplications,
            ));
        }
        let (mut units, mut checked) = (0_usize, Vec::new());
        for (name, spec) in &self.applications {
            units = units.saturating_add(spec.units.value);
            if units > MAX_UNITS {
                let fault = BundleFault::TooManyUnits { limit: MAX_UNITS };
                return Err(BundleError::new(
                    &spec.units.file,
                    Some(name.as_str()),
                    fault,
                ));
            }
            checked.push(self.check_application(name, spec)?);
        }
        self.check_machines()?;
        self.check_relations()?;
        in_placing_order(&checked)
    }

    fn check_application<'a>(
        &self,
        name: &'a ApplicationName,
        spec: &'a BundledApplication,
    ) -> Result<Checked<'a>, BundleError> {
        let refuse = |file: &str, fault| Err(BundleError::new(file, Some(name.as_str()), fault));
        let (units, entries) = (spec.units.value, spec.to.value.len());
        let charm = match (&spec.location.value, &spec.charm) {
            (None, _) => {
                return refuse(
                    &spec.location.file,
                    FileFault::Missing {
                        key: "charm".into(),
                    }
                    .into(),
                );
            }
            (_, None) => return refuse(&spec.location.file, BundleFault::NotFetched),
            (_, Some(charm)) => charm,
        };
        if charm.is_subordinate() && units + entries > 0 {
            let file = if units > 0 {
                &spec.units.file
            } else {
                &spec.to.file
            };
            return refuse(file, BundleFault::PlacedSubordinate);
        }
        if entries > units {
            // If `to` or the number of units comes from an overlay, the error names the overlay.
            let units_are_given = !spec.units.file.is_empty();
            let file = if spec.to.file == self.file && units_are_given {
                &spec.units.file
            } else {
                &spec.to.file
            };
            return refuse(file, BundleFault::TooManyPlacements { entries, units });
        }
        for placement in &spec.to.value {
            let other = placement
                .application()
                .map(|name| (name, self.applications.get(name)));
            let (what, name) = match (&placement.target, other) {
                (Target::Machine(key), _) if !self.machines.value.contains_key(key) => {
                    ("machine", key.to_string())
                }
                (_, Some((other, None))) => ("application", other.to_string()),
                (Target::Unit(_, at), Some((other, Some(other_spec))))
                    if *at >= other_spec.units.value =>
                {
                    ("unit", format!("{other}/{at}"))
                }
                _ => continue,
            };
            return refuse(&spec.to.file, BundleFault::Undefined { what, name });
        }
        Ok(Checked { name, charm, spec })
    }

    fn check_machines(&self) -> Result<(), BundleError> {
        let machines = &self.machines.value;
        let placements = self.applications.values().flat_map(|spec| &spec.to.value);
        let used = BTreeSet::from_iter(placements.map(|placement| &placement.target));
        if let Some(&machine) = machines
            .keys()
            .find(|key| !used.contains(&Target::Machine(**key)))
        {
            let fault = BundleFault::UnusedMachine { machine };
            return Err(BundleError::new(&self.machines.file, None, fault));
        }
        let unknown = self.existing.keys().find(|key| !machines.contains_key(key));
        unknown.map_or(Ok(()), |key| {
            let (what, name) = ("machine", key.to_string());
            Err(BundleError::new(
                &self.file,
                None,
                BundleFault::Undefined { what, name },
            ))
        })
    }

    fn check_relations(&self) -> Result<(), BundleError> {
        let is_defined = |name: &&str| {
            name.parse()
                .is_ok_and(|name| self.applications.contains_key(&name))
        };
        self.relations.iter().try_for_each(|relation| {
            let [one, other] = relation.value.each_ref().map(|side| application_of(side));
            let (about, fault) = match [(one, other), (other, one)]
                .into_iter()
                .find(|pair| !is_defined(&pair.1))
            {
                Some((about, name)) => {
                    let (what, name) = ("application", cut(name, 255).into());
                    (about, BundleFault::Undefined { what, name })
                }
                None if one == other => (one, BundleFault::RelatedToItself),
                None => return Ok(()),
            };
            Err(BundleError::new(&relation.file, Some(about), fault))
        })
    }
}

fn in_placing_order<'a>(all: &[Checked<'a>]) -> Result<Vec<Checked<'a>>, BundleError> {
    let mut waiting = BTreeMap::new();
    let mut followers = BTreeMap::<_, Vec<_>>::new();
    for checked in all {
        let followed = BTreeSet::from_iter(
            checked
                .spec
                .to
                .value
                .iter()
                .filter_map(|to| to.application()),
        );
        (followed.iter()).for_each(|name| followers.entry(*name).or_default().push(checked.name));
        waiting.insert(checked.name, (*checked, followed));
    }
    let free = waiting
        .iter()
        .filter(|(_, (_, followed))| followed.is_empty());
    let (mut ready, mut order) = (BTreeSet::from_iter(free.map(|(name, _)| *name)), Vec::new());
    while let Some(name) = ready.pop_first() {
        order.extend(waiting.remove(name).map(|(checked, _)| checked));
        for follower in followers.remove(name).into_iter().flatten() {
            if let Some((_, followed)) = waiting.get_mut(follower)
                && followed.remove(name)
                && followed.is_empty()
            {
                ready.insert(follower);
            }
        }
    }
    // Every application that still waits leads into a cycle. A walk with as many steps as there are
    // such applications must end inside the cycle.
    let path = std::iter::successors(waiting.values().next(), |(_, followed)| {
        waiting.get(followed.first()?)
    });
    path.take(waiting.len() + 1)
        .last()
        .map_or(Ok(order), |(checked, _)| {
            Err(BundleError::new(
                &checked.spec.to.file,
                Some(checked.name.as_str()),
                BundleFault::PlacementCycle,
            ))
        })
}

/// Returns a function that wraps an operation's error in a [`BundleError`], which names the file
/// and the application at fault.
pub(super) fn blame_file(file: &str, application: Option<&str>) -> impl Fn(Error) -> Error + Copy {
    move |error| match error {
        Error::Fleet(error) => BundleError::new(file, application, error).into(),
        Error::Charm(error) => BundleError::new(file, application, error).into(),
        other => other,
    }
}
