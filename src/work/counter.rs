//! Named counters, from which ids come. They are rows, so an abort leaves no gap.

use serde::{Deserialize, Serialize};
use smol_str::{SmolStr, format_smolstr};

use crate::Error;
use crate::store::{Record, StoreError, Transaction, View};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Counter {
    name: SmolStr,
    issued: u64,
}

impl Record for Counter {
    const TABLE: &'static str = "counters";
    const PRIVATE: bool = true;
    type Key = SmolStr;

    fn key(&self) -> SmolStr {
        self.name.clone()
    }
}

impl View {
    /// How many numbers the counter has given out, which is also the next one.
    pub(crate) fn issued(&self, counter: &str) -> u64 {
        let row = self.peek::<Counter>(&counter.into());
        row.map_or(0, |counter| counter.issued)
    }
}

/// # Rows: counters for ids
impl Transaction<'_> {
    /// Draws the next number from a counter of your own. Each counter starts at 0, and an aborted
    /// transaction leaves no gap. Restoring an earlier image also restores the counter's earlier
    /// value.
    ///
    /// ```
    /// let state = orchstate::State::new();
    /// let ids = state.transact(|tx| Ok([tx.next_id("jobs")?, tx.next_id("jobs")?]))?;
    /// assert_eq!(ids, [0, 1]);
    /// # Ok::<(), orchstate::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`StoreError::CounterExhausted`] once the counter has issued every 64-bit number.
    pub fn next_id(&mut self, counter: &str) -> Result<u64, Error> {
        self.issue(&format_smolstr!("host/{counter}"))
    }

    /// Returns the counter's next number. Each counter starts at 0.
    pub(crate) fn issue(&mut self, counter: &str) -> Result<u64, Error> {
        let (name, mut number) = (SmolStr::new(counter), 0);
        self.rewrite_row(&name, |old: Option<&Counter>| {
            number = old.map_or(0, |old| old.issued);
            let exhausted = || StoreError::CounterExhausted {
                counter: counter.into(),
            };
            Ok(Counter {
                name: name.clone(),
                issued: number.checked_add(1).ok_or_else(exhausted)?,
            })
        })?;
        Ok(number)
    }

    /// Raises a counter, so that it issues no number below `floor`.
    pub(crate) fn raise_counter(&mut self, counter: &str, floor: u64) -> Result<(), Error> {
        let (name, issued) = (counter.into(), self.issued(counter).max(floor));
        self.write(Counter { name, issued })
    }

    /// Removes the counters whose names start with `prefix` and satisfy `is_spent`.
    pub(crate) fn erase_counters(
        &mut self,
        prefix: &str,
        is_spent: impl Fn(&View, &str) -> bool,
    ) -> Result<(), Error> {
        let names = self
            .range::<Counter>(SmolStr::new(prefix)..)
            .map(|counter| counter.key());
        let names = names.take_while(|name| name.starts_with(prefix));
        let spent: Vec<_> = names.filter(|name| is_spent(self, name)).collect();
        (spent.iter()).try_for_each(|name| self.erase::<Counter>(name).map(drop))
    }
}
