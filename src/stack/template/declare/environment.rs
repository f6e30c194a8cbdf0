//! Environments, which hold the settings for one deployment of a template.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::sync::OnceLock;

use glob::Pattern;
use serde::{Deserialize, Serialize, Serializer, ser};
use serde_json::Value;
use smol_str::SmolStr;

use super::files::{is_template, relative_to};
use super::shallow::Shallow;
use crate::stack::template::TemplateFault;
use crate::stack::template::derived::Derived;
use crate::yaml::Node;

/// Values for parameters, and a registry that maps resource types to others or to templates.
///
/// An environment is read and serialized in the format of Heat's environment files, including any
/// secrets. The exception is a number whose spelling matters, such as `1.10`, which is written in a
/// form that only this crate reads. `Debug` shows no values.
///
/// ```
/// use orchstate::{Environment, ResourceSpec, StackSpec, State, Template};
///
/// let template = Template::new().resource("db", ResourceSpec::new("Site::Database"));
/// let staging = Environment::new().map_type("Site::Database", "Cloud::Sqlite");
/// let state = State::new();
/// state.transact(|tx| tx.create_stack("shop", StackSpec::new(template).environment(staging)))?;
/// assert_eq!(state.transact(|tx| tx.claim_actions(1))?[0].resource_type(), "Cloud::Sqlite");
/// # Ok::<(), orchstate::Error>(())
/// ```
#[derive(Clone, Default, PartialEq)]
#[must_use]
pub struct Environment {
    pub(in crate::stack::template) parameters: BTreeMap<SmolStr, Node>,
    pub(in crate::stack::template) defaults: BTreeMap<SmolStr, Node>,
    pub(in crate::stack::template) strategies: BTreeMap<SmolStr, Merge>,
    pub(in crate::stack::template) types: BTreeMap<SmolStr, SmolStr>,
    pub(in crate::stack::template) resources: Option<Registry>,
    /// An error from a builder method, which is reported when the environment is used.
    pub(in crate::stack::template) fault: Option<TemplateFault>,
}

/// The type mappings for one resource, and the registries for the resources in its nested stack,
/// keyed by name or by pattern.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Registry {
    pub(crate) types: BTreeMap<SmolStr, SmolStr>,
    pub(crate) resources: Vec<(SmolStr, Registry)>,

    #[serde(skip)]
    pub(crate) positions: Derived<OnceLock<RegistryIndex>>,
}

/// An index into a registry's `resources`.
#[derive(Clone, Default)]
pub(crate) struct RegistryIndex {
    by_name: HashMap<SmolStr, usize>,
    by_pattern: Vec<(Pattern, usize)>,
}

/// How a later environment's value is combined with an earlier one.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Merge {
    Overwrite,
    Shallow,
    Deep,
}

impl Merge {
    const WORDS: [(Self, &str); 3] = [
        (Self::Overwrite, "overwrite"),
        (Self::Shallow, "merge"),
        (Self::Deep, "deep_merge"),
    ];

    pub(crate) fn parse(text: &str) -> Option<Self> {
        Self::WORDS
            .iter()
            .find(|(_, word)| *word == text)
            .map(|(merge, _)| *merge)
    }

    fn word(self) -> &'static str {
        Self::WORDS
            .iter()
            .find(|(merge, _)| *merge == self)
            .map_or("", |(_, word)| word)
    }
}

/// The registry keys that make Heat pause before changing a resource, or forbid the change.
pub(crate) const SAFEGUARDS: [&str; 2] = ["hooks", "restricted_actions"];

/// The deepest path in a registry. Each name takes two levels of nesting, and this many still fit
/// in a stored row.
pub(crate) const MAX_REGISTRY_DEPTH: usize = 64;

impl Environment {
    /// An environment that changes nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets a parameter of the root template. A value in the request overrides it.
    pub fn parameter(mut self, name: impl AsRef<str>, value: impl Into<Value>) -> Self {
        let value = self.accept(value.into());
        self.parameters.insert(name.as_ref().into(), value);
        self
    }

    /// Replaces the default of every parameter of this name, in templates at any depth.
    pub fn parameter_default(mut self, name: impl AsRef<str>, value: impl Into<Value>) -> Self {
        let value = self.accept(value.into());
        self.defaults.insert(name.as_ref().into(), value);
        self
    }

    /// Maps a type to another, or to a template's name. `A::*` stands for every type with that
    /// prefix.
    pub fn map_type(mut self, from: impl AsRef<str>, to: impl AsRef<str>) -> Self {
        self.types.insert(from.as_ref().into(), to.as_ref().into());
        self
    }

    /// Like [`map_type`](Self::map_type), but only for the resource at a path such as `app/db`. The
    /// names of its owners may be patterns with `*`, `?` and classes such as `[0-9]`.
    pub fn map_type_at(mut self, path: &str, from: impl AsRef<str>, to: impl AsRef<str>) -> Self {
        if path.split('/').count() > MAX_REGISTRY_DEPTH {
            self.fault = Some(TemplateFault::TooDeep {
                limit: MAX_REGISTRY_DEPTH,
            });
            return self;
        }
        let mut registry = self.resources.get_or_insert_default();
        for name in path.split('/') {
            let position = registry.resources.iter().position(|(own, _)| own == name);
            let position = position.unwrap_or_else(|| {
                registry.resources.push((name.into(), Registry::default()));
                registry.resources.len() - 1
            });
            registry = &mut registry.resources[position].1;
        }
        registry
            .types
            .insert(from.as_ref().into(), to.as_ref().into());
        self
    }

