//! Checking the invariants of every layer.

use crate::store::{Audit, View, Violations};

/// # Diagnostics: invariants
impl View {
    /// Checks that the indexes agree with the rows, in your tables too, and that the built-in
    /// tables agree with each other. It reads every row, so it is for tests, and for an image of
    /// doubtful origin.
    ///
    /// No operation of this crate breaks an invariant. An impure index function can break one, and
    /// so can edited stored bytes, because loading runs no business rules.
    ///
    /// ```
    /// let state = orchstate::State::new();
    /// state.transact(|tx| tx.next_id("jobs"))?;
    /// state.snapshot().check_invariants()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Violations`], which lists the table, the key and the broken rule of each violation.
    pub fn check_invariants(&self) -> Result<(), Violations> {
        let mut audit = Audit::default();
        self.audit_tables(&mut audit);
        crate::work::audit(self, &mut audit);
        #[cfg(feature = "fleet")]
        crate::fleet::audit(self, &mut audit);
        #[cfg(feature = "stack")]
        crate::stack::audit(self, &mut audit);
        audit.finish()
    }
}
