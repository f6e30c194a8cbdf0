//! The files, parameter defaults and registry that a request shares with its whole tree.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use smol_str::{SmolStr, format_smolstr};

use crate::stack::StackLimits;
use crate::stack::data::{Data, DataMap, holder};
use crate::stack::template::declare::{Registry, SAFEGUARDS, is_template, relative_to};
use crate::stack::template::derived::Derived;
use crate::stack::template::{ParameterType, Template, TemplateError, TemplateFault};

/// A request's files, defaults and registry. They are stored with the request, because a nested
/// stack is bound only once its parameters are known.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Library {
    pub(crate) files: DataMap,
    /// Maps each name to `[value, written]`, where `written` keeps numbers as the text that was
    /// written.
    pub(crate) defaults: DataMap,
    pub(crate) registry: TypeMap,
    pub(crate) project: Data,
    #[serde(skip)]
    pub(crate) read: Derived<Arc<Mutex<ParsedTemplates>>>,
}

#[derive(Default)]
pub(crate) struct ParsedTemplates {
    templates: HashMap<SmolStr, Result<Arc<Template>, TemplateError>>,
    bytes: usize,
}

impl Library {
    /// Adds or replaces files. A file with a new name also replaces the text of any file whose name
    /// is equivalent, as `./a` is to `a`.
    pub(super) fn add_files(&mut self, files: Vec<(SmolStr, Data)>) {
        let by_meaning = files
            .iter()
            .filter(|(name, _)| self.files.data().get(name).is_none())
            .map(|(name, text)| (relative_to("", name), text));
        let by_meaning = HashMap::<_, _>::from_iter(by_meaning);
        let replaced = self.files.entries().iter().filter_map(|(name, _)| {
            let text: &Data = by_meaning.get(&relative_to("", name))?;
            Some((name.clone(), text.clone()))
        });
        self.files.extend(Vec::from_iter(replaced));
        self.files.extend(files);
        self.read = Derived::default();
    }

    /// The type of each parameter that any template among the files declares.
    pub(super) fn parameter_types(&self, limits: StackLimits) -> HashMap<String, ParameterType> {
        let names = self.files.entries().iter().map(|(name, _)| name);
        let templates = names
            .filter(|name| is_template(name))
            .filter_map(|name| self.template(name, limits).ok());
        let mut types = HashMap::new();
        for template in templates {
            types.extend(
                (template.parameters()).map(|(name, spec)| (name.into(), spec.parameter_type())),
            );
        }
        types
    }

    /// Whether any file may have a resource that adopts an object.
    pub(crate) fn may_adopt(&self) -> bool {
        let mut texts = (self.files.entries().iter()).filter_map(|(_, text)| text.as_str());
        texts.any(|text| text.contains("external_id"))
    }

    /// Looks up `name` relative to the file `holder`, and returns the name and text of the file
    /// found.
    pub(crate) fn find(&self, holder: &str, name: &str) -> Result<(SmolStr, &Data), TemplateFault> {
        let relative = relative_to(holder, name);
        let text = |name: &str| Some((name.into(), self.files.data().get(name)?));
        // The root template prefers an exact match of the name, and other files prefer the relative
        // name.
        let found = if holder.is_empty() {
            text(name).or_else(|| text(&relative))
        } else {
            text(&relative).or_else(|| text(name))
        };
        found.ok_or_else(|| TemplateFault::MissingFile {
            name: relative.into(),
        })
    }

    /// Parses a file as a template. Each file is parsed once, and all files share one memory limit.
    pub(crate) fn template(
        &self,
        file: &SmolStr,
        limits: StackLimits,
    ) -> Result<Arc<Template>, TemplateError> {
        let mut read = self.read.lock();
        if let Some(template) = read.templates.get(file) {
            return template.clone();
        }
        let text = self.files.data().get(file).and_then(Data::as_str);
        let mut left = limits.template_bytes.saturating_sub(read.bytes);
        let template =
            Template::from_text(text.map_or("", |text| text), limits, &mut left).map(Arc::new);
        if template.is_ok() {
            read.bytes = limits.template_bytes - left;
        }
        read.templates.insert(file.clone(), template.clone());
        template
    }

    /// Whether `value` equals the environments' default for the parameter.
    pub(crate) fn has_default(&self, name: &str, value: Option<&Data>) -> bool {
        let forms = self.defaults.data().get(name).and_then(Data::items);
        (forms.into_iter().flatten()).any(|default| Some(&default.clone().sorted()) == value)
    }

