//! The ports that units open on their machines. A firewall is the host's.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{EndpointId, Unit, UnitId};
use crate::Error;
use crate::fleet::FleetError;
use crate::fleet::cascade::Cascade;
use crate::store::View;
use crate::text::{Parse, Syntax, TextError, as_text, from_str, number, pad, worded_enum};

const MAX_PORTS: usize = 1024;

worded_enum! {
    /// The protocol of a [`PortRange`].
    #[non_exhaustive]
    Protocol, "protocol" {
        /// TCP.
        Tcp = "tcp",
        /// UDP.
        Udp = "udp",
        /// ICMP, which has no port numbers.
        Icmp = "icmp",
    }
}

/// Some ports of one protocol. It prints and parses as `80/tcp`, `5000-5010/udp` or `icmp`. A bare number is TCP.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PortRange {
    protocol: Protocol,
    first: u16,
    last: u16,
}

impl PortRange {
    /// Its protocol.
    #[must_use]
    pub fn protocol(&self) -> Protocol {
        self.protocol
    }

    /// Its numbers, unless it is ICMP.
    #[must_use]
    pub fn numbers(&self) -> Option<RangeInclusive<u16>> {
        (self.protocol != Protocol::Icmp).then_some(self.first..=self.last)
    }

    fn overlaps(self, other: Self) -> bool {
        let has_numbers = self.protocol == other.protocol && self.protocol != Protocol::Icmp;
        has_numbers && self.first <= other.last && other.first <= self.last
    }
}

impl Parse for PortRange {
    fn parse(text: &str) -> Result<Self, TextError> {
        const SYNTAX: Syntax = Syntax {
            what: "port range",
            expected: r#"a port or a range from 1 to 65535 with an optional "/tcp" or "/udp", or "icmp""#,
        };
        let read = |text: &str| {
            if text == "icmp" {
                return Some(Self {
                    protocol: Protocol::Icmp,
                    first: 0,
                    last: 0,
                });
            }
            let (numbers, protocol) = text.split_once('/').unwrap_or((text, "tcp"));
            let protocol = Protocol::parse(protocol)
                .ok()
                .filter(|it| *it != Protocol::Icmp)?;
            let (first, last) = numbers.split_once('-').unwrap_or((numbers, numbers));
            let [first, last] = [first, last].map(|it| u16::try_from(number(it)?).ok());
            let (first, last) = (first?, last?);
            (1..=last).contains(&first).then_some(Self {
                protocol,
                first,
                last,
            })
        };
        read(&text.to_ascii_lowercase()).ok_or_else(|| SYNTAX.refuse(text))
    }
}

impl fmt::Display for PortRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            protocol,
            first,
            last,
        } = self;
        match protocol {
            Protocol::Icmp => protocol.fmt(f),
            _ if first == last => pad(f, format_args!("{first}/{protocol}")),
            _ => pad(f, format_args!("{first}-{last}/{protocol}")),
        }
    }
}

as_text!(PortRange);
from_str!(FleetError: PortRange, Protocol);

/// A range of ports that a unit has opened, for one of its endpoints or for all.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct OpenPort {
    range: PortRange,
    endpoint: Option<SmolStr>,
}

impl OpenPort {
    /// The ports.
    #[must_use]
    pub fn range(&self) -> PortRange {
        self.range
    }

    /// The name of the endpoint, unless they are open for all.
    #[must_use]
    pub fn endpoint(&self) -> Option<&str> {
        self.endpoint.as_deref()
    }
}

/// The ports of one unit.
pub(in crate::fleet) type Ports = BTreeSet<OpenPort>;

impl View {
    /// A unit's `ports` with one range more. No endpoint stands for all.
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

    /// A unit's `ports` without one range.
    pub(in crate::fleet) fn without_port(
        &self,
        unit: &UnitId,
        mut ports: Ports,
        (range, endpoints): (PortRange, &[String]),
    ) -> Result<Ports, Error> {
        // To close a part of a range would silently leave it open.
        if let Some(open) = ports
            .iter()
            .find(|it| it.range != range && it.range.overlaps(range))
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
                .map(|it| Some(it.name().into()));
            ports.extend(names.map(|endpoint| OpenPort { range, endpoint }));
        }
        let is_kept = |name: &str| !endpoints.is_empty() && endpoints.iter().all(|it| it != name);
        ports.retain(|open| open.range != range || open.endpoint().is_some_and(is_kept));
        self.check_ports(unit, &ports).map(|()| ports)
    }

    /// Checks the ports that a unit is to have and does not have yet.
    fn check_ports(&self, id: &UnitId, ports: &Ports) -> Result<(), Error> {
        if ports.len() > MAX_PORTS {
            let (unit, limit) = (id.clone(), MAX_PORTS);
            return Err(FleetError::TooManyPorts { unit, limit }.into());
        }
        let (unit, application) = (self.unit(id)?, self.application(id.application())?);
        for open in ports.difference(&unit.ports) {
            let is_declared =
                |name: &&str| application.endpoints().iter().any(|it| it.name() == *name);
            if let Some(name) = open.endpoint().filter(|name| !is_declared(name)) {
                let endpoint = EndpointId::new(id.application(), &crate::text::cut(name, 255));
                return Err(FleetError::UnknownEndpoint { endpoint }.into());
            }
            let range = open.range;
            let own = ports
                .iter()
                .filter(|it| it.range != range)
                .map(|it| (id, it.range));
            let neighbours = unit.machine().into_iter().flat_map(|it| self.units_on(it));
            let theirs = (neighbours.filter(|it| it.id() != id))
                .flat_map(|it| it.ports.iter().map(|open| (it.id(), open.range)));
            if let Some((unit, other)) = own.chain(theirs).find(|it| it.1.overlaps(range)) {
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
