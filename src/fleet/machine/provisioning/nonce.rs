//! The secret by which an instance proves that it is the one that was started.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::fleet::FleetError;

/// A secret that a provisioner gives to one instance, which later presents it to prove its
/// identity. An agent's own [credential](crate::Transaction::set_credential) has this type too.
///
/// The state keeps only its SHA-256 digest. `Debug` hides it, and it has no `Display`, so it
/// reaches a log only through [`as_str`](Self::as_str).
///
/// ```
/// use orchstate::Nonce;
///
/// let nonce = Nonce::random();
/// assert_eq!(nonce.as_str().parse::<Nonce>()?, nonce);
/// assert_eq!(format!("{nonce:?}"), "Nonce(..)");
/// # Ok::<(), orchstate::FleetError>(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Nonce(Box<str>);

impl Nonce {
    /// A fresh nonce, with 122 bits from the system's random source. It serves as a credential, or
    /// for an instance that is provisioned by hand.
    #[must_use]
    #[expect(clippy::disallowed_methods, reason = "the host asks for randomness")]
    pub fn random() -> Self {
        Self(uuid::Uuid::new_v4().to_string().into())
    }

    /// The fixed, public nonce of a first controller, which no provisioner started.
    #[must_use]
    pub fn bootstrap() -> Self {
        Self("user-admin:bootstrap".into())
    }

    /// The secret itself, to hand to the instance.
    #[must_use]
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The prefix of a start's nonce, which distinguishes it from a nonce that the host made.
    const OF_START: &str = "orchstate-start-";

    pub(in crate::fleet::machine) fn of_start(bytes: [u8; 16]) -> Self {
        Self(format!("{}{:032x}", Self::OF_START, u128::from_be_bytes(bytes)).into())
    }

    pub(in crate::fleet::machine) fn is_of_start(&self) -> bool {
        (self.0.strip_prefix(Self::OF_START)).is_some_and(|digits| digits.len() == 32)
    }

    pub(in crate::fleet::machine) fn digest(&self) -> NonceDigest {
        NonceDigest(Sha256::digest(self.0.as_bytes()).into())
    }
}

impl FromStr for Nonce {
    type Err = FleetError;

    fn from_str(text: &str) -> Result<Self, FleetError> {
        if text.is_empty() {
            return Err(FleetError::Empty { what: "nonce" });
        }
        Ok(Self(text.into()))
    }
}

impl fmt::Debug for Nonce {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Nonce(..)")
    }
}

/// The SHA-256 digest of a nonce. `Debug` hides it, since a weak nonce could be guessed from its
/// digest.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::fleet::machine) struct NonceDigest(#[serde(with = "serde_bytes")] [u8; 32]);

impl fmt::Debug for NonceDigest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}
