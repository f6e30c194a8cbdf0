//! Resolves file names, and lists the files that a template needs.

use std::collections::BTreeSet;

use serde_json::Value;
use smol_str::SmolStr;

use super::expr::ExprNode;
use super::resource::CHAIN;
use super::sections::Template;
use crate::stack::template::functions::Function;

pub(crate) fn is_template(resource_type: &str) -> bool {
    resource_type.ends_with(".yaml") || resource_type.ends_with(".template")
}

/// Resolves `name` relative to the file `holder`, and removes redundant `.` and `..` parts.
pub(crate) fn relative_to(holder: &str, name: &str) -> SmolStr {
    if name.starts_with('/') || name.contains("://") {
        return name.into();
    }
    let mut parts: Vec<&str> = Vec::new();
    let folders = holder
        .rsplit_once('/')
        .into_iter()
        .flat_map(|(folder, _)| folder.split('/'));
    for part in folders.chain(name.split('/')) {
        match (part, parts.last()) {
            (".", _) => {}
            ("..", Some(last)) if !["..", ""].contains(last) => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts.join("/").into()
}

impl Template {
    /// The files that the template names literally, as written and sorted. These are the files that
    /// `get_file` reads and the templates used as resource types.
    /// [`StackSpec::load_files`](crate::StackSpec::load_files) follows them through a whole tree.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        let [texts, templates] = self.files_by_use();
        BTreeSet::from_iter(texts.into_iter().chain(templates)).into_iter()
    }

    /// Returns the files that are read as text, and then the files that are templates.
    pub(crate) fn files_by_use(&self) -> [Vec<&str>; 2] {
        let (mut texts, mut templates) = (Vec::new(), Vec::new());
        let sections = self.resources.values().flat_map(|spec| {
            let settings = [
                &spec.update_policy,
                &spec.deletion_policy,
                &spec.external_id,
            ];
            [&spec.properties, &spec.metadata]
                .into_iter()
                .chain(settings.into_iter().flatten())
        });
        for expr in sections.chain(self.outputs.values().map(|output| &output.value)) {
            expr.node.walk(&mut |node| match node {
                ExprNode::Call(call, name) if call.function == Function::GetFile => {
                    texts.extend(literal(name))
                }
                ExprNode::Data(value) => templates.extend(member_types(value.get("resource_def"))),
                _ => match node.get("resource_def") {
                    Some(ExprNode::Data(member)) => templates.extend(member_types(Some(member))),
                    member => (member.and_then(|member| member.get("type")).into_iter()).for_each(
                        |written| written.walk(&mut |part| templates.extend(literal(part))),
                    ),
                },
            });
        }
        templates.extend(
            self.resources
                .values()
                .map(|spec| spec.resource_type.as_str()),
        );
        let chains = (self.resources.values()).filter(|spec| spec.resource_type == CHAIN);
        for types in chains.filter_map(|chain| chain.properties.node.get("resources")) {
            types.walk(&mut |node| match node {
                ExprNode::Data(Value::Array(types)) => {
                    templates.extend(types.iter().filter_map(Value::as_str))
                }
                _ => templates.extend(literal(node)),
            });
        }
        templates.retain(|name| is_template(name));
        [texts, templates]
    }
}

/// The member type in a group's `resource_def`, and those of any groups nested inside it.
fn member_types(member: Option<&Value>) -> impl Iterator<Item = &str> {
    std::iter::successors(member, |member| member.pointer("/properties/resource_def"))
        .filter_map(|member| member.get("type")?.as_str())
}

fn literal(node: &ExprNode) -> Option<&str> {
    match node {
        ExprNode::Data(Value::String(text)) => Some(text),
        _ => None,
    }
}
