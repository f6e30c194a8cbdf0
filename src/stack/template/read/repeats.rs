//! Decides which of the repeated keys found by the YAML reader refuse a template, and which are
//! only warnings.

use crate::stack::template::TemplateWarning;
use crate::text::cut;
use crate::yaml::{LineColumn, Repeat, Segment};

const MAX_KEY_BYTES: usize = 255;

/// The error for a repeated key whose overridden value may be the only thing that protects an
/// object from deletion.
pub(super) struct HarmfulRepeat {
    pub(super) place: Option<LineColumn>,
    pub(super) reason: String,
}

pub(super) fn warnings(repeats: &[Repeat]) -> Result<Vec<TemplateWarning>, HarmfulRepeat> {
    let mut warnings = Vec::new();
    for repeat in repeats {
        let mut path = Vec::from_iter(repeat.path().map(|segment| match segment {
            Segment::Key(key) => cut(key, MAX_KEY_BYTES).into(),
            Segment::Index(index) => index.to_string(),
        }));
        if repeat.changes_value && protects_objects(&path) {
            let reason = format!(
                "the key {:?} is repeated with another value, which could lose an object",
                path.join("."),
            );
            return Err(HarmfulRepeat {
                place: repeat.place,
                reason,
            });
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

/// Whether the key says which resources there are, or whether a resource's object may be deleted.
fn protects_objects(path: &[String]) -> bool {
    match path {
        [section] | [section, _] => section == "resources",
        [section, _, key, ..] => {
            section == "resources" && (key == "deletion_policy" || key == "external_id")
        }
        [] => false,
    }
}
