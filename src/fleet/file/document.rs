//! Parsing the YAML of charms and bundles, and reading its keys.

use std::collections::BTreeMap;

use smol_str::SmolStr;

use crate::fleet::{FileFault, OptionType, OptionValue};
use crate::text::cut;
use crate::yaml::{self, DocumentReader, FieldFaults, LineColumn, Node, Number, ReadFault};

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
    let mut reading = DocumentReader::new(MAX_DEPTH, MAX_BYTES, cost).for_juju();
    let mut documents = reading.documents(text).map_err(|error| {
        let LineColumn { line, column } = error.place;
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
        let value = (node.written_text()).or(node.is_null().then(SmolStr::default))?;
        Some((key.to_string(), value.into()))
    };
    one(text).ok()?.entries()?.iter().map(entry).collect()
}

/// Converts a scalar to an option's value. An unquoted number for a string option keeps the text
/// that was written.
pub(in crate::fleet) fn option_value(node: &Node, kind: OptionType) -> Option<OptionValue> {
    Some(match node {
        Node::Number(..) if kind == OptionType::String => OptionValue::Text(node.written_text()?),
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

pub(in crate::fleet) type Fields<'a> = yaml::Fields<'a, MapPath>;

/// The dotted path of a map in its file, which the errors of its fields give.
pub(in crate::fleet) struct MapPath(String);

impl MapPath {
    fn to(&self, key: &str) -> String {
        let key = cut(key, 512);
        match self.0.is_empty() {
            true => key.into(),
            false => format!("{}.{key}", self.0),
        }
    }
}

impl FieldFaults for MapPath {
    type Fault = FileFault;

    fn malformed(&self, key: &'static str, expected: &'static str) -> FileFault {
        let key = self.to(key);
        FileFault::Malformed { key, expected }
    }

    fn missing(&self, key: &'static str) -> FileFault {
        FileFault::Missing { key: self.to(key) }
    }
}

impl<'a> Fields<'a> {
    pub(in crate::fleet) fn root(node: &'a Node) -> Result<Self, FileFault> {
        let faults = MapPath(String::new());
        (node.entries().map(|_| Self { node, faults })).ok_or(FileFault::NotAMap)
    }

    /// Wraps the map at `path`. Null counts as an empty map.
    pub(in crate::fleet) fn at(
        node: &'a Node,
        path: String,
        expected: &'static str,
    ) -> Result<Self, FileFault> {
        match node.is_null() || node.entries().is_some() {
            true => Ok(Self {
                node,
                faults: MapPath(path),
            }),
            false => Err(FileFault::Malformed {
                key: path,
                expected,
            }),
        }
    }

    pub(in crate::fleet) fn path_to(&self, key: &str) -> String {
        self.faults.to(key)
    }

    /// Whether the key is present, even if its value is null.
    pub(in crate::fleet) fn has(&self, key: &str) -> bool {
        self.node.get(key).is_some()
    }

    pub(in crate::fleet) fn require(&self, key: &'static str) -> Result<(), FileFault> {
        (self.has(key).then_some(())).ok_or_else(|| self.faults.missing(key))
    }

    pub(in crate::fleet) fn inner(&self, key: &str) -> Result<Option<Self>, FileFault> {
        let wrap = |node| Self::at(node, self.path_to(key), "a map");
        self.get(key).map(wrap).transpose()
    }

    pub(in crate::fleet) fn flag(&self, key: &'static str) -> Result<bool, FileFault> {
        let flag = |node: &Node| crate::fleet::machine::boolean(&node.text()?);
        Ok(self.read(key, "true or false", flag)?.unwrap_or_default())
    }
}
