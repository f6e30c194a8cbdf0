//! The randomness that makes a state's commits and ids differ from those of every other state.

use std::fmt;
use std::num::NonZeroU64;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// Identifies one run of a state. A run lasts from a build or a restore until the next restore.
/// Counters go back only between runs, so a counter's number paired with a run id never repeats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct RunId(pub(super) NonZeroU64);

impl RunId {
    /// Parses exactly the form that `Display` prints: 16 lowercase hex digits.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let is_digit = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
        let digits = Some(text).filter(|text| text.len() == 16 && text.bytes().all(is_digit))?;
        NonZeroU64::new(u64::from_str_radix(digits, 16).ok()?).map(Self)
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// Random numbers that depend on the seed alone, in any release of any dependency.
#[derive(Clone)]
pub(super) struct Entropy {
    seed: u128,
    draws: u64,
}

impl Entropy {
    #[expect(clippy::disallowed_methods, reason = "no seed was given")]
    pub(super) fn new(seed: Option<u64>) -> Self {
        let seed = seed.map_or_else(|| uuid::Uuid::new_v4().as_u128(), u128::from);
        Self { seed, draws: 0 }
    }

    /// Derives an independent source for the fork with this number. It is as repeatable as its
    /// parent.
    pub(super) fn fork(&self, number: u64) -> Self {
        let hash = Sha256::new_with_prefix("fork").chain_update(self.seed.to_le_bytes());
        let hash = hash.chain_update(number.to_le_bytes()).finalize();
        let seed = hash.first_chunk().copied().map_or(0, u128::from_le_bytes);
        Self { seed, draws: 0 }
    }

    /// Derives a secret from the seed and `purpose`. The numbers from `draw` reveal nothing about
    /// it.
    pub(super) fn secret_for(&self, purpose: &str) -> [u8; 16] {
        let hash = Sha256::new_with_prefix("secret").chain_update(self.seed.to_le_bytes());
        hash.chain_update(purpose)
            .finalize()
            .first_chunk()
            .copied()
            .unwrap_or_default()
    }

    pub(super) fn draw(&mut self) -> NonZeroU64 {
        self.draws += 1;
        let hash = Sha256::new_with_prefix(self.seed.to_le_bytes());
        let hash = hash.chain_update(self.draws.to_le_bytes()).finalize();
        let number = hash.first_chunk().copied().map(u64::from_le_bytes);
        number.and_then(NonZeroU64::new).unwrap_or(NonZeroU64::MIN)
    }
}
