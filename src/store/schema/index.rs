//! How a record type declares its indexes.

use std::fmt;

/// An index of the table of `R`, by values of type `V`.
///
/// Make it a constant, declare it in [`Record::indexes`](crate::Record::indexes), and pass it to
/// [`find`](crate::View::find), [`find_range`](crate::View::find_range) or
/// [`watch_value`](crate::State::watch_value). Its function must depend on the record alone.
///
/// ```
/// use orchstate::Index;
///
/// struct Port {
///     network: u32,
///     address: Option<String>,
///     tags: Vec<String>,
/// }
///
/// const BY_NETWORK: Index<Port, u32> = Index::new("network", |port| port.network);
/// const BY_TAG: Index<Port, String> = Index::multi("tag", |port| port.tags.clone());
/// const BY_ADDRESS: Index<Port, String> =
///     Index::optional("address", |port: &Port| port.address.clone()).unique();
/// assert_eq!(BY_ADDRESS.name(), "address");
/// ```
pub struct Index<R, V> {
    name: &'static str,
    unique: bool,
    values: Extractor<R, V>,
}

enum Extractor<R, V> {
    One(fn(&R) -> V),
    Optional(fn(&R) -> Option<V>),
    Many(fn(&R) -> Vec<V>),
}

impl<R, V> Index<R, V> {
    /// An index that lists each row under one value.
    #[must_use]
    pub const fn new(name: &'static str, value: fn(&R) -> V) -> Self {
        Self::with(name, Extractor::One(value))
    }

    /// An index that leaves out the rows for which `value` gives `None`.
    #[must_use]
    pub const fn optional(name: &'static str, value: fn(&R) -> Option<V>) -> Self {
        Self::with(name, Extractor::Optional(value))
    }

    /// An index that lists each row under any number of values.
    #[must_use]
    pub const fn multi(name: &'static str, values: fn(&R) -> Vec<V>) -> Self {
        Self::with(name, Extractor::Many(values))
    }

    const fn with(name: &'static str, values: Extractor<R, V>) -> Self {
        Self {
            name,
            unique: false,
            values,
        }
    }

    /// Refuses any write that would give two rows the same value.
    #[must_use]
    pub const fn unique(mut self) -> Self {
        self.unique = true;
        self
    }

    /// The index's name, which is unique in its table.
    #[must_use]
    pub const fn name(&self) -> &'static str {
        self.name
    }

    pub(in crate::store) fn is_unique(&self) -> bool {
        self.unique
    }
}

impl<R, V: Ord> Index<R, V> {
    /// Replaces the contents of `values` with the record's indexed values, sorted and deduplicated.
    #[inline]
    pub(crate) fn extract(&self, record: Option<&R>, values: &mut Vec<V>) {
        values.clear();
        let Some(record) = record else { return };
        let value = match self.values {
            Extractor::One(value) => Some(value(record)),
            Extractor::Optional(value) => value(record),
            Extractor::Many(many) => return *values = sorted_set(many(record)),
        };
        if let Some(value) = value {
            values.push(value);
        }
    }

    pub(crate) fn lists(&self, record: &R, wanted: &V) -> bool {
        match self.values {
            Extractor::One(value) => value(record) == *wanted,
            Extractor::Optional(value) => value(record).as_ref() == Some(wanted),
            Extractor::Many(many) => many(record).contains(wanted),
        }
    }
}

#[inline(never)]
fn sorted_set<V: Ord>(mut values: Vec<V>) -> Vec<V> {
    crate::store::sort_by(&mut values, V::cmp);
    values.dedup();
    values
}

impl<R, V> Clone for Index<R, V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<R, V> Copy for Index<R, V> {}

impl<R, V> Clone for Extractor<R, V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<R, V> Copy for Extractor<R, V> {}

impl<R, V> fmt::Debug for Index<R, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Index")
            .field("name", &self.name)
            .field("unique", &self.unique)
            .finish_non_exhaustive()
    }
}
