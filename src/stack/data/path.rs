//! Following map keys and list indexes into a value.

use serde::{Deserialize, Serialize};

use super::tree::Data;

/// What may stand for a key or an index. Heat's two functions differ.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Steps {
    /// In the templates that format 1 stored: any scalar, for either.
    #[default]
    Any,
    /// A key must be text, and an index may be.
    OfParameter,
    /// A key must be text, and an index must not be.
    OfAttribute,
}

impl Data {
    /// A negative index counts from the end. A path through what is unknown leads to that.
    pub(crate) fn select(&self, path: &[Self], steps: Steps) -> Option<&Self> {
        path.iter().try_fold(self, |value, step| {
            if *value == Self::Unknown || *step == Self::Unknown {
                return Some(&Self::Unknown);
            }
            let is_text = step.as_str().is_some();
            let Some(items) = value.items() else {
                return value.get(&step.as_text().filter(|_| is_text || steps == Steps::Any)?);
            };
            let index = step
                .as_text()
                .filter(|_| !(is_text && steps == Steps::OfAttribute))?;
            match index.parse::<isize>().ok()? {
                back @ ..0 => items.get(items.len().checked_add_signed(back)?),
                index => items.get(index.unsigned_abs()),
            }
        })
    }
}
