//! The sections of a HOT document, and its resources and outputs.

use std::collections::BTreeMap;

use serde::de::{self, Deserialize, Deserializer};
use serde_json::Value;
use smol_str::SmolStr;

use super::document::{Document, MAX_DOCUMENT_DEPTH};
use super::fields::Fields;
use super::functions::Dialect;
use super::parameters::parameter;
use super::repeats::DocumentKind;
use crate::stack::StackLimits;
use crate::stack::data::MAX_DEPTH;
use crate::stack::template::declare::limit_depth;
use crate::stack::template::error::malformed;
use crate::stack::template::functions::Version;
use crate::stack::template::{
    OutputSpec, ResourceSpec, Template, TemplateError, TemplateFault, TemplateSite,
};
use crate::yaml::Node;

const VERSION: &str = "heat_template_version";

const SECTIONS: &[&str] = &[
    VERSION,
    "description",
    "parameter_groups",
    "parameters",
    "conditions",
    "resources",
    "outputs",
];

const RESOURCE_KEYS: &[&str] = &[
    "type",
    "description",
    "properties",
    "metadata",
    "depends_on",
    "deletion_policy",
    "update_policy",
    "external_id",
    "condition",
];

/// Reads HOT through a parser of your own. To get a [`TemplateError`] instead of the format's own
/// error, convert a [`serde_json::Value`] with `try_from`.
///
/// Reading is limited to the default [`StackLimits::template_bytes`]. Remove any byte-order mark
/// from the text first.
impl<'de> Deserialize<'de> for Template {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::deserialize_within(deserializer, StackLimits::new())
    }
}

/// Reads HOT that is already a JSON value. Its maps count as written in sorted order.
impl TryFrom<Value> for Template {
    type Error = TemplateError;

    fn try_from(document: Value) -> Result<Self, TemplateError> {
        let node = limit_depth(document, MAX_DOCUMENT_DEPTH)
            .as_ref()
            .map(Node::from);
        let root = node.ok_or_else(|| at_template(TemplateFault::TooDeep { limit: MAX_DEPTH }))?;
        Self::read(Document {
            root,
            warnings: Vec::new(),
        })
    }
}

impl Template {
    /// Reads HOT as Heat does: as JSON if the text is valid JSON, and otherwise as YAML 1.1. A
    /// byte-order mark and CRLF line endings are accepted. A repeated key takes its last value, and
    /// is listed in [`warnings`](Self::warnings).
    ///
    /// # Errors
    ///
    /// A [`TemplateError`], with the line and column if the text cannot be parsed.
    #[cfg(feature = "yaml")]
    pub fn from_yaml(text: &str) -> Result<Self, TemplateError> {
        Self::from_yaml_within(text, StackLimits::new())
    }

    /// Like [`from_yaml`](Self::from_yaml), with the given limits.
    ///
    /// # Errors
    ///
    /// As for `from_yaml`.
    #[cfg(feature = "yaml")]
    pub fn from_yaml_within(text: &str, limits: StackLimits) -> Result<Self, TemplateError> {
        Self::from_text(text, limits, &mut { limits.template_bytes })
    }

    /// Reads HOT as `Deserialize` does, with the given limits.
    ///
    /// # Errors
    ///
    /// The format's own error type, which carries the message of any [`TemplateError`].
    pub fn deserialize_within<'de, D: Deserializer<'de>>(
        deserializer: D,
        limits: StackLimits,
    ) -> Result<Self, D::Error> {
        Self::read(Document::from_serde(
            DocumentKind::Template,
            deserializer,
            limits,
        )?)
        .map_err(de::Error::custom)
    }

    pub(crate) fn from_text(
        text: &str,
        limits: StackLimits,
        bytes_left: &mut usize,
    ) -> Result<Self, TemplateError> {
        Self::read(
            Document::from_text(DocumentKind::Template, text, limits, bytes_left)
                .map_err(at_template)?,
        )
    }