    pub(crate) fn default_of(&self, name: &str, kind: ParameterType) -> Option<&Data> {
        let [value, written] = self.defaults.data().get(name)?.items()? else {
            return None;
        };
        let is_text = match value.items() {
            Some(_) => kind == ParameterType::CommaDelimitedList,
            None => kind == ParameterType::String,
        };
        Some(if is_text { written } else { value })
    }
}

holder!(Library: files, defaults, project);

/// The merged registries of a request's environments.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct TypeMap {
    pub(crate) exact: BTreeMap<SmolStr, SmolStr>,
    /// The entries whose keys end in `*`.
    pub(crate) wildcards: BTreeMap<SmolStr, SmolStr>,
    pub(crate) by_resource: Registry,
}

impl TypeMap {
    /// Merges `later` into this map. Its entries override existing ones.
    pub(super) fn extend(&mut self, later: Self) {
        self.exact.extend(later.exact);
        self.wildcards.extend(later.wildcards);
        self.by_resource.extend(&later.by_resource);
    }

    /// Maps a type through the registry, ignoring the `spent` entries. Also returns the key of the
    /// last mapping, if that was an exact entry.
    pub(crate) fn resolve(
        &self,
        path: impl FnOnce() -> SmolStr,
        written: &str,
        spent: &[SmolStr],
    ) -> Result<(SmolStr, Option<SmolStr>), TemplateFault> {
        const LONGEST_CHAIN: usize = 64;
        let mut own = Vec::new();
        if !self.by_resource.resources.is_empty() {
            let path = path();
            self.check_unguarded(&path)?;
            own = self.entries_at(&path, false);
        }
        let (mut current, mut entry) = (SmolStr::from(written), None);
        for _ in 0..LONGEST_CHAIN {
            let exact = self
                .exact
                .get(&current)
                .filter(|_| !spent.contains(&current));
            let (next, by) = match (
                own.iter()
                    .rev()
                    .find_map(|registry| registry.types.get(&current)),
                exact,
            ) {
                (Some(next), _) => (Some(next.clone()), None),
                (None, Some(next)) => (Some(next.clone()), Some(current.clone())),
                (None, None) => (self.by_wildcard(&current)?, None),
            };
            match next.filter(|next| *next != current) {
                Some(next) if is_template(&next) => return Ok((next, by)),
                Some(next) => (current, entry) = (next, by),
                None => return Ok((current, entry)),
            }
        }
        Err(TemplateFault::BadMapping)
    }

    fn by_wildcard(&self, resource_type: &str) -> Result<Option<SmolStr>, TemplateFault> {
        let mut matching = self.wildcards.iter().filter_map(|(key, target)| {
            Some((resource_type.strip_prefix(key.strip_suffix('*')?)?, target))
        });
        match matching.find(|(_, target)| *target != resource_type && !is_template(resource_type)) {
            Some((_, target)) if is_template(target) => Err(TemplateFault::BadMapping),
            Some((rest, target)) => Ok(Some(target.strip_suffix('*').map_or_else(
                || target.clone(),
                |prefix| format_smolstr!("{prefix}{rest}"),
            ))),
            None => Ok(None),
        }
    }

    /// Refuses a resource that has `hooks` or `restricted_actions`. The engine implements neither,
    /// and ignoring one would allow the change that it is meant to stop.
    fn check_unguarded(&self, path: &str) -> Result<(), TemplateFault> {
        let entries = self.entries_at(path, true);
        let has = |key: &&str| entries.iter().any(|entry| entry.types.contains_key(*key));
        (SAFEGUARDS.into_iter().find(has)).map_or(Ok(()), |key| {
            Err(TemplateFault::Unsupported { what: key.into() })
        })
    }

    /// The registries that apply to the resource at `path`. Patterns match the names of its owners,
    /// and match its own name only if `matches_last` is set.
    fn entries_at(&self, path: &str, matches_last: bool) -> Vec<&Registry> {
        let (mut found, mut names) = (vec![&self.by_resource], path.split('/').peekable());
        while let Some(name) = names.next() {
            let may_match = matches_last || names.peek().is_some();
            let inner = found
                .iter()
                .flat_map(|registry| registry.entries_for(name, may_match));
            found = inner.collect();
        }
        found
    }
}
