//! The sections of an environment.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};
use smol_str::{SmolStr, format_smolstr};

use super::document::Document;
use super::fields::Fields;
use super::repeats::DocumentKind;
use crate::stack::StackLimits;
use crate::stack::template::declare::{Merge, Registry, SAFEGUARDS, is_template, relative_to};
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
        let mut bytes_left = limits.template_bytes;
        let document =
            Document::from_text(DocumentKind::Environment, text, limits, &mut bytes_left);
        (document.and_then(|document| read(&document.root))).map_err(at_environment)
    }
}

impl<'de> Deserialize<'de> for Environment {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let document = Document::from_serde(DocumentKind::Environment, from, StackLimits::new())?;
        read(&document.root)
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
    let registry = fields.get("resource_registry").unwrap_or(&Node::Null);
    let (mut types, mut resources) = (BTreeMap::new(), None);
    let base = base_url(registry, "")?;
    for (key, value) in fields.map("resource_registry")? {
        match key.as_str() {
            "resources" if !value.is_null() => resources = Some(resources_entry(value, &base)?),
            _ => types.extend(mapping(key, value, &base)?),
        }
    }
    Ok(Environment {
        parameters: fields.map("parameters")?.iter().cloned().collect(),
        defaults: fields.map("parameter_defaults")?.iter().cloned().collect(),
        strategies: fields
            .map("parameter_merge_strategies")?
            .iter()
            .map(strategy)
            .collect::<Result<_, _>>()?,
        types,
        resources,
        fault: None,
    })
}

/// The base URL for template names in one part of the registry. It defaults to that of the `outer`
/// part.
fn base_url(part: &Node, outer: &str) -> Result<SmolStr, TemplateFault> {
    let own = Fields::with_any_keys(part).text("base_url")?;
    Ok(own.map_or(outer.into(), |url| {
        format_smolstr!("{}/", url.trim_end_matches('/'))
    }))
}

/// Reads one registry entry. An entry that maps to null is skipped, so any mapping from an earlier
/// environment still applies.
fn mapping(
    key: &SmolStr,
    target: &Node,
    base: &str,
) -> Result<Option<(SmolStr, SmolStr)>, TemplateFault> {
    let target = match target {
        _ if target.is_null() || key == "base_url" => None,
        // Keep only one item, since a resource with any safeguard is refused.
        Node::List(items) if SAFEGUARDS.contains(&key.as_str()) => {
            items.iter().find_map(Node::text)
        }
        Node::Text(file) if is_template(file) && !base.is_empty() => Some(relative_to(base, file)),
        Node::Text(target) if !target.is_empty() => Some(target.clone()),
        _ => {
            return Err(malformed(
                "an entry of `resource_registry`",
                "a type or a file's name",
            ));
        }
    };
    Ok(target.map(|target| (key.clone(), target)))
}

fn resources_entry(node: &Node, outer_base: &str) -> Result<Registry, TemplateFault> {
    let (mut registry, base) = (Registry::default(), base_url(node, outer_base)?);
    for (key, value) in node.entries().ok_or(malformed("`resources`", "a map"))? {
        match value {
            Node::Map(_) => {
                (registry.resources).push((key.clone(), resources_entry(value, &base)?))
            }
            _ => registry.types.extend(mapping(key, value, &base)?),
        }
    }
    Ok(registry)
}
