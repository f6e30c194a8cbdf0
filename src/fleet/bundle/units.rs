//! Adding the units that a bundle lacks, and their machines.

use std::collections::{BTreeMap, BTreeSet};

use smol_str::SmolStr;

use super::check::{Checked, in_file};
use super::placement::{Placement, Target};
use super::{Bundle, BundleChange};
use crate::Error;
use crate::fleet::{ApplicationName, MachineId, MachineSpec, UnitId};
use crate::store::{Transaction, View};

/// Where each of an application's units is, in the order of its placements.
type Places<'a> = BTreeMap<&'a ApplicationName, Vec<Option<MachineId>>>;

pub(super) fn add_units(
    tx: &mut Transaction<'_>,
    bundle: &Bundle,
    applications: &[Checked<'_>],
    changes: &mut Vec<BundleChange>,
) -> Result<(), Error> {
    let placements =
        |it: &Checked<'_>| Placement::for_units(&it.spec.to.value, it.spec.units.value);
    let wanted = Vec::from_iter(applications.iter().map(|it| (*it, placements(it))));
    let mut site = Site {
        machines: matched_machines(tx, bundle, &wanted)?,
        places: Places::new(),
    };
    let mut missing = Vec::new();
    for (application, placements) in &wanted {
        let open = site.survey(tx, application.name, placements);
        missing.extend(open.into_iter().map(|(at, it)| (*application, at, it)));
    }

    // The bundle's own machines come first, so that in a new model they get their keys as ids.
    let needed = BTreeSet::from_iter(missing.iter().map(|(_, _, it)| &it.target));
    for (&key, declared) in &bundle.machines.value {
        if needed.contains(&Target::Machine(key)) && !site.machines.contains_key(&key) {
            let spec = bundle
                .machine_spec(&declared.base)
                .constraints(declared.constraints.clone());
            let machine = tx
                .add_machine(spec)
                .map_err(in_file(&bundle.machines.file, None))?;
            site.machines.insert(key, machine.clone());
            changes.push(BundleChange::AddMachine {
                machine,
                key: Some(key),
            });
        }
    }
    for (Checked { name, spec, .. }, at, placement) in missing {
        let file = if spec.to.value.is_empty() {
            &spec.units.file
        } else {
            &spec.to.file
        };
        let machine = add_unit(
            tx,
            name,
            bundle.machine_spec(&spec.base),
            placement,
            site.target(placement),
            changes,
        )
        .map_err(in_file(file, Some(name.as_str())))?;
        if let Some(place) = site.places.get_mut(name).and_then(|it| it.get_mut(at)) {
            *place = Some(machine);
        }
    }
    Ok(())
}

/// Adds a unit on `target`, or in a container on it. Without one it gets a new machine.
fn add_unit(
    tx: &mut Transaction<'_>,
    application: &ApplicationName,
    spec: MachineSpec,
    placement: &Placement,
    target: Option<MachineId>,
    changes: &mut Vec<BundleChange>,
) -> Result<MachineId, Error> {
    let unit = tx.add_unit(application)?;
    let needs = tx.unit(&unit)?.constraints().clone();
    let mut add_machine = |spec| {
        let machine = tx.add_machine_over(spec, &needs)?;
        changes.push(BundleChange::AddMachine {
            machine: machine.clone(),
            key: None,
        });
        Ok::<_, Error>(machine)
    };
    let mut machine = target.map_or_else(|| add_machine(spec.clone()), Ok)?;
    if let Some(kind) = placement.container {
        machine = add_machine(spec.inside(&machine, kind))?;
    }
    tx.assign_unit(&unit, &machine)?;
    changes.push(BundleChange::AddUnit {
        unit,
        machine: machine.clone(),
    });
    Ok(machine)
}

impl Bundle {
    fn machine_spec(&self, base: &Option<SmolStr>) -> MachineSpec {
        MachineSpec::new(
            base.as_ref()
                .or(self.base.as_ref())
                .unwrap_or(&self.default_base)
                .as_str(),
        )
    }
}

/// What the bundle's machines and units stand for in the state.
struct Site<'a> {
    machines: BTreeMap<u64, MachineId>,
    places: Places<'a>,
}

