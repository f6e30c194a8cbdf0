//! Acting on the deadlines of every layer.

use crate::Error;
use crate::store::Transaction;

impl Transaction<'_> {
    /// Acts on every deadline that has come: overdue leases end, and overdue stacks fail. Returns
    /// how many there were. Call it at [`next_deadline`](crate::View::next_deadline).
    ///
    /// # Errors
    ///
    /// None are expected in a state that only this crate's operations have written.
    pub fn expire(&mut self) -> Result<usize, Error> {
        self.atomically(|tx| {
            let mut expired = 0;
            while let Some((kind, subject)) = tx.take_due_deadline()? {
                match kind.as_str() {
                    #[cfg(feature = "fleet")]
                    crate::fleet::Lease::DEADLINE => tx.expire_lease(&subject)?,
                    #[cfg(feature = "stack")]
                    crate::stack::TIMEOUT => crate::stack::time_out(tx, &subject)?,
                    _ => {}
                }
                expired += 1;
            }
            Ok(expired)
        })
    }
}
