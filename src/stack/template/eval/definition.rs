//! One resource with its parameters filled in, and then with its references too.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::condition::ConditionText;
use super::program::Program;
use crate::stack::data::{Data, DataMap, Holder, holder};
use crate::stack::model::is_default;
use crate::stack::template::DeletionPolicy;

/// It holds parameter values, so it has no `Debug`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Definition {
    /// Its path in the tree, as is each name in `requires` and in its programs.
    pub(crate) name: SmolStr,
    /// As the registry has left it.
    pub(crate) resource_type: SmolStr,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) written_type: Option<SmolStr>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) kind: Kind,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) nesting: Option<Box<Nesting>>,
    /// In a check or a preview, whether it may turn out not to exist.
    #[serde(skip)]
    pub(crate) is_uncertain: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) description: SmolStr,
    pub(crate) properties: PropertyMap,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) metadata: PropertyMap,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) traits: Traits,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) external_id: Option<SmolStr>,
    /// Sorted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) requires: Vec<SmolStr>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) attributes_read: AttributesRead,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) secrecy: Secrecy,
    /// Whether a hidden parameter went into its type, as it can for a group's member.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) has_secret_type: bool,
}

impl Definition {
    /// The type and the id of the object that it adopts.
    pub(crate) fn adopted(&self) -> Option<(SmolStr, SmolStr)> {
        let id = self.external_id.clone()?;
        Some((self.resource_type.clone(), id))
    }

    pub(crate) fn new(name: SmolStr, written: &str, served: Served) -> Self {
        Self {
            name,
            written_type: (served.resource_type != written).then(|| written.into()),
            resource_type: served.resource_type,
            kind: served.kind,
            nesting: served.nesting,
            is_uncertain: false,
            description: SmolStr::default(),
            properties: PropertyMap::default(),
            metadata: PropertyMap::default(),
            traits: Traits::default(),
            external_id: None,
            requires: Vec::new(),
            attributes_read: AttributesRead::default(),
            secrecy: Secrecy::None,
            has_secret_type: false,
        }
    }

    /// One of which a check or a preview can tell nothing.
    pub(crate) fn unknown(name: SmolStr) -> Self {
        Self {
            is_uncertain: true,
            ..Self::new(name, "", Served::by_host(""))
        }
    }

    /// Each resource that its values refer to, and whether that reference reads an attribute.
    pub(crate) fn references(&self) -> impl Iterator<Item = (&SmolStr, bool)> {
        let programs = self.properties.programs().chain(self.metadata.programs());
        programs.flat_map(Program::references)
    }

    pub(crate) fn written_type(&self) -> &SmolStr {
        self.written_type.as_ref().unwrap_or(&self.resource_type)
    }
}

/// Who serves a resource: the host, or the engine as one of its own types.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Kind {
    #[default]
    Host,
    Value,
    None,
    Group,
    Chain,
    Template,
}

impl Kind {
    /// Whether it has a nested stack.
    pub(crate) fn is_owner(self) -> bool {
        self.has_members() || self == Self::Template
    }

    /// Whether its nested stack has numbered members, which its properties define.
    pub(crate) fn has_members(self) -> bool {
        matches!(self, Self::Group | Self::Chain)
    }
}

/// What an owner passes on to its nested stack, besides its properties.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Nesting {
    /// The template's file or, for a group, the one that declares it.
    pub(crate) file: SmolStr,
    /// The registry's entries that chose the files down to here, so that each can wrap the type that it
    /// stands for.
    pub(crate) spent_entries: Vec<SmolStr>,
    /// Those that a hidden parameter went into.
    pub(crate) secret_properties: Vec<SmolStr>,
    /// Whether a function gives the names of its properties or, for a group, of its members'.
    pub(crate) has_computed_names: bool,
    /// For a group, how many levels of members have types that no hidden parameter can have gone into,
    /// unless all of them do.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) public_types: Option<u8>,
}

