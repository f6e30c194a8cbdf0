//! The sections of a HOT document, and its resources and outputs.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::document::MAX_DOCUMENT_DEPTH;
use super::fields::Fields;
use super::functions::Dialect;
use super::parameters::parameter;
use crate::stack::data::MAX_DEPTH;
use crate::stack::template::declare::text;
use crate::stack::template::error::malformed;
use crate::stack::template::value::within;
use crate::stack::template::{
    OutputSpec, ResourceSpec, Template, TemplateError, TemplateFault, TemplateSite,
};

const VERSION: &str = "heat_template_version";

/// Each version's date, and its release's name where that can stand for it.
const VERSIONS: [(&str, Option<&str>); 11] = [
    ("2013-05-23", None),
    ("2014-10-16", None),
    ("2015-04-30", None),
    ("2015-10-15", None),
    ("2016-04-08", None),
    ("2016-10-14", Some("newton")),
    ("2017-02-24", Some("ocata")),
    ("2017-09-01", Some("pike")),
    ("2018-03-02", Some("queens")),
    ("2018-08-31", Some("rocky")),
    ("2021-04-16", Some("wallaby")),
];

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

/// Reads HOT that is already a JSON value.
impl TryFrom<Value> for Template {
    type Error = TemplateError;

    fn try_from(document: Value) -> Result<Self, TemplateError> {
        let whole = |fault: TemplateFault| fault.at(TemplateSite::Template);
        let (version, mut sections) = open(document).map_err(whole)?;
        let description = sections.text("description").map_err(whole)?;
        let parameters = sections.map("parameters").map_err(whole)?;
        let conditions = sections.map("conditions").map_err(whole)?;
        let resources = sections.map("resources").map_err(whole)?;
        let outputs = sections.map("outputs").map_err(whole)?;
        let dialect = Dialect {
            // Heat refuses conditions in an older template. Whoever wrote them means `if` too.
            has_if: version >= "2016-10-14" || !conditions.is_empty(),
            ref_targets: (version == "2013-05-23").then(|| resources.keys().cloned().collect()),
        };
        Ok(Self {
            description: description.unwrap_or_default(),
            parameters: each(parameters, TemplateSite::Parameter, parameter)?,
            conditions: each(conditions, TemplateSite::Condition, |value| match value {
                Value::String(_) => Err(malformed("its definition", "a boolean or a function")),
                value => Ok(dialect.condition(value)),
            })?,
            resources: each(resources, TemplateSite::Resource, |v| resource(v, &dialect))?,
            outputs: each(outputs, TemplateSite::Output, |v| output(v, &dialect))?,
        })
    }
}

/// Checks that the document is HOT, and gives the date of its version.
fn open(document: Value) -> Result<(&'static str, Fields), TemplateFault> {
    let document = within(document, MAX_DOCUMENT_DEPTH);
    let document = document.ok_or(TemplateFault::TooDeep { limit: MAX_DEPTH })?;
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
    let version = text(version).ok_or(malformed(VERSION, "a date or a release's name"))?;
    let known = (VERSIONS.iter()).find(|(date, name)| *date == version || *name == Some(&version));
    let unknown = || TemplateFault::UnknownVersion {
        version: version.to_string(),
    };
    let (date, _) = known.ok_or_else(unknown)?;
    Ok((date, Fields::new(document, "it", SECTIONS)?))
}

fn each<T>(
    section: Map<String, Value>,
    site: fn(String) -> TemplateSite,
    read: impl Fn(Value) -> Result<T, TemplateFault>,
) -> Result<BTreeMap<String, T>, TemplateError> {
    let entries = section.into_iter().map(|(name, value)| match read(value) {
        Ok(entry) => Ok((name, entry)),
        Err(fault) => Err(fault.at(site(name))),
    });
    entries.collect()
}

fn resource(value: Value, dialect: &Dialect) -> Result<ResourceSpec, TemplateFault> {
    let mut fields = Fields::new(value, "its definition", RESOURCE_KEYS)?;
    let mut spec = ResourceSpec::new(fields.required_text("type")?);
    if fields.0.get("properties").is_some_and(Value::is_null) {
        return Err(malformed("properties", "a map"));
    }
    for (key, section) in [
        ("properties", &mut spec.properties),
        ("metadata", &mut spec.metadata),
    ] {
        *section = dialect.expr(Value::Object(fields.map(key)?));
    }
    let update_policy = Some(fields.map("update_policy")?).filter(|map| !map.is_empty());
    spec.update_policy = update_policy.map(|map| dialect.expr(Value::Object(map)));
    let names = match fields.take("depends_on") {
        Some(Value::Array(names)) => names,
        name => name.into_iter().collect(),
    };
    let names = names.iter().map(|name| Some(text(name)?.into_owned()));
    let not_names = malformed("depends_on", "a name or a list of names");
    spec.depends_on = names.collect::<Option<_>>().ok_or(not_names)?;
    spec.description = fields.text("description")?.unwrap_or_default();
    spec.deletion_policy = fields.take("deletion_policy").map(|v| dialect.expr(v));
    spec.external_id = fields.take("external_id").map(|v| dialect.expr(v));
    spec.condition = fields.take("condition").map(|v| dialect.condition(v));
    Ok(spec)
}

fn output(value: Value, dialect: &Dialect) -> Result<OutputSpec, TemplateFault> {
    let known = &["value", "description", "condition"];
    let mut fields = Fields::new(value, "its definition", known)?;
    let value = fields.0.remove("value");
    Ok(OutputSpec {
        value: dialect.expr(value.ok_or(TemplateFault::MissingKey { key: "value" })?),
        description: fields.text("description")?.unwrap_or_default(),
        condition: fields.take("condition").map(|v| dialect.condition(v)),
    })
}
