//! What a request gives its whole tree: files, defaults and the registry.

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

/// It is stored with the request, since a nested stack is bound only once its parameters are known.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Library {
    pub(crate) files: DataMap,
    /// For each name, a list of its value and of that with its numbers as they were written.
    pub(crate) defaults: DataMap,
    pub(crate) registry: TypeMap,
    pub(crate) project: Data,
    #[serde(skip)]
    pub(crate) read: Derived<Arc<Mutex<Read>>>,
}

#[derive(Default)]
pub(crate) struct Read {
    templates: HashMap<SmolStr, Result<Arc<Template>, TemplateError>>,
    bytes: usize,
}

impl Library {
    /// Adds files. One with a new name replaces any whose name means the same, as `./a` does `a`.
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

    /// The name and the text of what the file called `holder` means by `name`.
    pub(crate) fn find(&self, holder: &str, name: &str) -> Result<(SmolStr, &Data), TemplateFault> {
        let relative = relative_to(holder, name);
        let text = |name: &str| Some((name.into(), self.files.data().get(name)?));
        // A name in the root means that very entry, however it is spelt.
        let found = if holder.is_empty() {
            text(name).or_else(|| text(&relative))
        } else {
            text(&relative).or_else(|| text(name))
        };
        found.ok_or_else(|| TemplateFault::MissingFile {
            name: relative.into(),
        })
    }

    /// Each file is read once, and all of them within one limit.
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
            Template::from_text(text.map_or("", |it| it), limits, &mut left).map(Arc::new);
        if template.is_ok() {
            read.bytes = limits.template_bytes - left;
        }
        read.templates.insert(file.clone(), template.clone());
        template
    }

    /// Whether a parameter's default here is this very value.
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

/// The registries of a request's environments, as one.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct TypeMap {
    pub(crate) exact: BTreeMap<SmolStr, SmolStr>,
    /// Their keys end in `*`.
    pub(crate) wildcards: BTreeMap<SmolStr, SmolStr>,
    pub(crate) by_resource: Registry,
}

impl TypeMap {
    /// Lays other entries over these, name by name.
    pub(super) fn extend(&mut self, later: Self) {
        self.exact.extend(later.exact);
        self.wildcards.extend(later.wildcards);
        self.by_resource.extend(&later.by_resource);
    }

    /// What a type stands for, and the exact entry that said so last. The `spent` entries do not count.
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
                own.iter().rev().find_map(|it| it.types.get(&current)),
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

    /// The engine serves no safeguard. To pass over one would make the very change that it is to stop.
    fn check_unguarded(&self, path: &str) -> Result<(), TemplateFault> {
        let entries = self.entries_at(path, true);
        let has = |key: &&str| entries.iter().any(|entry| entry.types.contains_key(*key));
        (SAFEGUARDS.into_iter().find(has)).map_or(Ok(()), |key| {
            Err(TemplateFault::Unsupported { what: key.into() })
        })
    }

    /// A pattern can match the name of an owner and, if `matches_last` says so, that of the resource itself.
    fn entries_at(&self, path: &str, matches_last: bool) -> Vec<&Registry> {
        let (mut found, mut names) = (vec![&self.by_resource], path.split('/').peekable());
        while let Some(name) = names.next() {
            let may_match = matches_last || names.peek().is_some();
            let inner = found.iter().flat_map(|it| it.inside(name, may_match));
            found = inner.collect();
        }
        found
    }
}