/// Who serves a type.
#[derive(Clone)]
pub(crate) struct Served {
    pub(crate) kind: Kind,
    pub(crate) resource_type: SmolStr,
    pub(crate) nesting: Option<Box<Nesting>>,
}

impl Served {
    pub(crate) fn by_host(resource_type: &str) -> Self {
        Self {
            kind: Kind::Host,
            resource_type: resource_type.into(),
            nesting: None,
        }
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct BoundOutput {
    pub(crate) name: SmolStr,
    pub(crate) description: SmolStr,
    pub(crate) value: Program,
    pub(crate) secrecy: Secrecy,
}

/// A definition with every reference filled in. When any of it changes, an update is due.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Inputs {
    pub(crate) properties: DataMap,
    pub(crate) metadata: DataMap,
    pub(crate) traits: Traits,
}

impl Inputs {
    pub(crate) fn is_known(&self) -> bool {
        self.properties.data().is_known() && self.metadata.data().is_known()
    }

    /// The value of each property, and of each entry of the metadata.
    pub(crate) fn values(&self) -> impl Iterator<Item = &Data> {
        let entries = self
            .properties
            .entries()
            .iter()
            .chain(self.metadata.entries());
        entries.map(|(_, value)| value)
    }

    /// With no map in an order of its own.
    pub(crate) fn sorted(self) -> Self {
        let sorted = |map: DataMap| DataMap::new(map.data().clone().sorted());
        Self {
            properties: sorted(self.properties),
            metadata: sorted(self.metadata),
            traits: self.traits,
        }
    }
}

/// What causes an update when it changes, besides properties and metadata.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Traits {
    pub(crate) depends_on: Vec<SmolStr>,
    pub(crate) condition: Option<ConditionText>,
    pub(crate) deletion_policy: DeletionPolicy,
    pub(crate) update_policy: DataMap,
}

/// How far the value of a hidden parameter has got into a resource.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Secrecy {
    #[default]
    None,
    /// It went into its values, so it may be in any attribute or reason, in any encoding.
    Values,
    /// It is in its physical id too.
    PhysicalId,
}

/// Properties or metadata.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum PropertyMap {
    /// Sorted by name.
    Entries(Vec<(SmolStr, Program)>),
    /// One function stands for the whole map.
    Whole(Program),
}

impl PropertyMap {
    pub(crate) fn constant(map: Data) -> Self {
        match map.entries() {
            Some(entries) => Self::Entries(
                entries
                    .iter()
                    .map(|(key, it)| (key.clone(), Program::constant(it.clone())))
                    .collect(),
            ),
            None => Self::Whole(Program::constant(map)),
        }
    }

    fn programs(&self) -> impl Iterator<Item = &Program> {
        let (entries, whole) = match self {
            Self::Entries(entries) => (&entries[..], None),
            Self::Whole(program) => (&[][..], Some(program)),
        };
        entries.iter().map(|(_, program)| program).chain(whole)
    }
}

impl Default for PropertyMap {
    fn default() -> Self {
        Self::Entries(Vec::new())
    }
}

holder!(Definition: properties, metadata, traits);
holder!(Inputs: properties, metadata, traits);
holder!(BoundOutput: value);
holder!(Traits: update_policy);

impl Holder for PropertyMap {
    fn visit(&self, visit: &mut dyn FnMut(&Data)) {
        match self {
            Self::Entries(entries) => entries.visit(visit),
            Self::Whole(program) => program.visit(visit),
        }
    }

    fn visit_mut(&mut self, visit: &mut dyn FnMut(&mut Data)) {
        match self {
            Self::Entries(entries) => entries.visit_mut(visit),
            Self::Whole(program) => program.visit_mut(visit),
        }
    }
}

/// Which attributes of one resource a template reads, in other resources or in outputs.
///
/// A host need report no others. If a later template reads more, a
/// [`Check`](crate::ActionKind::Check) asks for them.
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

    pub(crate) fn contains(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    /// Adds one attribute or, with `None`, all.
    pub(crate) fn add(&mut self, name: Option<SmolStr>) {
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
