//! Builds a request's library and root parameter values from its files, environments and
//! parameters.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::fmt;

use smol_str::SmolStr;

use super::files::Files;
use super::layers::Layers;
use super::library::Library;
use crate::stack::StackLimits;
use crate::stack::data::{Data, MAX_DEPTH};
use crate::stack::template::error::NOT_FINITE;
use crate::stack::template::eval::PROJECT_ID;
use crate::stack::template::footprint::{self, Budget};
use crate::stack::template::read::for_type;
use crate::stack::template::{
    Environment, ParameterType, Shallow, Template, TemplateError, TemplateFault, TemplateSite,
};
use crate::yaml::Node;

/// The parts of a request other than its template.
#[derive(Clone, Copy)]
pub(crate) struct Overlay<'a> {
    pub(crate) files: &'a Files,
    pub(crate) environments: &'a [Environment],
    pub(crate) parameters: &'a BTreeMap<String, Shallow>,
}

/// The values that a patch inherits from the previous request. Other requests use the empty
/// default.
#[derive(Default)]
pub(crate) struct Inherited {
    pub(crate) library: Library,
    /// The values that the root was given, by name.
    pub(crate) given: BTreeMap<SmolStr, Data>,
}

impl Overlay<'_> {
    /// Returns the library, and a map of the values given to the root's parameters.
    pub(crate) fn assemble(
        self,
        root: &Template,
        inherited: Inherited,
        limits: StackLimits,
        budget: &mut Budget,
    ) -> Result<(Library, Data), TemplateError> {
        let Inherited {
            mut library,
            mut given,
        } = inherited;
        given.retain(|name, _| root.parameters.contains_key(name.as_str()));
        let kept = [library.files.data(), library.defaults.data()]
            .into_iter()
            .chain(given.values());
        (budget.spend(kept.map(|kept| footprint::text(kept.size().bytes)).sum()))
            .map_err(|exhausted| TemplateFault::from(exhausted).at(TemplateSite::Template))?;
        library.add_files(self.files.texts(budget)?);
        (self.add_environments(root, &mut library, &mut given, limits, budget))
            .map_err(|fault| fault.at(TemplateSite::Environment))?;
        for (name, value) in self.parameters {
            let value = (value.whole())
                .and_then(|value| Ok(budget.spend_on(value).map(|()| Data::from_json(value))?));
            match value.map_err(|fault| fault.at(TemplateSite::Parameter(name.clone())))? {
                Data::Null => drop(given.entry(name.into()).or_default()),
                value => drop(given.insert(name.into(), value)),
            }
        }
        let project = match root.parameters.contains_key(PROJECT_ID) {
            true => given.get(PROJECT_ID).cloned(),
            false => given.remove(PROJECT_ID),
        };
        let project = project.filter(|project| *project != Data::Null);
        library.project = match project.unwrap_or(library.project) {
            Data::Null => Data::text(""),
            project => Data::text(project.as_text().ok_or_else(|| {
                let expected = ParameterType::String;
                TemplateFault::WrongType { expected }.at(TemplateSite::Parameter(PROJECT_ID.into()))
            })?),
        };
        Ok((library, Data::map(given)))
    }

    fn add_environments(
        self,
        root: &Template,
        library: &mut Library,
        given: &mut BTreeMap<SmolStr, Data>,
        limits: StackLimits,
        budget: &mut Budget,
    ) -> Result<(), TemplateFault> {
        let in_root = |name: &str| root.parameters.get(name).map(|spec| spec.parameter_type());
        let in_files = LazyCell::new(|| library.parameter_types(limits));
        let declared_type = |name: &str| in_root(name).or_else(|| in_files.get(name).copied());
        let layers = Layers::new(self.environments, declared_type, budget)?;
        for (name, node) in layers.parameters {
            let kind = in_root(&name).unwrap_or(ParameterType::String);
            given.insert(name, data(&for_type(&node, kind), budget)?);
        }
        let defaults = layers.defaults.into_iter().map(|(name, node)| {
            Ok((
                name,
                Data::list([data(&node, budget)?, data(&node.as_written(), budget)?]),
            ))
        });
        library
            .defaults
            .extend(defaults.collect::<Result<_, TemplateFault>>()?);
        library.registry.extend(layers.registry);
        Ok(())
    }

    pub(crate) fn describe(self, out: &mut fmt::DebugStruct<'_, '_>) {
        out.field("files", &self.files.0.keys())
            .field("environments", &self.environments)
            .field("parameters", &self.parameters.keys());
    }
}

fn data(node: &Node, budget: &mut Budget) -> Result<Data, TemplateFault> {
    // A number that is not finite can only be meant as text.
    let value = (Data::from_node(node).or_else(|| Data::from_node(&node.as_written())))
        .ok_or(NOT_FINITE)?;
    budget.spend(value.size().bytes.saturating_mul(4))?;
    let limit = MAX_DEPTH - 1;
    (value.size().depth <= limit)
        .then_some(value)
        .ok_or(TemplateFault::TooDeep { limit })
}
