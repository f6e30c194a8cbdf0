//! Opening and closing a unit's ports. The engine only records them: the host runs any firewall.

use super::{EndpointId, OpenPort, PortRange, Ports, Unit, UnitId};
use crate::Error;
use crate::fleet::FleetError;
use crate::fleet::cascade::Cascade;
use crate::store::View;

const MAX_PORTS: usize = 1024;

impl View {
    /// Opens a range in a unit's `ports` for some endpoints, or for all if `endpoints` is empty.
    /// A refusal leaves `ports` unchanged.
    pub(in crate::fleet) fn open_port(
        &self,
        unit: &UnitId,
        ports: &mut Ports,
        (range, endpoints): (PortRange, &[String]),
    ) -> Result<(), Error> {
        (endpoints.iter()).try_for_each(|name| self.check_declared(unit, name))?;
        let mut entries = Ports::from_iter(entries_of(ports, range).cloned());
        if endpoints.is_empty() {
            entries = Ports::from([for_all(range)]);
        } else if !entries.contains(&for_all(range)) {
            entries.extend(endpoints.iter().map(|name| for_one(range, name)));
        }
        self.replace_range(unit, ports, range, entries)
    }

    /// Closes a range in a unit's `ports` for some endpoints, or for all if `endpoints` is empty.
    /// A refusal leaves `ports` unchanged.
    pub(in crate::fleet) fn close_port(
        &self,
        unit: &UnitId,
        ports: &mut Ports,
        (range, endpoints): (PortRange, &[String]),
    ) -> Result<(), Error> {
        // Refuse to close part of a range, which would otherwise stay open without any error.
        if let Some(other) = overlapping(ports, range).find(|other| *other != range) {
            let unit = unit.clone();
            return Err(FleetError::PortsInUse { range, unit, other }.into());
        }
        // A port can still be open for an endpoint that a newer charm has dropped.
        let mut closed = (endpoints.iter()).filter(|name| !ports.contains(&for_one(range, name)));
        closed.try_for_each(|name| self.check_declared(unit, name))?;
        let mut entries = Ports::from_iter(entries_of(ports, range).cloned());
        if entries.remove(&for_all(range)) {
            let application = self.application(unit.application())?;
            let declared = application.endpoints().iter();
            entries.extend(declared.map(|endpoint| for_one(range, endpoint.name())));
        }
        let is_kept =
            |name: &str| !endpoints.is_empty() && endpoints.iter().all(|endpoint| endpoint != name);
        entries.retain(|open| open.endpoint().is_some_and(is_kept));
        self.replace_range(unit, ports, range, entries)
    }

    /// Makes `entries` the only entries of `range` in `ports`, unless they are refused.
    fn replace_range(
        &self,
        unit: &UnitId,
        ports: &mut Ports,
        range: PortRange,
        entries: Ports,
    ) -> Result<(), Error> {
        let old = Vec::from_iter(entries_of(ports, range).cloned());
        check_port_count(unit, ports.len() - old.len() + entries.len())?;
        self.check_overlaps(unit, ports, &entries)?;
        old.iter().for_each(|open| _ = ports.remove(open));
        ports.extend(entries);
        Ok(())
    }

    fn check_declared(&self, unit: &UnitId, name: &str) -> Result<(), Error> {
        let application = self.application(unit.application())?;
        if (application.endpoints().iter()).all(|endpoint| endpoint.name() != name) {
            let endpoint = EndpointId::new(unit.application(), &crate::text::cut(name, 255));
            return Err(FleetError::UnknownEndpoint { endpoint }.into());
        }
        Ok(())
    }

    /// Checks each of `entries` that the unit does not have open yet. It must overlap neither
    /// another range in `ports` nor a neighbour's port.
    fn check_overlaps(&self, id: &UnitId, ports: &Ports, entries: &Ports) -> Result<(), Error> {
        let unit = self.unit(id)?;
        let on_machine = unit
            .machine()
            .into_iter()
            .flat_map(|machine| self.units_on(machine));
        let neighbours =
            Vec::from_iter(on_machine.filter(|other| other.id() != id && !other.ports.is_empty()));
        for open in entries.difference(&unit.ports) {
            let range = open.range;
            let own = overlapping(ports, range).filter(|other| *other != range);
            let theirs = neighbours.iter().flat_map(|neighbour| {
                overlapping(&neighbour.ports, range).map(|other| (neighbour.id(), other))
            });
            if let Some((unit, other)) = own.map(|other| (id, other)).chain(theirs).next() {
                let unit = unit.clone();
                return Err(FleetError::PortsInUse { range, unit, other }.into());
            }
        }
        Ok(())
    }
}

impl Cascade<'_, '_> {
    pub(in crate::fleet) fn set_ports(&mut self, id: &UnitId, ports: Ports) -> Result<(), Error> {
        check_port_count(id, ports.len())?;
        (ports.difference(&self.unit(id)?.ports))
            .filter_map(OpenPort::endpoint)
            .try_for_each(|name| self.check_declared(id, name))?;
        self.check_overlaps(id, &ports, &ports)?;
        self.modify(id, |unit: &mut Unit| unit.ports = ports)
    }
}

fn check_port_count(unit: &UnitId, count: usize) -> Result<(), FleetError> {
    if count > MAX_PORTS {
        let (unit, limit) = (unit.clone(), MAX_PORTS);
        return Err(FleetError::TooManyPorts { unit, limit });
    }
    Ok(())
}

/// The entry that opens a range for all endpoints. It sorts before the range's other entries.
fn for_all(range: PortRange) -> OpenPort {
    let endpoint = None;
    OpenPort { range, endpoint }
}

fn for_one(range: PortRange, endpoint: &str) -> OpenPort {
    let endpoint = Some(endpoint.into());
    OpenPort { range, endpoint }
}

fn entries_of(ports: &Ports, range: PortRange) -> impl Iterator<Item = &OpenPort> {
    (ports.range(for_all(range)..)).take_while(move |open| open.range == range)
}

/// The ranges in `ports` that overlap `range`. If any two ranges of a sorted set overlap, then two
/// adjacent ones do, so the search stops at the first range on each side that does not.
fn overlapping(ports: &Ports, range: PortRange) -> impl Iterator<Item = PortRange> {
    let before = ports.range(..for_all(range)).rev().map(OpenPort::range);
    let after = ports.range(for_all(range)..).map(OpenPort::range);
    let overlaps = move |other: &PortRange| other.overlaps(range);
    before
        .take_while(overlaps)
        .chain(after.take_while(overlaps))
}