    fn read(document: Document) -> Result<Self, TemplateError> {
        let (version, sections) = version_and_sections(&document.root).map_err(at_template)?;

        let section = |key| sections.map(key).map_err(at_template);
        let (parameters, conditions) = (section("parameters")?, section("conditions")?);
        let (resources, outputs) = (section("resources")?, section("outputs")?);
        let dialect = Dialect::new(
            version,
            !conditions.is_empty(),
            resources.iter().map(|(name, _)| name.clone()),
        );
        Ok(Self {
            version,
            description: sections.description(),
            parameters: read_section(parameters, TemplateSite::Parameter, parameter)?,
            conditions: read_section(conditions, TemplateSite::Condition, |node| match node {
                Node::Text(_) => Err(malformed("its definition", "a boolean or a function")),
                node => Ok(dialect.condition(node)),
            })?,
            resources: read_section(resources, TemplateSite::Resource, |node| {
                resource(node, &dialect)
            })?,
            outputs: read_section(outputs, TemplateSite::Output, |node| output(node, &dialect))?,
            warnings: document.warnings.into(),
        })
    }
}

fn at_template(fault: TemplateFault) -> TemplateError {
    fault.at(TemplateSite::Template)
}

/// Checks that the document is HOT.
fn version_and_sections(document: &Node) -> Result<(Version, Fields<'_>), TemplateFault> {
    let Some(version) = document.get(VERSION) else {
        let amazon = [
            "AWSTemplateFormatVersion",
            "HeatTemplateFormatVersion",
            "Resources",
        ];
        return Err(if amazon.iter().any(|key| document.get(key).is_some()) {
            TemplateFault::CloudFormation
        } else {
            TemplateFault::MissingKey { key: VERSION }
        });
    };
    let version = version
        .text()
        .ok_or(malformed(VERSION, "a date or a release's name"))?;
    let known = Version::parse(&version).ok_or_else(|| TemplateFault::UnknownVersion {
        version: version.into(),
    })?;
    Ok((known, Fields::new(document, "it", SECTIONS)?))
}

fn read_section<T>(
    section: &[(SmolStr, Node)],
    site: fn(String) -> TemplateSite,
    read: impl Fn(&Node) -> Result<T, TemplateFault>,
) -> Result<BTreeMap<String, T>, TemplateError> {
    let entries = section.iter().map(|(name, node)| match read(node) {
        Ok(entry) => Ok((name.to_string(), entry)),
        Err(fault) => Err(fault.at(site(name.to_string()))),
    });
    entries.collect()
}

fn resource(node: &Node, dialect: &Dialect) -> Result<ResourceSpec, TemplateFault> {
    let fields = Fields::new(node, "its definition", RESOURCE_KEYS)?;
    let mut spec = ResourceSpec::new(fields.required_text("type")?);
    if node.get("properties").is_some_and(Node::is_null) {
        return Err(malformed("properties", "a map"));
    }
    let section = |key| {
        let is_empty = fields.map(key)?.is_empty();
        Ok::<_, TemplateFault>(
            fields
                .get(key)
                .filter(|_| !is_empty)
                .map(|node| dialect.section(node)),
        )
    };
    spec.properties = section("properties")?.unwrap_or(spec.properties);
    spec.metadata = section("metadata")?.unwrap_or(spec.metadata);
    spec.update_policy = section("update_policy")?;
    let names = fields
        .get("depends_on")
        .map(|node| node.items().unwrap_or(std::slice::from_ref(node)));
    let names = names
        .into_iter()
        .flatten()
        .map(|name| Some(name.text()?.into()));
    let not_names = malformed("depends_on", "a name or a list of names");
    spec.depends_on = names.collect::<Option<_>>().ok_or(not_names)?;
    spec.description = fields.description();
    spec.deletion_policy = fields.get("deletion_policy").map(|node| dialect.expr(node));
    spec.external_id = fields
        .get("external_id")
        .map(|node| dialect.expr(&node.as_written()));
    spec.condition = fields.get("condition").map(|node| dialect.condition(node));
    Ok(spec)
}

fn output(node: &Node, dialect: &Dialect) -> Result<OutputSpec, TemplateFault> {
    let fields = Fields::new(
        node,
        "its definition",
        &["value", "description", "condition"],
    )?;
    Ok(OutputSpec {
        value: dialect.expr(
            node.get("value")
                .ok_or(TemplateFault::MissingKey { key: "value" })?,
        ),
        description: fields.description(),
        condition: fields.get("condition").map(|node| dialect.condition(node)),
    })
}
