//! What users ask of the fleet. Much of it is refused, and must then change nothing.

use std::time::Duration;

use orchstate::testing::FleetOperation::{self, *};
use orchstate::testing::pick;
use orchstate::{Entity, InstanceStatus};

use super::addresses;
use super::history;
use super::host::Host;
use super::leases::Leases;
use super::tally::{Excuse::FleetWasFull, Situation::*};
use super::units::Units;

/// The naive model's cost grows with the cube of this.
const MAX_PRINCIPALS: usize = 3;
const MAX_MACHINES: usize = 5;

/// Gives up, with `None`, if there is nothing to pick from, or at a refusal or a crash.
pub fn request(
    host: &mut Host,
    units: &mut Units,
    leases: &mut Leases,
    operation: FleetOperation,
) -> Option<()> {
    let view = host.view();
    let principals = view.units().filter(|unit| unit.principal().is_none());
    let is_full = match operation {
        AddMachine | AddContainer { .. } => view.machines().count() >= MAX_MACHINES,
        AddUnit { .. } | DeployBundle { .. } => principals.count() >= MAX_PRINCIPALS,
        _ => false,
    };
    if host.seen.excuses(is_full, FleetWasFull) {
        return None;
    }
    let mut containers = Vec::new();
    match (operation, &operation.target(&view)) {
        (
            Write {
                relation,
                as_leader,
                value,
                ..
            },
            Some(Entity::Unit(unit)),
        ) => {
            return units.write(
                host,
                unit,
                history::Write {
                    relation,
                    as_leader,
                    value,
                },
            );
        }
        (Resolve { skip, .. }, Some(Entity::Unit(unit))) => {
            return units.resolve(host, &*view.failed_hook(unit)?, skip);
        }
        (Lead { seconds, .. }, Some(Entity::Unit(unit))) => {
            let may_lead = leases.may_lead(host, unit);
            let leads = host.must(|tx| operation.apply(tx))?;
            assert!(
                may_lead.is_none_or(|may| may == leads),
                "whether {unit} gets the lease"
            );
            return leads
                .then(|| leases.note_grant(host, unit, Duration::from_secs(seconds.into())));
        }
        (DestroyUnit { force, .. } | DestroyApplication { force, .. }, _) => {
            units.judge.is_forced = force
        }
        (DestroyMachine { force: true, .. }, Some(Entity::Machine(machine))) => {
            units.judge.is_forced = true;
            containers.extend(view.containers(machine).map(|row| row.id()));
            (host.seen).note_if(!containers.is_empty(), MachineForcedWithContainers);
        }
        _ => {}
    }
    // A forced machine's containers go at once, and the host's own rows go with them.
    let is_done = host.must(|tx| {
        (containers.iter()).try_for_each(|id| addresses::remove(tx, id))?;
        operation.apply(tx)
    })?;
    host.ledger.rows.retain(|id, _| !containers.contains(&id));
    assert!(is_done || !host.has_written);
    is_done.then(|| units.judge.model.follow(&view, operation))?;
    (host.seen).note_if(
        matches!(operation, DeployBundle { units: 1.. }),
        BundleDeployed,
    );
    Some(())
}

pub fn reboot(host: &mut Host, machine: u8, zone: u8) -> Option<()> {
    let address = pick(host.ledger.rows.values(), machine)?.rebooted_in(zone);
    host.must(|tx| {
        addresses::put(tx, address.clone())?;
        tx.set_instance_status(
            &address.machine,
            InstanceStatus::Running,
            &format!("in zone {zone}"),
        )
    })?;
    host.ledger.put(address);
    Some(())
}
