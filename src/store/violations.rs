//! What a check of the invariants finds.

use std::fmt::{self, Debug};

use super::Record;

/// One or more broken invariants, from [`check_invariants`](crate::View::check_invariants).
/// `Display` prints the first ten.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violations(Vec<Violation>);

/// One row that breaks one invariant. It holds only the row's key, and none of its other data.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Violation {
    /// The row's table.
    pub table: &'static str,
    /// The row's key, as `Debug` text.
    pub key: String,
    /// What should be true of the row.
    pub rule: String,
}

impl Violations {
    /// Iterates over the violations.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Violation> {
        self.0.iter()
    }
}

impl fmt::Display for Violations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the state breaks its invariants:")?;
        (self.iter().take(10)).try_for_each(|violation| write!(f, "\n  {violation}"))?;
        match self.0.len().saturating_sub(10) {
            0 => Ok(()),
            more => write!(f, "\n  and {more} more"),
        }
    }
}

impl std::error::Error for Violations {}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "row {} of {:?}: {}", self.key, self.table, self.rule)
    }
}

/// Collects violations.
#[derive(Default)]
pub(crate) struct Audit(Vec<Violation>);

impl Audit {
    /// Records a violation of `rule` by `row`, unless `holds` is true.
    pub(crate) fn require<R: Record>(&mut self, row: &R, holds: bool, rule: &str) {
        if !holds {
            self.note(R::TABLE, &row.key(), rule.into());
        }
    }

    pub(crate) fn note(&mut self, table: &'static str, key: &dyn Debug, rule: String) {
        let key = format!("{key:?}");
        self.0.push(Violation { table, key, rule });
    }

    pub(crate) fn finish(self) -> Result<(), Violations> {
        match self.0.is_empty() {
            true => Ok(()),
            false => Err(Violations(self.0)),
        }
    }
}