impl<'a> Site<'a> {
    /// The machine that a placement puts a unit or its container on, unless that is to be a new one.
    fn target(&self, placement: &Placement) -> Option<MachineId> {
        let machine = match &placement.target {
            Target::Machine(key) => self.machines.get(key)?,
            Target::Unit(name, at) => self.places.get(name)?.get(*at)?.as_ref()?,
            Target::New | Target::Application(_) => return None,
        };
        Some(
            placement
                .container
                .map_or_else(|| machine.clone(), |_| machine.root()),
        )
    }

    /// Gives each unit that exists a placement, if possible one that it satisfies, and lists the rest.
    fn survey<'p>(
        &mut self,
        view: &View,
        name: &'a ApplicationName,
        placements: &'p [Placement],
    ) -> Vec<(usize, &'p Placement)> {
        let mut unmatched = BTreeMap::from_iter(alive_units(view, name));
        let mut by_place = BTreeMap::<_, Vec<_>>::new();
        for (unit, machine) in unmatched
            .iter()
            .rev()
            .filter_map(|(unit, it)| Some((*unit, (*it)?)))
        {
            by_place
                .entry((machine.clone(), None))
                .or_default()
                .push(unit);
            if let Some(parent) = machine.parent() {
                by_place
                    .entry((parent, machine.container_type()))
                    .or_default()
                    .push(unit);
            }
        }
        let mut satisfy = |placement: &Placement| {
            let there = by_place.get_mut(&(self.target(placement)?, placement.container))?;
            std::iter::from_fn(|| there.pop()).find_map(|unit| unmatched.remove(unit))
        };
        let mut places = Vec::from_iter(placements.iter().map(&mut satisfy));
        // A unit elsewhere counts first for a placement that would be a new machine anyway, and for
        // the one that it was added with before any other.
        let is_anywhere =
            |it: &Placement| self.target(it).is_none() && !matches!(it.target, Target::Machine(_));
        for (at, (place, placement)) in places.iter_mut().zip(placements).enumerate() {
            if place.is_none() && is_anywhere(placement) {
                *place = unmatched.remove(&UnitId::new(name, at as u64));
            }
        }
        for anywhere in [true, false] {
            for (place, placement) in places.iter_mut().zip(placements) {
                if place.is_none() && is_anywhere(placement) == anywhere {
                    *place = unmatched.pop_first().map(|(_, machine)| machine);
                }
            }
        }
        let open = placements
            .iter()
            .enumerate()
            .zip(&places)
            .filter(|(_, it)| it.is_none());
        let open = open.map(|(placement, _)| placement).collect();
        let places = places.into_iter().chain(unmatched.into_values().map(Some));
        self.places
            .insert(name, places.map(|it| it.flatten().cloned()).collect());
        open
    }
}

fn alive_units<'a>(
    view: &'a View,
    application: &ApplicationName,
) -> impl Iterator<Item = (&'a UnitId, Option<&'a MachineId>)> + use<'a> {
    let alive = view.units_of(application).filter(|it| it.life().is_alive());
    alive.map(|unit| (unit.id(), unit.machine()))
}

/// Finds the bundle's machines in the state: as the caller says, or else by the units on them.
fn matched_machines(
    view: &View,
    bundle: &Bundle,
    wanted: &[(Checked<'_>, Vec<Placement>)],
) -> Result<BTreeMap<u64, MachineId>, Error> {
    let mut matched = bundle.existing.clone();
    for machine in matched.values() {
        view.machine(machine)
            .map_err(in_file(&bundle.machines.file, None))?;
    }
    let mut taken = BTreeSet::from_iter(matched.values().cloned());
    // A unit's number tells which placement it was added with, unless units have come and gone.
    for by_number in [true, false] {
        for (application, placements) in wanted {
            let units = alive_units(view, application.name)
                .filter_map(|(unit, it)| Some((unit.number(), it?)));
            let mut hosts = BTreeMap::<_, BTreeMap<_, _>>::new();
            for (number, machine) in units {
                hosts
                    .entry(machine.container_type())
                    .or_default()
                    .insert(number, machine.root());
            }
            for (number, placement) in (0..).zip(placements) {
                let (Target::Machine(key), Some(hosts)) =
                    (&placement.target, hosts.get_mut(&placement.container))
                else {
                    continue;
                };
                if matched.contains_key(key) {
                    continue;
                }
                let mut candidates = std::iter::from_fn(|| match by_number {
                    true => hosts.remove(&number),
                    false => hosts.pop_first().map(|(_, host)| host),
                });
                if let Some(host) = candidates.find(|host| taken.insert(host.clone())) {
                    matched.insert(*key, host);
                }
            }
        }
    }
    Ok(matched)
}
