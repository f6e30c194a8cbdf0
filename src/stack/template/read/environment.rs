//! The sections of an environment.

use serde::{Deserialize, Deserializer};
use smol_str::SmolStr;

use super::document;
use super::fields::Fields;
use crate::stack::StackLimits;
use crate::stack::template::declare::{Merge, Registry};
use crate::stack::template::error::malformed;
use crate::stack::template::{Environment, TemplateError, TemplateFault, TemplateSite};
use crate::yaml::Node;

const SECTIONS: &[&str] = &[
    "parameters",
    "parameter_defaults",
    "resource_registry",
    "parameter_merge_strategies",
    "encrypted_param_names",
    "event_sinks",
];

impl Environment {
    /// Reads YAML or JSON, as [`Template::from_yaml`](crate::Template::from_yaml) does.
    ///
    /// # Errors
    ///
    /// A [`TemplateError`], with the line and column if the text cannot be parsed.
    #[cfg(feature = "yaml")]
    pub fn from_yaml(text: &str) -> Result<Self, TemplateError> {
        let limits = StackLimits::new();
        let node = document::from_text(text, limits, &mut { limits.template_bytes });
        node.and_then(|node| read(&node)).map_err(at_environment)
    }
}

impl<'de> Deserialize<'de> for Environment {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let node = document::from_serde(from, StackLimits::new())?;
        read(&node)
            .map_err(at_environment)
            .map_err(serde::de::Error::custom)
    }
}

fn at_environment(fault: TemplateFault) -> TemplateError {
    fault.at(TemplateSite::Environment)
}

fn read(node: &Node) -> Result<Environment, TemplateFault> {
    if node.is_null() {
        return Ok(Environment::new());
    }
    let fields = Fields::new(node, "it", SECTIONS)?;
    if let Some(empty) = SECTIONS
        .iter()
        .find(|key| node.get(key).is_some_and(Node::is_null))
    {
        return Err(malformed(empty, "left out if it is empty"));
    }
    let strategy = |(name, node): &(SmolStr, Node)| {
        let merge = node.text().and_then(|text| Merge::parse(&text));
        Ok::<_, TemplateFault>((
            name.clone(),
            merge.ok_or(malformed(
                "a merge strategy",
                "overwrite, merge or deep_merge",
            ))?,
        ))
    };
    let (resources, types): (Vec<_>, _) =
        (fields.map("resource_registry")?.iter()).partition(|(key, _)| key == "resources");
    let resources = resources.first().filter(|(_, node)| !node.is_null());
    let resources = resources.map(|(_, node)| resources_entry(node));
    Ok(Environment {
        parameters: fields.map("parameters")?.iter().cloned().collect(),
        defaults: fields.map("parameter_defaults")?.iter().cloned().collect(),
        strategies: fields
            .map("parameter_merge_strategies")?
            .iter()
            .map(strategy)
            .collect::<Result<_, _>>()?,
        types: (types
            .into_iter()
            .filter_map(|entry| mapping(entry).transpose()))
        .collect::<Result<_, _>>()?,
        resources: resources.transpose()?,
        fault: None,
    })
}

/// A type that is mapped to null keeps any mapping of an earlier environment.
fn mapping((key, target): &(SmolStr, Node)) -> Result<Option<(SmolStr, SmolStr)>, TemplateFault> {
    match target {
        // To pass over `restricted_actions` would replace what must not be.
        _ if ["hooks", "restricted_actions", "base_url"].contains(&key.as_str()) => {
            Err(TemplateFault::Unsupported {
                what: key.to_string(),
            })
        }
        Node::Text(target) if !target.is_empty() => Ok(Some((key.clone(), target.clone()))),
        Node::Null => Ok(None),
        _ => Err(malformed(
            "an entry of `resource_registry`",
            "a type or a file's name",
        )),
    }
}

fn resources_entry(node: &Node) -> Result<Registry, TemplateFault> {
    let mut registry = Registry::default();
    for entry @ (key, value) in node.entries().ok_or(malformed("`resources`", "a map"))? {
        match value {
            Node::Map(_) => registry
                .resources
                .push((key.clone(), resources_entry(value)?)),
            _ => registry.types.extend(mapping(entry)?),
        }
    }
    Ok(registry)
}
