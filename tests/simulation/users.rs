//! What users ask of the fleet. Much of it is refused, and must then change nothing.

use orchstate::testing::FleetOperation::{self, *};
use orchstate::testing::pick;
use orchstate::{Entity, InstanceStatus};

use super::controller::Address;
use super::history;
use super::host::Host;
use super::tally::Situation::*;
use super::units::Units;

/// The naive model's cost grows with the cube of this.
const MAX_PRINCIPALS: usize = 3;
const MAX_MACHINES: usize = 5;

/// Gives up, with `None`, if there is nothing to pick from, or at a refusal or a crash.
pub fn request(host: &mut Host, units: &mut Units, operation: FleetOperation) -> Option<()> {
    let view = host.view();
    let (principals, target) = (
        view.units().filter(|it| it.principal().is_none()).count(),
        operation.target(&view),
    );
    let mut containers = Vec::new();
    match (operation, &target) {
        (AddMachine | AddContainer { .. }, _) if view.machines().count() >= MAX_MACHINES => {
            return None;
        }
        (AddUnit { .. } | DeployBundle { .. }, _) if principals >= MAX_PRINCIPALS => {
            return None;
        }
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
        (DestroyUnit { force, .. } | DestroyApplication { force, .. }, _) => {
            units.is_forced = force
        }
        (DestroyMachine { force: true, .. }, Some(Entity::Machine(machine))) => {
            units.is_forced = true;
            containers.extend(view.containers(machine).map(|it| it.id()));
            host.seen
                .note_if(!containers.is_empty(), MachineForcedWithContainers);
        }
        _ => {}
    }
    // A forced machine's containers go at once, and the host's own rows go with them.
    let is_done = host.must(|tx| {
        containers
            .iter()
            .try_for_each(|it| tx.remove::<Address>(*it).map(drop))?;
        operation.apply(tx)
    })?;
    assert!(is_done || host.setup.has_outbox || host.view().revision() == view.revision());
    is_done.then(|| units.follow(&view, operation))?;
    host.seen.note_if(
        matches!(operation, DeployBundle { units: 1.. }),
        BundleDeployed,
    );
    if let (Lead { .. }, Some(Entity::Unit(unit))) = (operation, &target) {
        let rival = view.lease(unit.application())?;
        assert!(rival.holder() == unit || rival.expires() <= host.now());
    }
    Some(())
}

pub fn reboot(host: &mut Host, machine: u8, zone: u8) -> Option<()> {
    let id = pick(host.view().rows::<Address>(), machine)?
        .machine
        .clone();
    host.must(|tx| {
        tx.update(&id, |row: &mut Address| {
            (row.zone, row.boots) = (zone, row.boots + 1)
        })?;
        tx.set_instance_status(&id, InstanceStatus::Running, &format!("in zone {zone}"))
    })
}
