//! The text of a resource's condition. Changing that text causes an update.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use smol_str::SmolStr;

/// The condition's nodes as JSON. The text is only compared, and never evaluated.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct ConditionText(pub(super) SmolStr);

/// A condition built in Rust equals the same condition read back from HOT.
impl PartialEq for ConditionText {
    fn eq(&self, other: &Self) -> bool {
        let read = |Self(text): &Self| serde_json::from_str(text).ok().map(as_read);
        self.0 == other.0 || read(self).is_some_and(|own| Some(own) == read(other))
    }
}

/// Normalizes a condition to the form that the HOT reader produces: each item of a list or a map is
/// its own node, and `and` and `or` have at least two operands.
fn as_read(node: Value) -> Value {
    let data = |value| as_read(json!({"Data": value}));
    let Some((kind, inner)) = node.as_object().and_then(|node| node.iter().next()) else {
        return node;
    };
    match (kind.as_str(), inner.clone()) {
        ("Data", Value::Array(items)) => {
            json!({"List": Value::from_iter(items.into_iter().map(data))})
        }
        ("Data", Value::Object(map)) => {
            json!({"Map": Value::from_iter(map.into_iter().map(|(key, item)| (key, data(item))))})
        }
        ("Map", Value::Object(map)) => {
            json!({"Map": Value::from_iter(map.into_iter().map(|(key, item)| (key, as_read(item))))})
        }
        (_, Value::Array(mut items)) => {
            if matches!(kind.as_str(), "All" | "Any") && items.len() < 2 {
                items.resize(2, json!({"Data": kind == "All"}));
            }
            json!({kind: Value::from_iter(items.into_iter().map(as_read))})
        }
        (_, inner) => json!({kind: as_read(inner)}),
    }
}