    /// Resolves the names of the registry's templates relative to `name`. Pass the environment's
    /// own name among the request's [files](crate::StackSpec::file), such as `env/site.yaml`.
    pub fn located_at(mut self, name: &str) -> Self {
        let mut targets: Vec<_> = self.types.values_mut().collect();
        let mut registries = Vec::from_iter(&mut self.resources);
        while let Some(registry) = registries.pop() {
            targets.extend(registry.types.values_mut());
            registries.extend(registry.resources.iter_mut().map(|(_, inner)| inner));
        }
        for target in targets.into_iter().filter(|target| is_template(target)) {
            *target = relative_to(name, target);
        }
        self
    }

    /// The template files that the registry names, sorted.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        let mut targets: BTreeSet<_> = self.types.values().collect();
        let mut registries = Vec::from_iter(&self.resources);
        while let Some(registry) = registries.pop() {
            targets.extend(registry.types.values());
            registries.extend(registry.resources.iter().map(|(_, inner)| inner));
        }
        targets
            .into_iter()
            .map(SmolStr::as_str)
            .filter(|target| is_template(target))
    }

    fn accept(&mut self, value: Value) -> Node {
        Shallow::new(value)
            .whole()
            .map(Node::from)
            .unwrap_or_else(|fault| {
                self.fault = Some(fault);
                Node::Null
            })
    }
}

impl Registry {
    /// The inner registries that apply to `name`, in rising order of precedence: matching patterns
    /// in written order if `may_match` is set, and then the exact name.
    pub(crate) fn entries_for(&self, name: &str, may_match: bool) -> impl Iterator<Item = &Self> {
        let positions = self.positions.get_or_init(|| {
            let mut positions = RegistryIndex::default();
            for (position, (key, _)) in self.resources.iter().enumerate() {
                positions.by_name.insert(key.clone(), position);
                positions
                    .by_pattern
                    .extend(pattern(key).map(|pattern| (pattern, position)));
            }
            positions
        });
        let matching = (positions.by_pattern.iter())
            .filter(move |(pattern, _)| may_match && pattern.matches(name));
        let exact = positions.by_name.get(name);
        let matching = matching
            .map(|(_, position)| position)
            .filter(move |position| Some(*position) != exact);
        (matching.chain(exact)).filter_map(|position| Some(&self.resources.get(*position)?.1))
    }

    /// Merges `later` into this registry at every depth. Its entries override existing ones.
    pub(crate) fn extend(&mut self, later: &Self) {
        self.types.extend(later.types.clone());
        let positions = HashMap::<_, _>::from_iter(
            self.resources.iter().map(|(name, _)| name.clone()).zip(0..),
        );
        for (name, inner) in &later.resources {
            match positions
                .get(name)
                .and_then(|position: &usize| self.resources.get_mut(*position))
            {
                Some((_, own)) => own.extend(inner),
                None => self.resources.push((name.clone(), inner.clone())),
            }
        }
        self.positions = Derived::default();
    }

    pub(crate) fn depth(&self) -> usize {
        self.resources
            .iter()
            .map(|(_, inner)| 1 + inner.depth())
            .max()
            .unwrap_or(0)
    }

    fn to_node(&self) -> Node {
        let types = self
            .types
            .iter()
            .map(|(from, to)| (from.clone(), to.as_str().into()));
        Node::map(
            types.chain(
                self.resources
                    .iter()
                    .map(|(name, inner)| (name.clone(), inner.to_node())),
            ),
        )
    }
}

/// Compiles the key as a glob if it contains a wildcard. Consecutive stars count as one.
fn pattern(key: &str) -> Option<Pattern> {
    let mut characters = Vec::from_iter(key.contains(['*', '?', '[']).then_some(key)?.chars());
    characters.dedup_by(|a, b| (*a, *b) == ('*', '*'));
    Pattern::new(&String::from_iter(characters)).ok()
}

impl Serialize for Environment {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if let Some(fault) = &self.fault {
            return Err(ser::Error::custom(fault));
        }
        let types = (self.types.iter()).map(|(from, to)| (from.clone(), Node::Text(to.clone())));
        let resources = self
            .resources
            .iter()
            .map(|registry| ("resources".into(), registry.to_node()));
        let strategies = self
            .strategies
            .iter()
            .map(|(name, strategy)| (name.clone(), strategy.word().into()));
        let sections = [
            ("parameters", Node::map(self.parameters.clone())),
            ("parameter_defaults", Node::map(self.defaults.clone())),
            ("resource_registry", Node::map(types.chain(resources))),
            ("parameter_merge_strategies", Node::map(strategies)),
        ];
        Node::map(sections).serialize(to)
    }
}

impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Environment")
            .field("parameters", &self.parameters.keys())
            .field("parameter_defaults", &self.defaults.keys())
            .field("types", &self.types)
            .finish_non_exhaustive()
    }
}
