//! Ranges of ports, and the form in which a unit's row stores its open ports.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::text::{Parse, Syntax, TextError, as_text, number, pad, worded_enum};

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

/// A range of ports of one protocol. It prints and parses as `80/tcp`, `5000-5010/udp` or `icmp`. A
/// bare number means TCP.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PortRange {
    protocol: Protocol,
    first: u16,
    last: u16,
}

impl PortRange {
    /// The range's protocol.
    #[must_use]
    pub fn protocol(&self) -> Protocol {
        self.protocol
    }

    /// The port numbers, or `None` for ICMP.
    #[must_use]
    pub fn numbers(&self) -> Option<RangeInclusive<u16>> {
        (self.protocol != Protocol::Icmp).then_some(self.first..=self.last)
    }

    pub(super) fn overlaps(self, other: Self) -> bool {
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
                .filter(|protocol| *protocol != Protocol::Icmp)?;
            let (first, last) = numbers.split_once('-').unwrap_or((numbers, numbers));
            let [first, last] = [first, last].map(|digits| u16::try_from(number(digits)?).ok());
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

/// A range of ports that a unit has opened, for one of its endpoints or for all.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct OpenPort {
    pub(super) range: PortRange,
    pub(super) endpoint: Option<SmolStr>,
}

impl OpenPort {
    /// The ports.
    #[must_use]
    pub fn range(&self) -> PortRange {
        self.range
    }

    /// The endpoint's name, or `None` if the ports are open for all endpoints.
    #[must_use]
    pub fn endpoint(&self) -> Option<&str> {
        self.endpoint.as_deref()
    }
}

/// The ports of one unit.
pub(in crate::fleet) type Ports = BTreeSet<OpenPort>;
