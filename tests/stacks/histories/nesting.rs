//! The same resources as a tree: each may be moved into a nested stack that stands in for it.

use orchstate::{ListedResource, StackSpec};
use serde_json::{Value, json};

use crate::world::spec_with;

/// Two bits for each name say how deep it lies, so 0 is a flat template.
#[derive(Clone, Copy, Debug)]
pub struct Layout(pub u32);

impl Layout {
    /// A template that tells its number as the parameter `number`.
    pub fn numbered(self, number: usize, resources: &Value) -> StackSpec {
        let (mut resources, mut files) = (resources.clone(), Vec::new());
        for (name, resource) in resources.as_object_mut().unwrap() {
            let place = 2 * (u32::from(name.as_bytes()[0] - b'A') + 5 * (name.len() as u32 - 1));
            let file = match self.0 >> place & 3 {
                0 => continue,
                1 => format!("{name}.yaml"),
                _ => format!("group-of-{name}.yaml"),
            };
            files.push((format!("{name}.yaml"), holder(name, resource)));
            files.push((format!("group-of-{name}.yaml"), group_of(name)));
            let given =
                json!({"v": resource["v"], "fixed": resource["fixed"], "link": resource["link"]});
            *resource = json!({"type": file, "depends_on": resource["depends_on"], "given": given});
        }
        let sections = json!({"parameters": {"number": {"type": "number"}}});
        let spec = spec_with(sections, resources).parameter("number", number);
        files
            .into_iter()
            .fold(spec, |spec, (name, text)| spec.file(name, text))
    }
}

/// Whether it is an object's, and not an owner's.
pub fn is_object(record: &ListedResource) -> bool {
    is_object_type(record.resource_type())
}

pub fn is_object_type(resource_type: &str) -> bool {
    ["Thing", "Other"].contains(&resource_type)
}

fn holder(name: &str, resource: &Value) -> String {
    let given = |key: &str| json!({"get_param": ["given", key]});
    let properties = json!({"v": given("v"), "fixed": given("fixed"), "link": given("link"), "key": resource["key"], "unique": resource["unique"]});
    let inner = json!({"type": resource["type"], "deletion_policy": resource["deletion_policy"], "properties": properties});
    nested(
        json!({name: inner}),
        json!({"get_resource": name}),
        |it| json!({"get_attr": [name, it]}),
    )
}

fn group_of(name: &str) -> String {
    let member =
        json!({"type": format!("{name}.yaml"), "properties": {"given": {"get_param": "given"}}});
    let group = json!({"type": "OS::Heat::ResourceGroup", "properties": {"resource_def": member}});
    nested(
        json!({"group": group}),
        json!({"get_attr": ["group", "refs", 0]}),
        |it| json!({"get_attr": ["group", "resource.0", it]}),
    )
}

fn nested(resources: Value, id: Value, attribute: impl Fn(&str) -> Value) -> String {
    let outputs = json!({"OS::stack_id": {"value": id}, "out": {"value": attribute("out")}, "relay": {"value": attribute("relay")}});
    json!({"heat_template_version": "wallaby", "parameters": {"given": {"type": "json"}}, "resources": resources, "outputs": outputs}).to_string()
}
