//! What users ask of the fleet. Much of it is refused, and must then change nothing.

use std::time::Duration;

use orchstate::{ApplicationSpec, Endpoint, Error, InstanceStatus, MachineId, Transaction};

use super::fleet_world::{id, provider, requirer, subordinate, ubuntu, with_peers};
use super::history::FleetRequest::{self, *};
use super::host::Host;
use super::machines::Address;
use super::pick;
use super::tally::Situation::*;
use super::units::Units;

/// The naive model's cost grows with the cube of this.
const MAX_PRINCIPALS: usize = 3;
const MAX_MACHINES: usize = 5;

pub const APPLICATIONS: [fn() -> ApplicationSpec; 3] = [
    || with_peers(provider("db")),
    || requirer("web").endpoint(Endpoint::provider("site", "sql")),
    || subordinate("log").endpoint(Endpoint::requirer("sink", "sql")),
];

/// Global ones, and two principals of one subordinate.
const RELATIONS: [(&str, &str); 4] = [
    ("db", "web:client"),
    ("db", "log:host"),
    ("web:site", "log:host"),
    ("web:site", "log:sink"),
];

/// Gives up, with `None`, if there is nothing to pick from, or at a refusal or a crash.
pub fn request(host: &mut Host, units: &mut Units, request: FleetRequest) -> Option<()> {
    let view = host.view();
    let principals = view.units().filter(|unit| unit.principal().is_none());
    match request {
        AddMachine | AddContainer(_) if view.machines().count() >= MAX_MACHINES => None,
        AddMachine => host.must(|tx| tx.add_machine(ubuntu()).map(drop)),
        AddContainer(n) => {
            let spec = ubuntu().inside(pick(view.machines(), n)?.id(), "lxd");
            host.commit(|tx| tx.add_machine(spec).map(drop)).ok()
        }
        Reboot { machine, zone } => {
            let id = &pick(view.rows::<Address>(), machine)?.machine;
            host.must(|tx| {
                tx.update(id, |row: &mut Address| {
                    (row.zone, row.boots) = (zone, row.boots + 1);
                })?;
                tx.set_instance_status(id, InstanceStatus::Running, &format!("in zone {zone}"))
            })
        }
        Deploy(n) => {
            let spec = pick(APPLICATIONS, n)?();
            host.commit(|tx| tx.add_application(spec).map(drop)).ok()
        }
        AddUnit { .. } if principals.count() >= MAX_PRINCIPALS => None,
        AddUnit {
            application,
            placed,
        } => {
            let name = id(pick(["db", "web"], application)?);
            let add = |tx: &mut Transaction<'_>| {
                let machine = placed.then(|| tx.add_machine(ubuntu())).transpose()?;
                let unit = tx.add_unit(&name)?;
                machine.map_or(Ok(()), |machine| tx.assign_unit(&unit, &machine))
            };
            host.commit(|tx| tx.atomically(add)).ok()
        }
        Place { unit, machine } => {
            let unit = pick(view.units().filter(|unit| unit.machine().is_none()), unit)?.id();
            match machine.and_then(|n| pick(view.machines(), n)) {
                Some(machine) => host.commit(|tx| tx.assign_unit(unit, machine.id())).ok(),
                None => host.must(|tx| {
                    let machine = tx.add_machine(ubuntu())?;
                    tx.assign_unit(unit, &machine)
                }),
            }
        }
        Relate(n) => {
            let (one, other) = pick(RELATIONS, n)?;
            host.commit(|tx| tx.add_relation(one, other).map(drop)).ok()
        }
        Lead { unit, seconds } => {
            let (unit, time) = (pick(view.units(), unit)?.id(), seconds.into());
            let claim = host.commit(|tx| tx.claim_leadership(unit, Duration::from_secs(time)));
            claim.ok()?;
            let rival = view.lease(unit.application())?;
            assert!(rival.holder() == unit || rival.expires() <= host.now());
            Some(())
        }
        Write { unit, write } => {
            let holds_lease = |id| view.rows::<orchstate::Lease>().any(|l| l.holder() == id);
            let writers = (view.units()).filter(|unit| !write.as_leader || holds_lease(unit.id()));
            units.write(host, pick(writers, unit)?.id(), write)
        }
        Resolve { hook, skip } => units.resolve(host, pick(view.failed_hooks(), hook)?, skip),
        DestroyUnit { unit, force } => {
            let unit = pick(view.units(), unit)?.id();
            units.is_forced = force;
            let result = host.commit(|tx| match force {
                true => tx.force_unit(unit),
                false => tx.destroy_unit(unit),
            });
            result.ok()
        }
        DestroyApplication { application, force } => {
            let name = pick(view.applications(), application)?.name();
            units.is_forced = force;
            host.must(|tx| match force {
                true => tx.force_application(name),
                false => tx.destroy_application(name),
            })
        }
        DestroyMachine { machine, force } => {
            let machine = pick(view.machines(), machine)?;
            if !force {
                return host.commit(|tx| tx.destroy_machine(machine.id())).ok();
            }
            units.is_forced = true;
            let is_occupied = view.containers(machine.id()).next().is_some();
            host.seen.note_if(is_occupied, MachineForcedWithContainers);
            host.must(|tx| force_machine(tx, machine.id()))
        }
        DestroyRelation(n) => {
            let relation = pick(view.relations().filter(|row| !row.is_peer()), n)?.id();
            host.must(|tx| tx.destroy_relation(relation))
        }
    }
}

/// Its containers go at once, and the host's own rows go with them.
fn force_machine(tx: &mut Transaction<'_>, machine: &MachineId) -> Result<(), Error> {
    let containers = Vec::from_iter(tx.containers(machine).map(|row| row.id().clone()));
    for container in &containers {
        tx.remove::<Address>(container)?;
    }
    tx.force_machine(machine)
}
