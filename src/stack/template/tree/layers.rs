//! Merges a request's environments, with later ones taking precedence.

use std::collections::BTreeMap;

use smol_str::SmolStr;

use super::library::TypeMap;
use crate::stack::template::declare::{MAX_REGISTRY_DEPTH, Merge};
use crate::stack::template::footprint::{self, Budget};
use crate::stack::template::{Environment, ParameterType, TemplateFault};
use crate::yaml::Node;

/// The merged environments of a request. Null values have been dropped.
#[derive(Default)]
pub(super) struct Layers {
    pub(super) parameters: BTreeMap<SmolStr, Node>,
    pub(super) defaults: BTreeMap<SmolStr, Node>,
    pub(super) registry: TypeMap,
}

impl Layers {
    /// `declared_type` finds a parameter's type, which decides how its values are merged.
    pub(super) fn new(
        environments: &[Environment],
        declared_type: impl Fn(&str) -> Option<ParameterType>,
        budget: &mut Budget,
    ) -> Result<Self, TemplateFault> {
        let (mut all, mut strategies) = (Self::default(), BTreeMap::new());
        for environment in environments {
            environment.fault.clone().map_or(Ok(()), Err)?;

            let sections = [
                (&mut all.parameters, &environment.parameters),
                (&mut all.defaults, &environment.defaults),
            ];
            for (all, own) in sections {
                for (name, later) in own.iter().filter(|(_, node)| !node.is_null()) {
                    // As in Heat, the first environment that sets a parameter fixes its strategy,
                    // and a later `default` strategy does not change it.
                    let named = environment.strategies.get(name);
                    let strategy = (named.or(strategies.get(name)))
                        .or(environment.strategies.get("default"))
                        .map_or(Merge::Overwrite, |strategy| *strategy);
                    strategies.insert(name, strategy);
                    let strategy = Some(strategy).filter(|strategy| *strategy != Merge::Overwrite);
                    let merging = all
                        .get(name)
                        .zip(strategy)
                        .and_then(|both| Some((both, declared_type(name)?)));
                    let value = match merging {
                        Some(((earlier, strategy), kind)) => {
                            merged_values(earlier, later, kind, strategy, budget)?
                        }
                        None => later.clone(),
                    };
                    all.insert(name.clone(), value);
                }
            }
            all.add_registry(environment, budget)?;
        }
        match all.registry.by_resource.depth() <= MAX_REGISTRY_DEPTH {
            true => Ok(all),
            false => Err(TemplateFault::TooDeep {
                limit: MAX_REGISTRY_DEPTH,
            }),
        }
    }

    fn add_registry(
        &mut self,
        environment: &Environment,
        budget: &mut Budget,
    ) -> Result<(), TemplateFault> {
        for (from, to) in &environment.types {
            budget.spend(footprint::label(from) + footprint::label(to))?;
            let entries = match from.ends_with('*') {
                true => &mut self.registry.wildcards,
                false => &mut self.registry.exact,
            };
            entries.insert(from.clone(), to.clone());
        }
        if let Some(resources) = &environment.resources {
            self.registry.by_resource = resources.clone();
        }
        Ok(())
    }
}

/// Merges two values of one parameter. For a `json` parameter, text is parsed first.
fn merged_values(
    earlier: &Node,
    later: &Node,
    kind: ParameterType,
    strategy: Merge,
    budget: &mut Budget,
) -> Result<Node, TemplateFault> {
    let mut parsed = |node: &Node| match (kind, node) {
        (ParameterType::Json, Node::Text(text)) => budget.parse_json(text),
        _ => Ok(None),
    };
    let (old, new) = (
        parsed(earlier)?,
        parsed(later)?.filter(|new| new.entries().is_some()),
    );
    Ok(merged(
        old.as_ref().unwrap_or(earlier),
        new.as_ref().unwrap_or(later),
        kind,
        strategy,
    ))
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
        ParameterType::String => (earlier.written_text().zip(later.written_text()))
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
    let indexes: BTreeMap<_, _> = entries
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
        let Some((_, old)) = indexes.get(key).and_then(|at: &usize| entries.get_mut(*at)) else {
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
