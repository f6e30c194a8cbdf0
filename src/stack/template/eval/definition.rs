//! A resource after its parameters are filled in ([`Definition`]), and after its references are too
//! ([`Inputs`]).

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::condition::ConditionText;
use super::program::Program;
use crate::stack::data::{Data, DataMap, Holder, holder};
use crate::stack::model::is_default;
use crate::stack::template::DeletionPolicy;

/// A resource with its parameters filled in. It has no `Debug`, because it holds parameter values.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Definition {
    /// The resource's path in the tree. The names in `requires` and in the programs are paths too.
    pub(crate) name: SmolStr,
    /// The type after the registry has mapped it.
    pub(crate) resource_type: SmolStr,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) written_type: Option<SmolStr>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) kind: Kind,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) nesting: Option<Box<Nesting>>,
    /// Whether the resource may turn out not to exist. Only checks and previews set this.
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
    /// The paths of the resources that this one depends on, sorted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) requires: Vec<SmolStr>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) attributes_read: AttributesRead,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) secrecy: Secrecy,
    /// Whether the type was derived from a hidden parameter, as a group member's can be.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) has_secret_type: bool,
}

impl Definition {
    /// The type and id of the external object that the resource adopts, if any.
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

    /// A placeholder for a resource about which a check or a preview knows nothing yet.
    pub(crate) fn unknown(name: SmolStr) -> Self {
        Self {
            is_uncertain: true,
            ..Self::new(name, "", Served::by_host(""))
        }
    }

    /// The target of each reference in the properties and metadata, and whether the reference reads
    /// an attribute.
    pub(crate) fn references(&self) -> impl Iterator<Item = (&SmolStr, bool)> {
        let programs = self.properties.programs().chain(self.metadata.programs());
        programs.flat_map(Program::references)
    }

    pub(crate) fn written_type(&self) -> &SmolStr {
        self.written_type.as_ref().unwrap_or(&self.resource_type)
    }
}

/// Says whether the host implements a resource, or which of the engine's own types it has.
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
    /// Whether a resource of this kind owns a nested stack.
    pub(crate) fn is_owner(self) -> bool {
        self.has_members() || self == Self::Template
    }

    /// Whether the nested stack consists of numbered members, which the owner's properties define.
    pub(crate) fn has_members(self) -> bool {
        matches!(self, Self::Group | Self::Chain)
    }
}

/// The context that an owner passes to its nested stack, besides its properties.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Nesting {
    /// The nested template's file. For a group or a chain, the file that declares it.
    pub(crate) file: SmolStr,
    /// The registry entries that selected the files from the root down to here. They are not
    /// applied again further down, so a template can use the type that it replaces.
    pub(crate) spent_entries: Vec<SmolStr>,
    /// The names of the properties that were derived from a hidden parameter.
    pub(crate) secret_properties: Vec<SmolStr>,
    /// Whether a function computes the names of the properties. For a group, this concerns the
    /// members' properties.
    pub(crate) has_computed_names: bool,
    /// For a group, the number of levels of members whose types cannot come from a hidden
    /// parameter. `None` means all levels.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) public_types: Option<u8>,
}

/// A type after the registry has mapped it, with the kind that implements it.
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

/// A definition with every reference filled in. Changing any part of it causes an update.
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

    /// Sorts the keys of every map, discarding the written order.
    pub(crate) fn sorted(self) -> Self {
        let sorted = |map: DataMap| DataMap::new(map.data().clone().sorted());
        Self {
            properties: sorted(self.properties),
            metadata: sorted(self.metadata),
            traits: self.traits,
        }
    }
}

/// The settings, other than properties and metadata, that cause an update when they change.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Traits {
    pub(crate) depends_on: Vec<SmolStr>,
    pub(crate) condition: Option<ConditionText>,
    pub(crate) deletion_policy: DeletionPolicy,
    pub(crate) update_policy: DataMap,
}

/// How far the value of a hidden parameter has spread into a resource.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Secrecy {
    #[default]
    None,
    /// The secret is in the resource's inputs, so any attribute or failure reason may contain it in
    /// any encoding.
    Values,
    /// The secret is also in the resource's physical id.
    PhysicalId,
}

/// The compiled properties or metadata of a resource.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum PropertyMap {
    /// One program for each key, sorted by key.
    Entries(Vec<(SmolStr, Program)>),
    /// One program computes the whole map.
    Whole(Program),
}

impl PropertyMap {
    pub(crate) fn constant(map: Data) -> Self {
        match map.entries() {
            Some(entries) => Self::Entries(
                entries
                    .iter()
                    .map(|(key, value)| (key.clone(), Program::constant(value.clone())))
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

    /// Whether other attributes may be read too, because the template reads all of them at once or
    /// reads one whose name is not known yet.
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
