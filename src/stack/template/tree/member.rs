//! Defining the members of a group or a chain.

use smol_str::SmolStr;

use crate::stack::data::Data;
use crate::stack::template::error::malformed;
use crate::stack::template::eval::owned::path_in;
use crate::stack::template::eval::{Definition, Kind, Owner, PropertyMap, Scope, Secrecy};
use crate::stack::template::footprint::{self, Budget};
use crate::stack::template::{AttributesRead, TemplateFault};

/// The settings that all members of one owner share.
pub(super) struct MemberSettings {
    metadata: Data,
    /// Whether the members' properties were derived from a hidden value.
    is_secret: bool,
    /// The number of levels of members whose types are free of hidden values, and so may be shown.
    /// `None` means all levels.
    public_types: Option<u8>,
    has_computed_names: bool,
    attributes_read: AttributesRead,
}

impl MemberSettings {
    pub(super) fn new(
        owner: Owner<'_>,
        metadata: Data,
        is_secret: bool,
        public_types: Option<u8>,
    ) -> Self {
        let owner = owner.definition;
        let mut attributes_read = AttributesRead::default();
        (owner
            .attributes_read
            .names()
            .filter_map(|name| owner.kind.of_members(name)))
        .for_each(|name| attributes_read.add(Some(name.into())));
        Self {
            metadata,
            is_secret,
            public_types,
            has_computed_names: (owner.nesting.iter()).any(|nesting| nesting.has_computed_names),
            attributes_read,
        }
    }

    /// Defines one member. If its type is not known yet, it keeps any type that it had before.
    pub(super) fn member(
        &self,
        name: &str,
        written: &Data,
        scope: &Scope<'_>,
        budget: &mut Budget,
        properties: impl FnOnce(&mut Budget) -> Result<Data, TemplateFault>,
    ) -> Result<Definition, TemplateFault> {
        let path = path_in(scope.path(), name);
        let written = match (written, written.as_str().filter(|text| !text.is_empty())) {
            (Data::Unknown, _) => scope.history.former_type(name),
            (_, text) => Some(
                text.ok_or(malformed("a member's type", "a string"))?
                    .clone(),
            ),
        };
        let Some(written) = &written else {
            return Ok(Definition::unknown(path));
        };
        let has_secret_type = self.public_types == Some(0);
        let served = scope
            .serve(name, written)
            .map_err(|fault| match has_secret_type {
                true => malformed("type", "a type, or a file of the request"),
                false => fault,
            })?;
        let labels = self.attributes_read.names().chain([&*path, written]);
        let labels = labels.map(footprint::label).sum::<usize>();
        budget.spend(footprint::RESOURCE + labels + footprint::shared(&self.metadata))?;
        let mut member = Definition::new(path, written, served);
        member.has_secret_type = has_secret_type;
        member.attributes_read = self.attributes_read.clone();
        if self.is_secret {
            member.secrecy = Secrecy::Values;
        }
        if member.kind == Kind::None {
            return Ok(member);
        }
        let properties = properties(budget)?;
        if let Some(nesting) = member.nesting.as_mut().filter(|_| self.is_secret) {
            nesting.has_computed_names = self.has_computed_names || member.kind.has_members();
            nesting.public_types = self.public_types.map(|levels| levels.saturating_sub(1));
            let names = properties
                .written_entries()
                .map(|(name, _)| SmolStr::clone(name));
            nesting.secret_properties = names.collect();
        }
        member.properties = PropertyMap::constant(properties);
        member.metadata = PropertyMap::constant(self.metadata.clone());
        Ok(member)
    }
}

/// Looks up a key, treating null as absent. Every key of an unknown map has an unknown value.
pub(super) fn field<'a>(map: &'a Data, key: &str) -> Option<&'a Data> {
    match map {
        Data::Unknown => Some(map),
        _ => map.get(key).filter(|value| **value != Data::Null),
    }
}

/// Reads a field that must be a map, and that defaults to an empty one.
pub(super) fn section(map: &Data, key: &'static str) -> Result<Data, TemplateFault> {
    let section = field(map, key).cloned().unwrap_or_else(|| Data::map([]));
    let is_map = section.entries().is_some() || section == Data::Unknown;
    is_map.then_some(section).ok_or(malformed(key, "a map"))
}
