//! Warnings about a template that is accepted.

use std::fmt;

/// A likely mistake in a template's text that Heat nevertheless accepts. A warning never contains a
/// value.
///
/// ```
/// use orchstate::Template;
///
/// let template: Template = serde_json::from_str(
///     r#"{"heat_template_version": "wallaby", "description": "one", "description": "two"}"#,
/// )?;
/// assert_eq!(
///     template.warnings()[0].to_string(),
///     r#"the key "description" is repeated, and has its last value"#,
/// );
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TemplateWarning {
    /// A map has a key more than once. The key has its last value.
    #[non_exhaustive]
    RepeatedKey {
        /// The keys and list indexes that lead to the key, and then the key.
        path: Vec<String>,
        /// The line of the repetition, from 1. A template that was read through serde has no lines.
        line: Option<usize>,
    },
    /// A key is repeated inside a parameter's default or constraints. It is not named, since it may
    /// be part of a secret.
    #[non_exhaustive]
    RepeatedKeyInside {
        /// The keys that lead to the default or the constraints.
        path: Vec<String>,
        /// The line of the repetition, from 1. A template that was read through serde has no lines.
        line: Option<usize>,
    },
}

impl fmt::Display for TemplateWarning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (subject, path, line) = match self {
            Self::RepeatedKey { path, line } => ("the key", path, line),
            Self::RepeatedKeyInside { path, line } => ("a key inside", path, line),
        };
        line.iter()
            .try_for_each(|line| write!(f, "line {line}: "))?;
        write!(
            f,
            "{subject} {:?} is repeated, and has its last value",
            path.join(".")
        )
    }
}
