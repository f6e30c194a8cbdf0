//! The context in which a template is bound: its purpose, its library and its position in the tree.

use smol_str::SmolStr;

use super::definition::{Definition, Inputs, Kind, Nesting, PropertyMap, Secrecy, Served};
use super::owned::path_in;
use super::resolve::Resolved;
use crate::stack::data::Data;
use crate::stack::template::Library;
use crate::stack::template::TemplateFault;
use crate::stack::template::declare::{CHAIN, GROUP, NONE, VALUE, is_template};
use crate::stack::{StackId, StackLimits};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// Building a graph, for which only references matter. Parameters may lack values, and no files
    /// are needed.
    Graph,
    /// A check or a preview, for which some parameters are not known yet.
    Precheck,
    /// Finding deletion policies. Every resource counts as enabled.
    Policies,
    Deployment,
}

impl Purpose {
    pub(super) fn allows_unknowns(self) -> bool {
        matches!(self, Self::Precheck | Self::Policies)
    }
}

/// Looks up the types that one stack's resources had, according to its stored records.
pub(crate) trait History {
    /// Whether the host created an object with this name and type. If so, the engine must not take
    /// the resource over as one of its own types.
    fn stays_with_host(&self, _name: &str, _written: &str) -> bool {
        false
    }

    /// The type of the stored owner of this name.
    fn former_type(&self, _name: &str) -> Option<SmolStr> {
        None
    }
}

/// A stack that has no records.
impl History for () {}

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
    /// The names of the properties that received a secret through a reference.
    pub(crate) secret_properties: &'a [SmolStr],
}

impl<'a> Owner<'a> {
    pub(crate) fn new(definition: &'a Definition, resolved: &'a Resolved) -> Self {
        Self {
            definition,
            inputs: &resolved.inputs,
            secrecy: resolved.secrecy,
            secret_properties: &resolved.secret_properties,
        }
    }

    /// The file to name in an error: the nested template's file or, for a group, the file that
    /// declares it. Empty if the owner's type is secret.
    pub(crate) fn shown_file(&self) -> &'a str {
        let nesting = self.definition.nesting.as_ref();
        let shown = nesting.filter(|_| !self.definition.has_secret_type);
        shown.map_or("", |nesting| &nesting.file)
    }

    pub(crate) fn is_secret(&self, property: &SmolStr) -> bool {
        let own = self
            .definition
            .nesting
            .iter()
            .flat_map(|nesting| &nesting.secret_properties);
        let is_whole = matches!(self.definition.properties, PropertyMap::Whole(_));
        (is_whole && self.secrecy != Secrecy::None)
            || own
                .chain(self.secret_properties)
                .any(|name| name == property)
    }
}

pub(crate) struct Scope<'a> {
    pub(crate) purpose: Purpose,
    pub(crate) library: &'a Library,
    pub(crate) limits: StackLimits,
    pub(crate) identity: Identity,
    pub(crate) owner: Option<Owner<'a>>,
    pub(crate) history: &'a dyn History,
}

impl Scope<'_> {
    /// The path of the stack's owner, or an empty string for the root.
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

    /// Whether the resource at `path` is an `OS::Heat::None` once the registry has mapped its type.
    pub(super) fn maps_to_none(&self, path: &SmolStr, written: &str) -> bool {
        let mapped = self.library.registry.resolve(|| path.clone(), written, &[]);
        mapped.is_ok_and(|(resource_type, _)| resource_type == NONE)
    }

    /// Maps a resource's type through the registry, and decides who implements it.
    pub(crate) fn serve(&self, name: &str, written: &str) -> Result<Served, TemplateFault> {
        if self.purpose == Purpose::Graph
            || (kind_of(written) != Kind::Host && self.history.stays_with_host(name, written))
        {
            return Ok(Served::by_host(written));
        }
        let spent = self
            .nesting()
            .map_or(&[][..], |nesting| &nesting.spent_entries);
        let registry = &self.library.registry;
        let (resolved, entry) = registry.resolve(|| path_in(self.path(), name), written, spent)?;
        if resolved == CHAIN && self.history.stays_with_host(name, CHAIN) {
            return Ok(Served::by_host(CHAIN));
        }
        if self.purpose == Purpose::Policies && resolved == NONE {
            // When an owner is mapped to `OS::Heat::None`, its former file still supplies the
            // policies of its contents.
            let former = [Some(written.into()), self.history.former_type(name)];
            let mut served = (former.into_iter().flatten())
                .filter_map(|former| self.served(former, self.file(), None).ok());
            if let Some(owner) = served.find(|served| served.kind.is_owner()) {
                return Ok(owner);
            }
        }
        let holder = if resolved == written { self.file() } else { "" };
        self.served(resolved, holder, entry)
    }

    /// Classifies a type that the registry has already mapped. `holder` is the file that the type
    /// is relative to, and `entry` is the registry entry that selected it.
    fn served(
        &self,
        resource_type: SmolStr,
        holder: &str,
        entry: Option<SmolStr>,
    ) -> Result<Served, TemplateFault> {
        let kind = kind_of(&resource_type);
        let (file, entry) = match kind {
            Kind::Template => (self.library.find(holder, &resource_type)?.0, entry),
            _ => (self.file().into(), None),
        };
        let spent = self
            .nesting()
            .into_iter()
            .flat_map(|own| &own.spent_entries);
        let nesting = kind.is_owner().then(|| {
            Box::new(Nesting {
                file,
                spent_entries: spent.cloned().chain(entry).collect(),
                secret_properties: Vec::new(),
                has_computed_names: false,
                public_types: None,
            })
        });
        Ok(Served {
            kind,
            resource_type,
            nesting,
        })
    }
}

fn kind_of(resource_type: &str) -> Kind {
    match resource_type {
        GROUP => Kind::Group,
        CHAIN => Kind::Chain,
        VALUE => Kind::Value,
        NONE => Kind::None,
        _ if is_template(resource_type) => Kind::Template,
        _ => Kind::Host,
    }
}
