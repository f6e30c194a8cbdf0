//! Following map keys and list indexes into a value.

use serde::{Deserialize, Serialize};

use super::tree::Data;

/// Which values a path may use as keys and indexes. Heat's `get_param` and `get_attr` differ.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum PathRules {
    /// Any scalar can be a key or an index. Templates stored by format 1 use this.
    #[default]
    Any,
    /// A key must be text. An index may be text or a number.
    OfParameter,
    /// A key must be text. An index must not be text.
    OfAttribute,
}

impl Data {
    /// Follows a path into the value. A negative index counts from the end. An unknown value or
    /// step gives an unknown result.
    pub(crate) fn select(&self, path: &[Self], steps: PathRules) -> Option<&Self> {
        path.iter().try_fold(self, |value, step| {
            if *value == Self::Unknown || *step == Self::Unknown {
                return Some(&Self::Unknown);
            }
            let is_text = step.as_str().is_some();
            let Some(items) = value.items() else {
                return value.get(
                    &step
                        .as_text()
                        .filter(|_| is_text || steps == PathRules::Any)?,
                );
            };
            let index = step
                .as_text()
                .filter(|_| !(is_text && steps == PathRules::OfAttribute))?;
            match index.parse::<isize>().ok()? {
                back @ ..0 => items.get(items.len().checked_add_signed(back)?),
                index => items.get(index.unsigned_abs()),
            }
        })
    }
}
