//! The types of a machine's addresses, hardware and tags.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::fleet::FleetError;
use crate::text::{from_str, worded_enum};

/// A machine's tags, as values by key.
pub type Tags = BTreeMap<String, String>;

worded_enum! {
    /// From where an [`Address`] can be reached.
    #[non_exhaustive]
    AddressScope, "address scope" {
        /// The address is reachable from anywhere.
        Public = "public",
        /// The address is reachable from other machines in the same cloud.
        Cloud = "local-cloud",
        /// The address is reachable only from the machine and its containers.
        Machine = "local-machine",
    }
}

from_str!(FleetError: AddressScope);

/// An IP address or a host name of a machine. The engine does not parse it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    value: SmolStr,
    scope: AddressScope,
}

impl Address {
    /// An address that can be reached within `scope`.
    pub fn new(value: impl fmt::Display, scope: AddressScope) -> Self {
        let value = value.to_string().into();
        Self { value, scope }
    }

    /// The address or the name.
    #[must_use]
    pub fn value(&self) -> &str {
        &self.value
    }

    /// Where the address can be reached from.
    #[must_use]
    pub fn scope(&self) -> AddressScope {
        self.scope
    }
}

/// An instance's hardware, as its cloud reports it. Start from the default, and set the fields that
/// you know.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Hardware {
    /// The processor architecture, such as `amd64`.
    pub arch: Option<String>,
    /// The number of cores.
    pub cores: Option<u64>,
    /// The memory, in mebibytes.
    pub memory_mib: Option<u64>,
    /// The size of the root disk, in mebibytes.
    pub root_disk_mib: Option<u64>,
    /// The cloud's name for the type of instance, such as `m5.large`.
    pub instance_type: Option<String>,
}

/// Prints in the notation of constraints, as in `arch=amd64 cores=4 mem=8192M`.
impl fmt::Display for Hardware {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            self.arch.as_ref().map(|arch| format!("arch={arch}")),
            self.cores.map(|cores| format!("cores={cores}")),
            (self.instance_type.as_ref()).map(|name| format!("instance-type={name}")),
            self.memory_mib.map(|size| format!("mem={size}M")),
            self.root_disk_mib.map(|size| format!("root-disk={size}M")),
        ];
        f.pad(&Vec::from_iter(parts.into_iter().flatten()).join(" "))
    }
}
