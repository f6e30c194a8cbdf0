//! Opening and closing a unit's ports. The engine only records them: the host runs any firewall.

use super::{EndpointId, OpenPort, PortRange, Ports, Unit, UnitId};
use crate::Error;
use crate::fleet::FleetError;
use crate::fleet::cascade::Cascade;
use crate::store::View;

const MAX_PORTS: usize = 1024;

impl View {
    /// Returns `ports` with one more range open. An empty list of endpoints means all endpoints.
    pub(in crate::fleet) fn with_port(
        &self,
        unit: &UnitId,
        mut ports: Ports,
        (range, endpoints): (PortRange, &[String]),
    ) -> Result<Ports, Error> {
        let for_all = OpenPort {
            range,
            endpoint: None,
        };
        if endpoints.is_empty() {
            ports.retain(|open| open.range != range);
            ports.insert(for_all);
        } else if !ports.contains(&for_all) {
            ports.extend(endpoints.iter().map(|name| OpenPort {
                range,
                endpoint: Some(name.into()),
            }));
        }
        self.check_ports(unit, &ports).map(|()| ports)
    }

    /// Returns `ports` with one range closed. An empty list of endpoints means all endpoints.
    pub(in crate::fleet) fn without_port(
        &self,
        unit: &UnitId,
        mut ports: Ports,
        (range, endpoints): (PortRange, &[String]),
    ) -> Result<Ports, Error> {
        // Refuse to close part of a range, which would otherwise stay open without any error.
        if let Some(open) = ports
            .iter()
            .find(|open| open.range != range && open.range.overlaps(range))
        {
            let (unit, other) = (unit.clone(), open.range);
            return Err(FleetError::PortsInUse { range, unit, other }.into());
        }
        if ports.remove(&OpenPort {
            range,
            endpoint: None,
        }) {
            let application = self.application(unit.application())?;
            let names = application
                .endpoints()
                .iter()
                .map(|endpoint| Some(endpoint.name().into()));
            ports.extend(names.map(|endpoint| OpenPort { range, endpoint }));
        }
        let is_kept =
            |name: &str| !endpoints.is_empty() && endpoints.iter().all(|endpoint| endpoint != name);
        ports.retain(|open| open.range != range || open.endpoint().is_some_and(is_kept));
        self.check_ports(unit, &ports).map(|()| ports)
    }

    /// Checks a unit's new set of ports. Ports that are already open are not checked again.
    fn check_ports(&self, id: &UnitId, ports: &Ports) -> Result<(), Error> {
        if ports.len() > MAX_PORTS {
            let (unit, limit) = (id.clone(), MAX_PORTS);
            return Err(FleetError::TooManyPorts { unit, limit }.into());
        }
        let (unit, application) = (self.unit(id)?, self.application(id.application())?);
        for open in ports.difference(&unit.ports) {
            let is_declared = |name: &&str| {
                application
                    .endpoints()
                    .iter()
                    .any(|endpoint| endpoint.name() == *name)
            };
            if let Some(name) = open.endpoint().filter(|name| !is_declared(name)) {
                let endpoint = EndpointId::new(id.application(), &crate::text::cut(name, 255));
                return Err(FleetError::UnknownEndpoint { endpoint }.into());
            }
            let range = open.range;
            let own = ports
                .iter()
                .filter(|other| other.range != range)
                .map(|other| (id, other.range));
            let neighbours = unit
                .machine()
                .into_iter()
                .flat_map(|machine| self.units_on(machine));
            let theirs =
                (neighbours.filter(|neighbour| neighbour.id() != id)).flat_map(|neighbour| {
                    neighbour
                        .ports
                        .iter()
                        .map(|open| (neighbour.id(), open.range))
                });
            if let Some((unit, other)) = own.chain(theirs).find(|used| used.1.overlaps(range)) {
                let unit = unit.clone();
                return Err(FleetError::PortsInUse { range, unit, other }.into());
            }
        }
        Ok(())
    }
}

impl Cascade<'_, '_> {
    pub(in crate::fleet) fn set_ports(&mut self, id: &UnitId, ports: Ports) -> Result<(), Error> {
        self.check_ports(id, &ports)?;
        self.modify(id, |unit: &mut Unit| unit.ports = ports)
    }
}
