//! A dependency graph as JSON.

use orchstate::Graph;
use serde_json::{Value, json};

/// Returns `{"resources": {name: {"type", "requires", "required_by"}}}`, with every list sorted.
pub fn of(graph: &Graph) -> Value {
    let resources = graph.resources().map(|resource| {
        let entry = json!({
            "type": resource.resource_type(),
            "requires": Vec::from_iter(resource.requires()),
            "required_by": Vec::from_iter(resource.required_by()),
        });
        (resource.name(), entry)
    });
    json!({ "resources": Value::from_iter(resources) })
}
