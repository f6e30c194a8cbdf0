//! Adding the units that a bundle lacks, and their machines.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

use smol_str::SmolStr;

use super::check::{Checked, blame_file};
use super::placement::{Placement, Target};
use super::{Bundle, BundleChange};
use crate::Error;
use crate::fleet::application::Placed;
use crate::fleet::machine::Lifespan;
use crate::fleet::{ApplicationName, MachineId, MachineSpec, Unit, UnitId};
use crate::store::{Transaction, View};

/// The machine of each unit of each application, in the order of the application's placements.
type UnitMachines<'a> = BTreeMap<&'a ApplicationName, Vec<Option<MachineId>>>;

pub(super) fn add_units(
    tx: &mut Transaction<'_>,
    bundle: &Bundle,
    applications: &[Checked<'_>],
    changes: &mut Vec<BundleChange>,
) -> Result<(), Error> {
    let placements = |checked: &Checked<'_>| {
        Placement::for_units(&checked.spec.to.value, checked.spec.units.value)
    };
    let wanted = Vec::from_iter(
        applications
            .iter()
            .map(|checked| (*checked, placements(checked))),
    );
    let mut layout = Layout {
        machines: matched_machines(tx, bundle, &wanted)?,
        places: UnitMachines::new(),
    };
    let mut missing = Vec::new();
    for (application, placements) in &wanted {
        let open = layout.survey(tx, application.name, placements);
        missing.extend(
            open.into_iter()
                .map(|(at, placement)| (*application, at, placement)),
        );
    }

    // The bundle's own machines come first, so that in a new model they get their keys as ids.
    let needed = BTreeSet::from_iter(missing.iter().map(|(_, _, placement)| &placement.target));
    for (&key, declared) in &bundle.machines.value {
        if needed.contains(&Target::Machine(key)) && !layout.machines.contains_key(&key) {
            let spec = bundle
                .machine_spec(&declared.base)
                .constraints(declared.constraints.clone());
            let machine = tx
                .add_machine_over(spec, &tx.model_constraints(), Lifespan::WhileOccupied)
                .map_err(blame_file(&bundle.machines.file, None))?;
            layout.machines.insert(key, machine.clone());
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
        let target = layout.target(placement);
        let depth = (target.as_ref().filter(|_| placement.machine().is_some()))
            .map(|machine| lineage(machine).len() - 1)
            .filter(|depth| *depth > 0);
        let (unit, machine) = add_unit(
            tx,
            name,
            bundle.machine_spec(&spec.base),
            placement,
            target,
            changes,
        )
        .map_err(blame_file(file, Some(name.as_str())))?;
        let placed = Some(Placed {
            slot: at,
            machine: placement.machine(),
            depth,
        });
        tx.modify(&unit, |unit: &mut Unit| unit.placed = placed)?;
        if let Some(place) = layout
            .places
            .get_mut(name)
            .and_then(|machines| machines.get_mut(at))
        {
            *place = Some(machine);
        }
    }
    Ok(())
}

/// Adds a unit on `target`, or in a container on it. Without a target, the unit gets a new machine.
fn add_unit(
    tx: &mut Transaction<'_>,
    application: &ApplicationName,
    spec: MachineSpec,
    placement: &Placement,
    target: Option<MachineId>,
    changes: &mut Vec<BundleChange>,
) -> Result<(UnitId, MachineId), Error> {
    let unit = tx.add_unit(application)?;
    let needs = tx.unit(&unit)?.constraints().clone();
    let mut add_machine = |spec| {
        let machine = tx.add_machine_over(spec, &needs, Lifespan::WhileOccupied)?;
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
        unit: unit.clone(),
        machine: machine.clone(),
    });
    Ok((unit, machine))
}

impl Bundle {
    fn machine_spec(&self, base: &Option<SmolStr>) -> MachineSpec {
        MachineSpec::new(self.base_or_default(base))
    }

    /// Returns `base` if it is given, or else the bundle's base, or else the default.
    pub(super) fn base_or_default<'a>(&'a self, base: &'a Option<SmolStr>) -> &'a str {
        (base.as_ref().or(self.base.as_ref())).unwrap_or(&self.default_base)
    }
}

/// Maps the bundle's machines and units to machines in the state.
struct Layout<'a> {
    machines: BTreeMap<u64, MachineId>,
    places: UnitMachines<'a>,
}

impl<'a> Layout<'a> {
    /// The machine on which a placement puts a unit or its container, or `None` if a new machine is
    /// needed.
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

