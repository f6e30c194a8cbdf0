//! One resource with its parameters filled in, as a stack stores it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use smol_str::SmolStr;

use super::{DeletionPolicy, Program, ResolveError, Resolver, Target};

/// It holds parameter values, so it has no `Debug`.
#[derive(PartialEq, Serialize, Deserialize)]
pub(in crate::stack) struct Definition {
    pub(in crate::stack) name: SmolStr,
    pub(in crate::stack) resource_type: SmolStr,
    pub(in crate::stack) description: SmolStr,
    pub(in crate::stack) properties: Section,
    pub(in crate::stack) metadata: Section,
    pub(in crate::stack) traits: Traits,
    pub(in crate::stack) external_id: Option<SmolStr>,
    /// Sorted, as is `required_by`.
    pub(in crate::stack) requires: Vec<SmolStr>,
    pub(in crate::stack) required_by: Vec<SmolStr>,
    pub(in crate::stack) attributes_read: AttributesRead,
}

/// What causes an update when it changes, besides properties and metadata.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(in crate::stack) struct Traits {
    pub(in crate::stack) depends_on: Vec<SmolStr>,
    /// The condition as written, in a form that serves only to be compared.
    pub(in crate::stack) condition: Option<String>,
    pub(in crate::stack) deletion_policy: DeletionPolicy,
    pub(in crate::stack) update_policy: Map<String, Value>,
}

/// Properties or metadata.
#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(in crate::stack) enum Section {
    Entries(Vec<(SmolStr, Program)>),
    /// One function stands for the whole map.
    Whole(Program),
}

impl Section {
    pub(in crate::stack) fn resolve<'a>(
        &self,
        resolver: &mut Resolver<impl Fn(&SmolStr) -> Option<Target<'a>>>,
    ) -> Result<Map<String, Value>, ResolveError> {
        match self {
            Self::Entries(entries) => (entries.iter())
                .map(|(name, program)| Ok((name.to_string(), resolver.value(program)?)))
                .collect(),
            Self::Whole(program) => resolver.map(program),
        }
    }
}

/// Which attributes of one resource a template reads, in other resources or in outputs.
///
/// A host that reports no more than these must [add](crate::Transaction::set_resource_attribute)
/// any that a later template reads of a resource which it leaves unchanged.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AttributesRead {
    names: BTreeSet<SmolStr>,
    all: bool,
}

impl AttributesRead {
    /// The attributes that are read by name, sorted.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.names.iter().map(SmolStr::as_str)
    }

    /// Whether others may be read too: all at once, or one whose name is not known yet.
    #[must_use]
    pub fn includes_all(&self) -> bool {
        self.all
    }

    /// Whether `reported` is enough, as far as that can be told.
    pub(in crate::stack) fn are_among(&self, reported: &Map<String, Value>) -> bool {
        self.names().all(|name| reported.contains_key(name)) && !(self.all && reported.is_empty())
    }

    pub(super) fn add(&mut self, name: Option<SmolStr>) {
        match name {
            Some(name) => self.names.extend([name]),
            None => self.all = true,
        }
    }
}

/// Shows no names, since one may be a parameter's value.
impl std::fmt::Debug for AttributesRead {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("AttributesRead")
            .field("count", &self.names.len())
            .field("all", &self.all)
            .finish()
    }
}
