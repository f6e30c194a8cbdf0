//! What a task reports: texts under keys that nest by dots.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use smol_str::{SmolStr, format_smolstr};

use super::TaskError;
use crate::Error;
use crate::fleet::FleetError;
use crate::text::Syntax;

/// The most bytes in a task's parameters, and in its results.
pub(super) const MAX_BYTES: usize = 1 << 20;

/// A task's results, by dotted key. No key is a dotted prefix of another. The type has no `Debug`,
/// since results may be secrets.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(in crate::fleet) struct TaskResults(BTreeMap<SmolStr, SmolStr>);

impl TaskResults {
    /// Returns these results with `values` added. A new key replaces everything nested under it,
    /// and any text stored at one of its prefixes.
    pub(in crate::fleet) fn with<'a>(
        &self,
        values: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self, Error> {
        const KEY: Syntax = Syntax {
            what: "result's key",
            expected: r#"words of lower-case letters, digits and inner "-", joined by dots"#,
        };
        let is_word = |word: &str| {
            let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
            !word.is_empty() && word.trim_matches('-') == word && word.chars().all(is_allowed)
        };
        let mut all = self.0.clone();
        for (key, value) in values {
            let key =
                (KEY.name(key, |key| key.split('.').all(is_word))).map_err(FleetError::from)?;
            let inner = format_smolstr!("{key}.")..format_smolstr!("{key}/");
            all.extract_if(inner, |_, _| true).for_each(drop);
            (key.match_indices('.')).for_each(|(dot, _)| drop(all.remove(&key[..dot])));
            all.insert(key, value.into());
        }
        let (what, limit) = ("results", MAX_BYTES);
        match all
            .iter()
            .map(|(key, value)| key.len() + value.len())
            .sum::<usize>()
            > limit
        {
            true => Err(TaskError::TooLarge { what, limit }.into()),
            false => Ok(Self(all)),
        }
    }

    /// Validates results that an agent has sent, which may have bypassed `with`.
    pub(super) fn checked(&self) -> Result<Self, Error> {
        Self::default().with(self.0.iter().map(|(key, value)| (&**key, &**value)))
    }

    pub(super) fn nested(&self) -> Value {
        let mut root = Value::from(Map::new());
        for (key, text) in &self.0 {
            let place = key.split('.').try_fold(&mut root, |outer, word| {
                Some(
                    outer
                        .as_object_mut()?
                        .entry(word)
                        .or_insert_with(|| Map::new().into()),
                )
            });
            place
                .into_iter()
                .for_each(|place| *place = text.as_str().into());
        }
        root
    }
}
