//! Decides which of the repeated keys found by the YAML reader refuse a template or an environment,
//! and which are only warnings.

use std::collections::BTreeSet;

use super::parameters::is_hidden;
use crate::stack::template::TemplateWarning;
use crate::text::cut;
use crate::yaml::{LineColumn, Node, Repeat, Segment};

const MAX_KEY_BYTES: usize = 255;
const LOSS: &str = "could lose an object";
const LEAK: &str = "could show a hidden parameter";

/// What a document is read as.
#[derive(Clone, Copy)]
pub(super) enum DocumentKind {
    Template,
    Environment,
}

/// The error for a repeated key whose overridden value may be the only thing that protects an
/// object or a secret.
pub(super) struct HarmfulRepeat {
    pub(super) place: Option<LineColumn>,
    pub(super) reason: String,
}

pub(super) fn warnings(
    kind: DocumentKind,
    repeats: &[Repeat],
) -> Result<Vec<TemplateWarning>, HarmfulRepeat> {
    let mut warnings = Vec::new();
    for repeat in repeats {
        let mut path = Vec::from_iter(repeat.path().map(|segment| match segment {
            Segment::Key(key) => cut(key, MAX_KEY_BYTES).into(),
            Segment::Index(index) => index.to_string(),
        }));
        if let Some(harm) = (repeat.change.as_ref()).and_then(|change| harm(kind, &path, change)) {
            let (place, key) = (repeat.place, path.join("."));
            let reason = format!("the key {key:?} is repeated with another value, which {harm}");
            return Err(HarmfulRepeat { place, reason });
        }
        // Warn only at the anchor, because its path decides whether the key may be shown.
        if repeat.is_copy {
            continue;
        }
        let line = repeat.place.map(|place| place.line);
        // Treat every parameter as hidden, since the key `hidden` may itself be repeated.
        warnings.push(if path.len() > 3 && path[0] == "parameters" {
            path.truncate(3);
            TemplateWarning::RepeatedKeyInside { path, line }
        } else {
            TemplateWarning::RepeatedKey { path, line }
        });
    }
    Ok(warnings)
}

/// What could happen if the key at `path` lost its earlier value.
fn harm(kind: DocumentKind, path: &[String], [earlier, later]: &[Node; 2]) -> Option<&'static str> {
    use DocumentKind::{Environment, Template};
    let path = Vec::from_iter(path.iter().map(String::as_str));
    match (kind, path.as_slice()) {
        (Environment, [_] | ["resource_registry", "resources", ..]) => Some(LOSS),
        (Template, ["resources"] | ["resources", _]) => Some(LOSS),
        (Template, ["resources", _, "type" | "condition"]) => Some(LOSS),
        (Template, ["resources", _, "deletion_policy" | "external_id", ..]) => Some(LOSS),
        (Template, ["parameters"]) => {
            (!hidden_names(earlier).is_subset(&hidden_names(later))).then_some(LEAK)
        }
        (Template, ["parameters", _]) => (is_hidden(earlier) && !is_hidden(later)).then_some(LEAK),
        (Template, ["parameters", _, "hidden"]) => Some(LEAK),
        _ => None,
    }
}

fn hidden_names(section: &Node) -> BTreeSet<&str> {
    let declared = section.entries().unwrap_or_default().iter();
    let hidden = declared.filter(|(_, definition)| is_hidden(definition));
    hidden.map(|(name, _)| name.as_str()).collect()
}
