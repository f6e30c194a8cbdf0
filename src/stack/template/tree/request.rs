//! From a request's files, environments and parameters to its library and the root's values.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::library::Library;
use crate::stack::StackLimits;
use crate::stack::data::{Data, DataMap, MAX_DEPTH};
use crate::stack::template::declare::{MAX_REGISTRY_DEPTH, Merge, relative_to};
use crate::stack::template::error::NOT_FINITE;
use crate::stack::template::eval::PROJECT_ID;
use crate::stack::template::footprint::{self, Budget};
use crate::stack::template::read::for_type;
use crate::stack::template::{
    Environment, ParameterType, Shallow, Template, TemplateError, TemplateFault, TemplateSite,
};
use crate::yaml::Node;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum File {
    Text(SmolStr),
    Template(Box<Template>),
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Files(pub(crate) BTreeMap<SmolStr, File>);

impl Files {
    /// Asks `load` once for each file that is named from `root` or `environments` on, and is not there.
    pub(crate) fn load<E>(
        &mut self,
        root: &Template,
        environments: &[Environment],
        mut load: impl FnMut(&str) -> Result<Option<String>, E>,
    ) -> Result<(), E> {
        let named = |holder: &str, template: &Template| {
            let uses = template.files_by_use().into_iter().zip([false, true]);
            Vec::from_iter(uses.flat_map(|(names, is_template)| {
                names
                    .into_iter()
                    .map(move |it| (relative_to(holder, it), is_template))
            }))
        };
        let mut left = named("", root);
        left.extend(
            environments
                .iter()
                .flat_map(Environment::files)
                .map(|it| (relative_to("", it), true)),
        );
        let (mut asked, mut followed) = (BTreeSet::new(), BTreeSet::new());
        while let Some((name, is_template)) = left.pop() {
            if !self.0.contains_key(&name) && asked.insert(name.clone()) {
                self.0
                    .extend(load(&name)?.map(|text| (name.clone(), File::Text(text.into()))));
            }
            let limits = StackLimits::new();
            match self
                .0
                .get(&name)
                .filter(|_| is_template && followed.insert(name.clone()))
            {
                Some(File::Template(template)) => left.extend(named(&name, template)),
                // One that cannot be read is refused with the request, if it is needed.
                Some(File::Text(text)) => {
                    let template =
                        Template::from_text(text, limits, &mut { limits.template_bytes });
                    left.extend(template.iter().flat_map(|it| named(&name, it)));
                }
                None => {}
            }
        }
        Ok(())
    }

    /// The library, and a map of the values that the root is given.
    pub(crate) fn assemble(
        &self,
        root: &Template,
        environments: &[Environment],
        parameters: &BTreeMap<String, Shallow>,
        budget: &mut Budget,
    ) -> Result<(Library, Data), TemplateError> {
        let mut library = Library {
            files: self.texts(budget)?,
            ..Library::default()
        };
        let mut given = add_environments(&mut library, root, environments, budget)
            .map_err(|it| it.at(TemplateSite::Environment))?;
        for (name, value) in parameters {
            let value = value
                .whole()
                .and_then(|value| Ok(budget.spend_on(value).map(|()| Data::from_json(value))?));
            match value.map_err(|fault| fault.at(TemplateSite::Parameter(name.clone())))? {
                Data::Null => drop(given.entry(name.into()).or_default()),
                value => drop(given.insert(name.into(), value)),
            }
        }
        let project = if root.parameters.contains_key(PROJECT_ID) {
            given.get(PROJECT_ID).cloned()
        } else {
            given.remove(PROJECT_ID)
        };
        library.project = Data::text(match project.filter(|it| *it != Data::Null) {
            Some(project) => {
                let wrong = TemplateFault::WrongType {
                    expected: ParameterType::String,
                };
                SmolStr::from(
                    project
                        .as_text()
                        .ok_or_else(|| wrong.at(TemplateSite::Parameter(PROJECT_ID.into())))?,
                )
            }
            None => SmolStr::default(),
        });
        Ok((library, Data::map(given)))
    }

    fn texts(&self, budget: &mut Budget) -> Result<DataMap, TemplateError> {
        let entries = self.0.iter().map(|(name, file)| {
            let text = match file {
                File::Text(text) => Ok(text.clone()),
                File::Template(template) => template
                    .to_hot()
                    .map(|it| serde_json::to_string(&it).unwrap_or_default().into()),
            };
            let text = text.and_then(|text: SmolStr| {
                Ok(budget
                    .spend(footprint::text(name.len() + text.len()))
                    .map(|()| text)?)
            });
            Ok((
                name.clone(),
                Data::text(
                    text.map_err(|fault| fault.at(TemplateSite::Template).within(name, ""))?,
                ),
            ))
        });
        Ok(DataMap::new(Data::map(
            entries.collect::<Result<Vec<_>, TemplateError>>()?,
        )))
    }
}

fn add_environments(
    library: &mut Library,
    root: &Template,
    environments: &[Environment],
    budget: &mut Budget,
) -> Result<BTreeMap<SmolStr, Data>, TemplateFault> {
    let (mut parameters, mut defaults, mut strategies) =
        (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
    let registry = &mut library.registry;
    for environment in environments {
        environment.fault.clone().map_or(Ok(()), Err)?;
        strategies.extend(&environment.strategies);
        for (all, own) in [
            (&mut parameters, &environment.parameters),
            (&mut defaults, &environment.defaults),
        ] {
            for (name, node) in own {
                let kind = root
                    .parameters
                    .get(name.as_str())
                    .map(|spec| spec.parameter_type());
                let strategy = strategies
                    .get(name)
                    .or(strategies.get(&SmolStr::from("default")));
                let value = match (all.remove(name), kind.zip(strategy)) {
                    (Some(earlier), _) if node.is_null() => earlier,
                    (Some(earlier), Some((kind, strategy))) if **strategy != Merge::Overwrite => {
                        let mut parsed = |node: &Node| match (kind, node) {
                            (ParameterType::Json, Node::Text(text)) => budget.parse_json(text),
                            _ => Ok(None),
                        };
                        let (old, new) = (parsed(&earlier)?.unwrap_or(earlier), parsed(node)?);
                        let new = new.filter(|it| it.entries().is_some());
                        merged(&old, new.as_ref().unwrap_or(node), kind, **strategy)
                    }
                    _ => node.clone(),
                };
                all.insert(name, value);
            }
        }
        for (from, to) in &environment.types {
            budget.spend(footprint::label(from) + to.as_deref().map_or(0, footprint::label))?;
            let entries = if from.ends_with('*') {
                &mut registry.wildcards
            } else {
                &mut registry.exact
            };
            entries.remove(from);
            entries.extend(to.clone().map(|to| (from.clone(), to)));
        }
        if let Some(resources) = &environment.resources {
            registry.by_resource = resources.clone();
        }
    }
    if registry.by_resource.depth() > MAX_REGISTRY_DEPTH {
        return Err(TemplateFault::TooDeep {
            limit: MAX_REGISTRY_DEPTH,
        });
    }
    let mut data = |node: &Node| {
        // A number that is not finite can only be meant as text.
        let value = Data::from_node(node)
            .or_else(|| Data::from_node(&node.as_written()))
            .ok_or(NOT_FINITE)?;
        budget.spend(value.size().bytes.saturating_mul(4))?;
        let limit = MAX_DEPTH - 1;
        (value.size().depth <= limit)
            .then_some(value)
            .ok_or(TemplateFault::TooDeep { limit })
    };
    let defaults = defaults.into_iter().filter(|(_, node)| !node.is_null());
    let defaults = defaults.map(|(name, node)| {
        Ok((
            name.clone(),
            Data::list([data(&node)?, data(&node.as_written())?]),
        ))
    });
    library.defaults = DataMap::new(Data::map(
        defaults.collect::<Result<Vec<_>, TemplateFault>>()?,
    ));
    let kind = |name: &str| {
        root.parameters
            .get(name)
            .map_or(ParameterType::String, |spec| spec.parameter_type())
    };
    parameters
        .into_iter()
        .map(|(name, node)| Ok((name.clone(), data(&for_type(&node, kind(name)))?)))
        .collect()
}

fn merged(earlier: &Node, later: &Node, kind: ParameterType, strategy: Merge) -> Node {
    let items = |node: &Node| match node {
        Node::Text(text) => Some(
            text.split(',')
                .filter(|_| !text.is_empty())
                .map(Node::from)
                .collect(),
        ),
        other => other.items().map(<[_]>::to_vec),
    };
    let joined = match kind {
        ParameterType::String => (earlier.as_written().text().zip(later.as_written().text()))
            .map(|(a, b)| Node::Text(format!("{a}{b}").into())),
        ParameterType::CommaDelimitedList => items(earlier)
            .zip(items(later))
            .map(|(a, b): (Vec<_>, _)| a.into_iter().chain(b).collect()),
        ParameterType::Json => earlier
            .entries()
            .and(later.entries())
            .map(|_| merged_maps(earlier, later, strategy)),
        _ => None,
    };
    joined.unwrap_or_else(|| later.clone())
}

fn merged_maps(earlier: &Node, later: &Node, strategy: Merge) -> Node {
    let mut entries = earlier.entries().unwrap_or_default().to_vec();
    let places: BTreeMap<_, _> = entries
        .iter()
        .map(|(key, _)| key.clone())
        .zip(0..)
        .collect();
    for (key, new) in later
        .entries()
        .unwrap_or_default()
        .iter()
        .filter(|(_, new)| !new.is_null())
    {
        let Some((_, old)) = places.get(key).and_then(|at: &usize| entries.get_mut(*at)) else {
            entries.push((key.clone(), new.clone()));
            continue;
        };
        *old = match (strategy, &*old, new) {
            (Merge::Deep, Node::Map(_), Node::Map(_)) => merged_maps(old, new, strategy),
            (Merge::Deep, Node::List(_), Node::List(_)) => {
                merged(old, new, ParameterType::CommaDelimitedList, strategy)
            }
            (Merge::Deep, Node::Text(_), Node::Text(_)) => {
                merged(old, new, ParameterType::String, strategy)
            }
            _ => new.clone(),
        };
    }
    Node::map(entries)
}
