//! Reading the flags and the positional words of a hook tool's command line.

use std::collections::{BTreeMap, VecDeque};
use std::str::FromStr;

use super::Values;
use crate::fleet::machine::boolean;

/// The flags that take a value. Any other is a switch.
const VALUED: &[&str] = &[
    "description",
    "expire",
    "file",
    "format",
    "label",
    "owner",
    "relation",
    "revision",
    "rotate",
    "unit",
];

/// What is wrong with a command line. The message never quotes an argument, since one may be a
/// secret.
pub(super) type Usage = String;

/// Reads a file that a command line names.
pub(super) type ReadFile<'a> = &'a mut dyn FnMut(&str) -> Result<String, String>;

pub(super) struct Arguments<'a> {
    flags: BTreeMap<String, String>,
    words: VecDeque<String>,
    read: ReadFile<'a>,
}

impl<'a> Arguments<'a> {
    /// Splits a command line into flags and words. `also_valued` names a flag that takes a value in
    /// this tool, though it is a switch in others.
    pub(super) fn new(
        mut given: impl Iterator<Item = String>,
        also_valued: Option<&str>,
        read: ReadFile<'a>,
    ) -> Result<Self, Usage> {
        let (mut flags, mut words) = (BTreeMap::new(), VecDeque::new());
        while let Some(word) = given.next() {
            let flag = match word.as_bytes() {
                b"--" => break,
                [b'-', b'-', ..] => word[2..].to_owned(),
                b"-r" => "relation".into(),
                [b'-', b'r', ..] => format!("relation={}", word[2..].trim_start_matches('=')),
                b"-a" => "all".into(),
                b"-h" => "help".into(),
                // No tool has any other short flag. Record a placeholder, which `finish` refuses.
                [b'-', letter, ..] if letter.is_ascii_alphabetic() => "-".into(),
                _ => {
                    words.push_back(word);
                    continue;
                }
            };
            let flag = flag.as_str();
            let (name, value) = match flag.split_once('=') {
                Some((name, value)) => (name, value.to_owned()),
                None if VALUED.contains(&flag) || also_valued == Some(flag) => (
                    flag,
                    given
                        .next()
                        .ok_or_else(|| format!("--{flag} needs a value"))?,
                ),
                None => (flag, "true".into()),
            };
            flags.insert(name.to_owned(), value);
        }
        words.extend(given);
        Ok(Self { flags, words, read })
    }

    pub(super) fn text(&mut self, flag: &str) -> Option<String> {
        self.flags.remove(flag)
    }

    /// Reads a flag's value with `convert`. If that fails, the error says that the value must be
    /// `expected`.
    pub(super) fn read<T>(
        &mut self,
        flag: &str,
        expected: &str,
        convert: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>, Usage> {
        let read =
            |text: String| convert(&text).ok_or_else(|| format!("--{flag} must be {expected}"));
        self.text(flag).map(read).transpose()
    }

    pub(super) fn parsed<T: FromStr>(
        &mut self,
        flag: &str,
        expected: &str,
    ) -> Result<Option<T>, Usage> {
        self.read(flag, expected, |text| text.parse().ok())
    }

    pub(super) fn switch(&mut self, flag: &str) -> Result<bool, Usage> {
        Ok(self.read(flag, "true or false", boolean)?.unwrap_or(false))
    }

    pub(super) fn word(&mut self) -> Option<String> {
        self.words.pop_front()
    }

    /// The next word, unless it is the `-` that stands for all keys.
    pub(super) fn key(&mut self) -> Option<String> {
        self.word().filter(|word| word != "-")
    }

    pub(super) fn optional<T: FromStr>(&mut self, what: &str) -> Result<Option<T>, Usage> {
        let parse = |word: String| word.parse().map_err(|_| format!("it needs {what}"));
        self.word().map(parse).transpose()
    }

    pub(super) fn required<T: FromStr>(&mut self, what: &str) -> Result<T, Usage> {
        self.optional(what)?
            .ok_or_else(|| format!("it needs {what}"))
    }

    /// The remaining words as one text.
    pub(super) fn rest(&mut self) -> String {
        Vec::from_iter(self.words.drain(..)).join(" ")
    }

    /// Reads the map in `--file`, if there is one, and merges the remaining `KEY=VALUE` words over
    /// it. With `takes_files`, `KEY#file=PATH` sets the key to the text of that file.
    pub(super) fn values(&mut self, takes_files: bool) -> Result<Values, Usage> {
        let mut values = match self.text("file") {
            Some(path) => map_in(&self.file(&path)?).ok_or("--file must hold a map of texts")?,
            None => Values::new(),
        };
        while let Some(word) = self.word() {
            let (key, value) = word
                .split_once('=')
                .ok_or("each value must be given as key=value")?;
            match key.strip_suffix("#file").filter(|_| takes_files) {
                Some(key) => values.insert(key.into(), self.file(value)?),
                None => values.insert(key.into(), value.into()),
            };
        }
        Ok(values)
    }

    fn file(&mut self, path: &str) -> Result<String, Usage> {
        (self.read)(path).map_err(|why| format!("a file that it names cannot be read: {why}"))
    }

    /// Fails if any flag or word has not been read.
    pub(super) fn finish(self) -> Result<(), Usage> {
        match (self.flags.is_empty(), self.words.is_empty()) {
            (false, _) => Err("it has a flag that this tool does not take".into()),
            (_, false) => Err("it has too many arguments".into()),
            _ => Ok(()),
        }
    }
}

/// Parses the map in a `--file`. The `ops` library writes JSON, and older charms write YAML. Null
/// stands for empty text.
fn map_in(text: &str) -> Option<Values> {
    if let Ok(map) = serde_json::from_str::<BTreeMap<String, Option<String>>>(text) {
        return Some(
            map.into_iter()
                .map(|(key, value)| (key, value.unwrap_or_default()))
                .collect(),
        );
    }
    #[cfg(feature = "yaml")]
    return crate::fleet::file::document::texts(text);
    #[cfg(not(feature = "yaml"))]
    None
}
