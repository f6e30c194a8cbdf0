//! Parsing the YAML of charms and bundles, and reading its keys.

use std::collections::BTreeMap;

use smol_str::SmolStr;

use crate::fleet::{FileFault, OptionType, OptionValue};
use crate::text::cut;
use crate::yaml::{Node, Number, Place, ReadFault, Reading};

const MAX_BYTES: usize = 16 << 20;
const MAX_DEPTH: usize = 64;

/// Parses every document of a file, and skips the empty ones.
pub(in crate::fleet) fn all(text: &str) -> Result<Vec<Node>, FileFault> {
    if text.len() > MAX_BYTES {
        return Err(FileFault::TooLarge { limit: MAX_BYTES });
    }
    let cost = |node: &Node| match node {
        Node::Text(text) => size_of::<Node>() + text.len(),
        _ => size_of::<Node>(),
    };
    let mut reading = Reading::new(MAX_DEPTH, MAX_BYTES, cost).for_juju();
    let mut documents = reading.documents(text).map_err(|error| {
        let Place { line, column } = error.place;
        match error.fault {
            ReadFault::TooDeep => FileFault::TooDeep { limit: MAX_DEPTH },
            ReadFault::TooLarge => FileFault::TooLarge { limit: MAX_BYTES },
            ReadFault::Invalid(reason) => FileFault::Unreadable {
                line,
                column,
                reason,
            },
        }
    })?;
    documents.retain(|node| !node.is_null());
    Ok(documents)
}

/// Parses a file that may have only one document. An empty file gives null.
pub(in crate::fleet) fn one(text: &str) -> Result<Node, FileFault> {
    let mut documents = all(text)?;
    match documents.len() {
        0 | 1 => Ok(documents.pop().unwrap_or_default()),
        _ => Err(FileFault::SeveralDocuments),
    }
}

/// Parses a map of scalars, and keeps each scalar's text as it was written. Null becomes empty
/// text.
pub(in crate::fleet) fn texts(text: &str) -> Option<BTreeMap<String, String>> {
    let entry = |(key, node): &(SmolStr, Node)| {
        let value = (node.as_written().text()).or(node.is_null().then(SmolStr::default))?;
        Some((key.to_string(), value.into()))
    };
    one(text).ok()?.entries()?.iter().map(entry).collect()
}

/// Converts a scalar to an option's value. An unquoted number for a string option keeps the text
/// that was written.
pub(in crate::fleet) fn option_value(node: &Node, kind: OptionType) -> Option<OptionValue> {
    Some(match node {
        Node::Number(..) if kind == OptionType::String => {
            OptionValue::Text(node.as_written().text()?)
        }
        Node::Number(Number::Unsigned(number), _) => match i64::try_from(*number) {
            Ok(number) => number.into(),
            Err(_) => (*number as f64).into(),
        },
        Node::Number(Number::Negative(number), _) => (*number).into(),
        Node::Number(Number::Float(number), _) => (*number).into(),
        Node::Text(text)
            if kind == OptionType::Boolean && ["y", "Y", "n", "N"].contains(&&**text) =>
        {
            text.eq_ignore_ascii_case("y").into()
        }
        Node::Text(text) => OptionValue::Text(text.clone()),
        Node::Bool(flag) => (*flag).into(),
        Node::Null | Node::List(_) | Node::Map(_) => return None,
    })
}

/// A YAML map, with its path for error messages. A key whose value is null counts as absent.
pub(in crate::fleet) struct Fields<'a> {
    node: &'a Node,
    path: String,
}

impl<'a> Fields<'a> {
    pub(in crate::fleet) fn root(node: &'a Node) -> Result<Self, FileFault> {
        let path = String::new();
        (node.entries().map(|_| Self { node, path })).ok_or(FileFault::NotAMap)
    }

    /// Wraps the map at `path`. Null counts as an empty map.
    pub(in crate::fleet) fn at(
        node: &'a Node,
        path: String,
        expected: &'static str,
    ) -> Result<Self, FileFault> {
        match node.is_null() || node.entries().is_some() {
            true => Ok(Self { node, path }),
            false => Err(FileFault::Malformed {
                key: path,
                expected,
            }),
        }
    }

    pub(in crate::fleet) fn path_to(&self, key: &str) -> String {
        let key = cut(key, 512);
        match self.path.is_empty() {
            true => key.into(),
            false => format!("{}.{key}", self.path),
        }
    }

    /// Whether the key is present, even if its value is null.
    pub(in crate::fleet) fn has(&self, key: &str) -> bool {
        self.node.get(key).is_some()
    }

    pub(in crate::fleet) fn require(&self, key: &str) -> Result<(), FileFault> {
        (self.has(key).then_some(())).ok_or_else(|| self.missing(key))
    }

    pub(in crate::fleet) fn get(&self, key: &str) -> Option<&'a Node> {
        self.node.get(key).filter(|node| !node.is_null())
    }

    /// Reads a key's value with `convert`. If that fails, the error says that the value must be
    /// `expected`.
    pub(in crate::fleet) fn read<T>(
        &self,
        key: &str,
        expected: &'static str,
        convert: impl FnOnce(&'a Node) -> Option<T>,
    ) -> Result<Option<T>, FileFault> {
        let malformed = || FileFault::Malformed {
            key: self.path_to(key),
            expected,
        };
        (self
            .get(key)
            .map(|node| convert(node).ok_or_else(malformed)))
        .transpose()
    }

    pub(in crate::fleet) fn inner(&self, key: &str) -> Result<Option<Self>, FileFault> {
        (self
            .get(key)
            .map(|node| Self::at(node, self.path_to(key), "a map")))
        .transpose()
    }

    pub(in crate::fleet) fn entries(&self, key: &str) -> Result<&'a [(SmolStr, Node)], FileFault> {
        // Tools write an empty section as either `{}` or `[]`.
        let entries = |node: &'a Node| {
            node.entries().or(node
                .items()
                .filter(|items| items.is_empty())
                .map(|_| &[][..]))
        };
        Ok(self.read(key, "a map", entries)?.unwrap_or_default())
    }

    pub(in crate::fleet) fn text(&self, key: &str) -> Result<Option<SmolStr>, FileFault> {
        self.read(key, "a string", |node| node.as_written().text())
    }

    pub(in crate::fleet) fn required_text(&self, key: &str) -> Result<SmolStr, FileFault> {
        self.text(key)?.ok_or_else(|| self.missing(key))
    }

    pub(in crate::fleet) fn flag(&self, key: &str) -> Result<bool, FileFault> {
        let flag = |node: &Node| crate::fleet::machine::boolean(&node.text()?);
        Ok(self.read(key, "true or false", flag)?.unwrap_or_default())
    }

    fn missing(&self, key: &str) -> FileFault {
        let key = self.path_to(key);
        FileFault::Missing { key }
    }
}
