//! What a task reports: texts under keys that nest by dots.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, Serializer};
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
#[derive(Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "BTreeMap<SmolStr, SmolStr>")]
pub(in crate::fleet) struct TaskResults {
    texts: BTreeMap<SmolStr, SmolStr>,
    /// The total length of the keys and the texts. It is not stored.
    bytes: usize,
}

impl TaskResults {
    /// Adds `values`, or refuses them all. A new key replaces everything nested under it, and any
    /// text stored at one of its prefixes.
    pub(in crate::fleet) fn add<'a>(
        &mut self,
        values: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<(), Error> {
        const KEY: Syntax = Syntax {
            what: "result's key",
            expected: r#"words of lower-case letters, digits and inner "-", joined by dots"#,
        };
        let is_word = |word: &str| {
            let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
            !word.is_empty() && word.trim_matches('-') == word && word.chars().all(is_allowed)
        };
        let mut checked = Vec::new();
        for (key, text) in values {
            let key = KEY.name(key, |key| key.split('.').all(is_word));
            checked.push((key.map_err(FleetError::from)?, text));
        }
        // Each key that is set, with the entries that it replaced.
        let mut undo = Vec::new();
        for (key, text) in checked {
            undo.push((key.clone(), self.remove_around(&key)));
            self.insert(key, text.into());
        }
        if self.bytes <= MAX_BYTES {
            return Ok(());
        }
        for (key, replaced) in undo.into_iter().rev() {
            self.remove_around(&key);
            (replaced.into_iter()).for_each(|(key, text)| self.insert(key, text));
        }
        let (what, limit) = ("results", MAX_BYTES);
        Err(TaskError::TooLarge { what, limit }.into())
    }

    /// Adds a key that the results do not have.
    fn insert(&mut self, key: SmolStr, text: SmolStr) {
        self.bytes += key.len() + text.len();
        self.texts.insert(key, text);
    }

    /// Removes and returns the entries at `key`, under it and at its prefixes.
    fn remove_around(&mut self, key: &str) -> Vec<(SmolStr, SmolStr)> {
        let inner = format_smolstr!("{key}.")..format_smolstr!("{key}/");
        let mut removed = Vec::from_iter(self.texts.extract_if(inner, |_, _| true));
        let ends = key
            .match_indices('.')
            .map(|(dot, _)| dot)
            .chain([key.len()]);
        removed.extend(ends.filter_map(|end| self.texts.remove_entry(&key[..end])));
        (removed.iter()).for_each(|(key, text)| self.bytes -= key.len() + text.len());
        removed
    }

    /// Validates results that an agent has sent, which may have bypassed `add`.
    pub(super) fn checked(&self) -> Result<Self, Error> {
        let mut checked = Self::default();
        checked.add(self.texts.iter().map(|(key, text)| (&**key, &**text)))?;
        Ok(checked)
    }

    pub(super) fn nested(&self) -> Value {
        let mut root = Value::from(Map::new());
        for (key, text) in &self.texts {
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

impl From<BTreeMap<SmolStr, SmolStr>> for TaskResults {
    fn from(texts: BTreeMap<SmolStr, SmolStr>) -> Self {
        let bytes = texts.iter().map(|(key, text)| key.len() + text.len()).sum();
        Self { texts, bytes }
    }
}

impl Serialize for TaskResults {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.texts.serialize(serializer)
    }
}
