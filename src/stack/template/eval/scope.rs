//! Where in a tree a template is bound.

use smol_str::SmolStr;

use super::definition::{Definition, Inputs, Kind, Nesting, Secrecy, Served};
use super::library::Library;
use super::owned::path_in;
use crate::stack::data::Data;
use crate::stack::template::TemplateFault;
use crate::stack::template::declare::{GROUP, NONE, VALUE, is_template};
use crate::stack::{StackId, StackLimits};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// Only references matter. A parameter may lack a value, and no file is needed.
    Graph,
    /// A check or a preview, for which some parameters are not known yet.
    Foresight,
    Deployment,
}

#[derive(Clone)]
pub(crate) struct Identity {
    pub(crate) id: Data,
    pub(crate) name: Data,
}

impl Identity {
    pub(crate) const UNKNOWN: Self = Self {
        id: Data::Unknown,
        name: Data::Unknown,
    };

    pub(crate) fn of(id: StackId, name: &str) -> Self {
        Self {
            id: Data::text(id.to_string()),
            name: Data::text(name),
        }
    }
}

/// A resource that owns a nested stack, with its references filled in.
#[derive(Clone, Copy)]
pub(crate) struct Owner<'a> {
    pub(crate) definition: &'a Definition,
    pub(crate) inputs: &'a Inputs,
    pub(crate) secrecy: Secrecy,
    /// Those into which a reference has brought a secret.
    pub(crate) secret_properties: &'a [SmolStr],
}

impl Owner<'_> {
    pub(crate) fn is_secret(&self, property: &SmolStr) -> bool {
        let own = self
            .definition
            .nesting
            .iter()
            .flat_map(|it| &it.secret_properties);
        let is_whole = matches!(self.definition.properties, super::PropertyMap::Whole(_));
        (is_whole && self.secrecy != Secrecy::None)
            || own.chain(self.secret_properties).any(|it| it == property)
    }
}

pub(crate) struct Scope<'a> {
    pub(crate) purpose: Purpose,
    pub(crate) library: &'a Library,
    pub(crate) limits: StackLimits,
    pub(crate) identity: Identity,
    pub(crate) owner: Option<Owner<'a>>,
    /// Whether the host goes on serving a resource of the root, given its name and its type.
    pub(crate) stays_with_host: &'a dyn Fn(&str, &str) -> bool,
}

impl Scope<'_> {
    /// Empty for the root.
    pub(crate) fn path(&self) -> &str {
        self.owner.map_or("", |owner| &owner.definition.name)
    }

    /// The file that names are relative to. It is empty for the root.
    pub(crate) fn file(&self) -> &str {
        self.nesting().map_or("", |nesting| &nesting.file)
    }

    fn nesting(&self) -> Option<&Nesting> {
        self.owner?.definition.nesting.as_deref()
    }

    pub(crate) fn serve(&self, name: &str, written: &str) -> Result<Served, TemplateFault> {
        let kind_of = |resource_type: &str| match resource_type {
            GROUP => Kind::Group,
            VALUE => Kind::Value,
            NONE => Kind::None,
            _ if is_template(resource_type) => Kind::Template,
            _ => Kind::Host,
        };
        if self.purpose == Purpose::Graph
            || (kind_of(written) != Kind::Host && (self.stays_with_host)(name, written))
        {
            return Ok(Served::by_host(written));
        }
        let mut spent_entries = self
            .nesting()
            .map(|it| it.spent_entries.clone())
            .unwrap_or_default();
        let (resource_type, entry) = self.library.registry.resolve(
            || path_in(self.path(), name),
            written,
            &spent_entries,
        )?;
        let kind = kind_of(&resource_type);
        let file = match kind {
            Kind::Template => {
                spent_entries.extend(entry);
                let holder = if resource_type == written {
                    self.file()
                } else {
                    ""
                };
                self.library.find(holder, &resource_type)?.0
            }
            _ => self.file().into(),
        };
        let nesting = kind.is_owner().then(|| {
            Box::new(Nesting {
                file,
                spent_entries,
                secret_properties: Vec::new(),
                has_computed_names: false,
            })
        });
        Ok(Served {
            kind,
            resource_type,
            nesting,
        })
    }
}
