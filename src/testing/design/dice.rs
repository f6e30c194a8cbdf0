//! Seeded randomness for designs.

/// The generator SplitMix64. It is implemented here so that no update of a dependency can change a
/// seed's design.
pub(super) struct Dice(u64);

impl Dice {
    pub(super) fn new(seed: u64) -> Self {
        Self(seed)
    }

    /// Returns a number below `bound`, or 0 if `bound` is 0.
    pub(super) fn below(&mut self, bound: u8) -> u8 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)).checked_rem(bound.into())).map_or(0, |number| number as u8)
    }

    pub(super) fn percent(&mut self, chance: u8) -> bool {
        self.below(100) < chance
    }

    pub(super) fn pick<T>(&mut self, items: impl IntoIterator<Item = T>) -> Option<T> {
        let items = Vec::from_iter(items);
        let at = self.below(u8::try_from(items.len()).unwrap_or(u8::MAX));
        items.into_iter().nth(at.into())
    }
}