    /// Matches each existing unit to a placement, preferably one that the unit satisfies. Returns
    /// the placements that have no unit.
    fn survey<'p>(
        &mut self,
        view: &View,
        name: &'a ApplicationName,
        placements: &'p [Placement],
    ) -> Vec<(usize, &'p Placement)> {
        let mut unmatched =
            BTreeMap::from_iter(alive_units(view, name).map(|unit| (unit.id(), unit.machine())));
        let (mut by_place, mut by_slot) = (BTreeMap::<_, BTreeSet<_>>::new(), BTreeMap::new());
        for unit in alive_units(view, name) {
            by_slot.extend(unit.placed.map(|placed| (placed.slot, unit.id())));
            let in_container = unit
                .machine()
                .and_then(|machine| Some((machine.parent()?, machine.container_type())));
            for place in unit
                .machine()
                .map(|machine| (machine.clone(), None))
                .into_iter()
                .chain(in_container)
            {
                by_place.entry(place).or_default().insert(unit.id());
            }
        }
        let spots = Vec::from_iter(
            placements
                .iter()
                .map(|placement| Some((self.target(placement)?, placement.container))),
        );
        let mut places = vec![None; placements.len()];
        for pass in [
            Pass::OwnSlot,
            Pass::SamePlace,
            Pass::OwnSlotElsewhere,
            Pass::Anywhere,
            Pass::Any,
        ] {
            for (at, ((place, placement), spot)) in
                places.iter_mut().zip(placements).zip(&spots).enumerate()
            {
                let (own, there) = (
                    by_slot.get(&at).copied(),
                    spot.as_ref().and_then(|spot| by_place.get_mut(spot)),
                );
                // The placement asks for a new machine, so a unit on any machine satisfies it.
                let is_anywhere = spot.is_none() && placement.machine().is_none();
                *place = place.or_else(|| match pass {
                    Pass::OwnSlot => unmatched
                        .remove(own.filter(|own| there.is_some_and(|units| units.contains(own)))?),
                    Pass::SamePlace => {
                        let there = there?;
                        std::iter::from_fn(|| there.pop_first())
                            .find_map(|unit| unmatched.remove(unit))
                    }
                    Pass::OwnSlotElsewhere => {
                        unmatched.remove(own.filter(|_| placement.machine().is_none())?)
                    }
                    Pass::Anywhere if !is_anywhere => None,
                    Pass::Anywhere | Pass::Any => unmatched.pop_first().map(|(_, machine)| machine),
                });
            }
        }
        let open = placements
            .iter()
            .enumerate()
            .zip(&places)
            .filter(|(_, place)| place.is_none());
        let open = open.map(|(placement, _)| placement).collect();
        let places = places.into_iter().chain(unmatched.into_values().map(Some));
        self.places
            .insert(name, places.map(|place| place.flatten().cloned()).collect());
        open
    }
}

/// The ways of matching a unit to a placement, from best to worst.
#[derive(Clone, Copy)]
enum Pass {
    OwnSlot,
    SamePlace,
    OwnSlotElsewhere,
    Anywhere,
    Any,
}

/// A machine and its ancestors, from the innermost out.
fn lineage(machine: &MachineId) -> Vec<MachineId> {
    std::iter::successors(Some(machine.clone()), MachineId::parent).collect()
}

fn alive_units<'a>(
    view: &'a View,
    application: &ApplicationName,
) -> impl Iterator<Item = &'a Unit> + use<'a> {
    (view
        .units_of(application)
        .filter(|unit| unit.life().is_alive()))
    .map(|row| &**row)
}

/// Maps the bundle's machines to existing ones: as the caller has mapped them, or else by the units
/// on them.
fn matched_machines(
    view: &View,
    bundle: &Bundle,
    wanted: &[(Checked<'_>, Vec<Placement>)],
) -> Result<BTreeMap<u64, MachineId>, Error> {
    let mut matched = bundle.existing.clone();
    for machine in matched.values() {
        view.machine(machine)
            .map_err(blame_file(&bundle.machines.file, None))?;
    }
    // A unit in its own container identifies only the top-level machine for its key.
    let (mut roots, mut unplaced) = (Vec::new(), Vec::new());
    for (application, placements) in wanted {
        let keys = BTreeSet::from_iter(placements.iter().filter_map(Placement::machine));
        let mut hosts = BTreeMap::<_, VecDeque<_>>::new();
        for (placed, machine) in alive_units(view, application.name)
            .filter_map(|unit| Some((unit.placed, unit.machine()?)))
        {
            match placed.map(|placed| placed.machine) {
                Some(Some(key)) if keys.contains(&key) => {
                    let depth = placed.and_then(|placed| placed.depth);
                    match depth.and_then(|depth| lineage(machine).into_iter().nth_back(depth)) {
                        Some(named) => drop(matched.entry(key).or_insert(named)),
                        None => roots.push((key, machine.root())),
                    }
                }
                Some(None) => {}
                _ => hosts
                    .entry(machine.container_type())
                    .or_default()
                    .push_back(machine.root()),
            }
        }
        unplaced.push((placements, hosts));
    }
    for (key, root) in roots {
        matched.entry(key).or_insert(root);
    }
    let mut taken = BTreeSet::from_iter(matched.values().cloned());
    // Match the remaining keys, in order, to units that were added by hand or for keys that the
    // bundle no longer has.
    for (placements, mut hosts) in unplaced {
        for (key, container) in placements
            .iter()
            .filter_map(|placement| Some((placement.machine()?, placement.container)))
        {
            if let (Entry::Vacant(entry), Some(hosts)) =
                (matched.entry(key), hosts.get_mut(&container))
                && let Some(host) =
                    std::iter::from_fn(|| hosts.pop_front()).find(|host| taken.insert(host.clone()))
            {
                entry.insert(host);
            }
        }
    }
    Ok(matched)
}
