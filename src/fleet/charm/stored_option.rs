//! The rows that store the values of options, and the digest that tells whether any has changed.

use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use smol_str::SmolStr;

use super::{Charm, CharmNumber, OptionValue};
use crate::store::{Record, View};

/// The value that is set for one option. Values are stored for each charm, so a unit that has not
/// upgraded keeps the values that fit its own charm.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::fleet) struct StoredOption {
    pub(super) charm: CharmNumber,
    pub(super) name: SmolStr,
    pub(super) value: OptionValue,
}

impl StoredOption {
    pub(in crate::fleet) fn fits(&self, charm: &Charm) -> bool {
        let declared = charm.options().get(self.name.as_str());
        declared.is_some_and(|spec| spec.kind().coerce(&self.value).as_ref() == Some(&self.value))
    }

    pub(super) fn digest(&self) -> u64 {
        let text = format!("{:?} {:?} {}", self.name, self.value, self.value);
        let bytes = Sha256::digest(text).into_iter().take(8);
        bytes.fold(0, |digest, byte| digest << 8 | u64::from(byte))
    }
}

impl Record for StoredOption {
    const TABLE: &'static str = "orchstate.options";
    const PRIVATE: bool = true;
    type Key = (CharmNumber, SmolStr);

    fn key(&self) -> Self::Key {
        (self.charm, self.name.clone())
    }
}

/// A digest of all the values that are set. Units compare digests, so a change that is undone
/// causes no hook.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(in crate::fleet) struct OptionsDigest(pub(super) u64);

impl OptionsDigest {
    pub(in crate::fleet) fn of(view: &View, charm: CharmNumber) -> Self {
        (view.peek::<StoredDigest>(&charm)).map_or_else(Self::default, |stored| stored.digest)
    }

    pub(in crate::fleet) fn recompute(view: &View, charm: CharmNumber) -> Self {
        Self(
            (view.range_prefix::<StoredOption>(&charm))
                .fold(0, |all, option| all ^ option.digest()),
        )
    }
}

impl fmt::Debug for OptionsDigest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("OptionsDigest(..)")
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::fleet) struct StoredDigest {
    pub(super) charm: CharmNumber,
    pub(super) digest: OptionsDigest,
}

impl Record for StoredDigest {
    const TABLE: &'static str = "orchstate.option_digests";
    const PRIVATE: bool = true;
    type Key = CharmNumber;

    fn key(&self) -> CharmNumber {
        self.charm
    }
}
