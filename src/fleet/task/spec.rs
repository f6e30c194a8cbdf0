//! A charm's declaration of a task, and checking parameters against it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::text::cut;

/// How deep a schema or a parameter may nest.
const MAX_DEPTH: usize = 32;

/// What a charm declares of one [task](super::Task), as an entry of Juju's `actions.yaml` does.
///
/// Each parameter has a JSON Schema. Of that, the engine checks `type`, `enum`, `minimum`,
/// `maximum`, `items`, `properties`, `required` and `additionalProperties`, and fills in `default`.
/// Other keywords are left to the charm.
///
/// ```
/// use orchstate::fleet::{Charm, TaskSpec};
/// use serde_json::json;
///
/// let backup = TaskSpec::new()
///     .required_parameter("to", json!({"type": "string"}))
///     .parameter("level", json!({"type": "integer", "default": 3}));
/// assert!(Charm::new("db").task("backup", backup).tasks().contains_key("backup"));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct TaskSpec {
    description: String,
    parameters: BTreeMap<String, Value>,
    pub(in crate::fleet) required: BTreeSet<String>,
    takes_others: bool,
    parallel: bool,
}

/// A parameter's path, and the rule that it breaks.
pub(super) type Unfit = (String, String);

impl TaskSpec {
    /// A task without parameters, which takes its machine's lock.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the description.
    pub fn with_description(mut self, description: impl Into<String>) -> Self {
        self.description = description.into();
        self
    }

    /// Declares a parameter that may be left out.
    pub fn parameter(mut self, name: impl Into<String>, schema: Value) -> Self {
        self.parameters.insert(name.into(), schema);
        self
    }

    /// Declares a parameter that must be given, unless it has a default.
    pub fn required_parameter(mut self, name: impl Into<String>, schema: Value) -> Self {
        let name = name.into();
        self.required.insert(name.clone());
        self.parameter(name, schema)
    }

    /// Allows parameters that the task does not declare. By default they are refused, since they
    /// are probably misspelt.
    pub fn other_parameters(mut self) -> Self {
        self.takes_others = true;
        self
    }

    /// Lets the task run while other units run hooks on its machine.
    pub fn parallel(mut self) -> Self {
        self.parallel = true;
        self
    }

    /// The task's description, which may be empty.
    #[must_use]
    pub fn description(&self) -> &str {
        &self.description
    }

    /// The schema of each parameter, by name.
    #[must_use]
    pub fn parameters(&self) -> &BTreeMap<String, Value> {
        &self.parameters
    }

    /// Whether the task runs without its machine's lock.
    #[must_use]
    pub fn is_parallel(&self) -> bool {
        self.parallel
    }

    pub(in crate::fleet) fn is_shallow(&self) -> bool {
        self.parameters
            .values()
            .all(|schema| is_within(schema, MAX_DEPTH))
    }

    /// Validates the given parameters, and fills in the defaults of the others. Null counts as an
    /// empty map.
    pub(super) fn accept(&self, given: &Value) -> Result<Value, Unfit> {
        const ROOT: &str = "parameters";
        let mut values = match given {
            _ if !is_within(given, MAX_DEPTH) => {
                return Err((ROOT.into(), format!("must nest at most {MAX_DEPTH} deep")));
            }
            Value::Null => Map::new(),
            Value::Object(values) => values.clone(),
            _ => return Err((ROOT.into(), "must be a map".into())),
        };
        let shape = Shape {
            properties: self.parameters.iter().collect(),
            required: self.required.iter().map(String::as_str).collect(),
            takes_others: self.takes_others,
        };
        shape.fit(&mut values, ROOT).map(|()| values.into())
    }
}

fn is_within(value: &Value, depth: usize) -> bool {
    let fits = |inner| depth > 0 && is_within(inner, depth - 1);
    match value {
        Value::Array(items) => items.iter().all(fits),
        Value::Object(entries) => entries.values().all(fits),
        _ => true,
    }
}

/// The parts of a schema that describe a map.
struct Shape<'a> {
    properties: BTreeMap<&'a String, &'a Value>,
    required: Vec<&'a str>,
    takes_others: bool,
}

impl<'a> Shape<'a> {
    fn of(schema: &'a Value) -> Self {
        Self {
            properties: schema["properties"]
                .as_object()
                .into_iter()
                .flatten()
                .collect(),
            required: listed(&schema["required"])
                .filter_map(Value::as_str)
                .collect(),
            takes_others: schema["additionalProperties"] != false,
        }
    }

    fn fit(&self, values: &mut Map<String, Value>, path: &str) -> Result<(), Unfit> {
        let path_to = |name: &str| format!("{path}.{}", cut(name, 255));
        for (name, value) in values.iter_mut() {
            match self.properties.get(name) {
                Some(schema) => fit(value, schema, &path_to(name))?,
                None if self.takes_others || self.required.contains(&name.as_str()) => {}
                None => return Err((path_to(name), "is not declared".into())),
            }
        }
        for (name, schema) in &self.properties {
            if !schema["default"].is_null() {
                values
                    .entry(*name)
                    .or_insert_with(|| schema["default"].clone());
            }
        }
        match self
            .required
            .iter()
            .find(|name| !values.contains_key(**name))
        {
            Some(name) => Err((path_to(name), "is required".into())),
            None => Ok(()),
        }
    }
}

/// Iterates over the items of a list, or over a single value. Null gives nothing.
fn listed(value: &Value) -> impl Iterator<Item = &Value> {
    let one = std::slice::from_ref(value)
        .iter()
        .filter(|value| !value.is_null() && !value.is_array());
    one.chain(value.as_array().into_iter().flatten())
}

fn fit(value: &mut Value, schema: &Value, path: &str) -> Result<(), Unfit> {
    let unfit =
        |rule: &str, keyword| Err((path.into(), format!("must be {rule} {}", schema[keyword])));
    let mut types = listed(&schema["type"]).filter_map(Value::as_str).peekable();
    if types.peek().is_some() && !types.any(|name| has_type(value, name)) {
        return unfit("of type", "type");
    }
    let is_same =
        |other: &Value| other == value || (other.is_number() && other.as_f64() == value.as_f64());
    if (schema["enum"].as_array()).is_some_and(|allowed| !allowed.iter().any(is_same)) {
        return unfit("one of", "enum");
    }
    let against = |keyword| value.as_f64().zip(schema[keyword].as_f64());
    if against("minimum").is_some_and(|(number, least)| number < least) {
        return unfit("at least", "minimum");
    }
    if against("maximum").is_some_and(|(number, most)| number > most) {
        return unfit("at most", "maximum");
    }
    match value {
        Value::Object(values) => Shape::of(schema).fit(values, path),
        Value::Array(items) if schema["items"].is_object() => (items.iter_mut().enumerate())
            .try_for_each(|(at, item)| fit(item, &schema["items"], &format!("{path}[{at}]"))),
        _ => Ok(()),
    }
}

/// Whether a value has a JSON Schema type. An unknown type name accepts any value.
fn has_type(value: &Value, name: &str) -> bool {
    match name {
        "string" => value.is_string(),
        "integer" => value.is_i64() || value.is_u64(),
        "number" => value.is_number(),
        "boolean" => value.is_boolean(),
        "array" => value.is_array(),
        "object" => value.is_object(),
        "null" => value.is_null(),
        _ => true,
    }
}
