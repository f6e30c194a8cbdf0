//! Anchors and tags, and the directives that give tags their prefixes.

use std::collections::HashMap;

use super::cursor::{Cursor, ParseError, is_blank, is_flow_indicator};
use crate::yaml::reader::NO_TAGS;

const STANDARD_PREFIX: &str = "tag:yaml.org,2002:";

/// No known tag is longer than this, even with each byte escaped.
const MAX_TAG_BYTES: usize = 128;

/// The tags that PyYAML's safe loader knows.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tag {
    /// A lone `!`, which makes even a quoted scalar resolve like an unquoted one.
    NonSpecific,
    Null,
    Bool,
    Int,
    Float,
    Text,
    Binary,
    Merge,
    List,
    Pairs,
    Map,
    Set,
}

/// The anchor and the tag that may precede a node.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Properties<'a> {
    pub(super) anchor: Option<&'a str>,
    pub(super) tag: Option<Tag>,
}

/// The prefix that each `%TAG` of a document gives to a handle.
#[derive(Default)]
pub(super) struct Handles<'a>(HashMap<&'a str, &'a str>);

impl Properties<'_> {
    pub(super) fn is_empty(self) -> bool {
        self.anchor.is_none() && self.tag.is_none()
    }

    pub(super) fn and(self, other: Self, offset: usize) -> Result<Self, ParseError> {
        if self.anchor.and(other.anchor).is_some() || self.tag.and(other.tag).is_some() {
            return Err(ParseError::invalid(
                offset,
                "a value has two anchors or two tags",
            ));
        }
        Ok(Self {
            anchor: self.anchor.or(other.anchor),
            tag: self.tag.or(other.tag),
        })
    }
}

impl<'a> Cursor<'a> {
    /// Reads the properties that are next on this line, and the blanks after them.
    pub(super) fn properties(
        &mut self,
        handles: &Handles<'_>,
    ) -> Result<Properties<'a>, ParseError> {
        let mut all = Properties::default();
        loop {
            let (start, mut one) = (self.offset, Properties::default());
            match self.peek(0) {
                b'&' => one.anchor = Some(self.anchor_name()?),
                b'!' => {
                    one.tag = Some(
                        self.tag(handles)
                            .ok_or_else(|| ParseError::invalid(start, NO_TAGS))?,
                    )
                }
                _ => return Ok(all),
            }
            all = all.and(one, start)?;
            self.take_blanks();
        }
    }

    /// Reads the name after a `&` or a `*`. If PyYAML would refuse the name, it is read by the
    /// rules of YAML 1.2.
    pub(super) fn anchor_name(&mut self) -> Result<&'a str, ParseError> {
        self.advance(1);
        let start = self.offset;
        if self.take_while(is_name).is_empty() || !b"?:%@`".contains(&self.peek(0)) {
            self.take_in_line(|byte| is_blank(byte) || is_flow_indicator(byte));
        }
        match self.since(start) {
            "" => Err(self.invalid("an anchor or alias has no name; quote it if it is text")),
            name => Ok(name),
        }
    }

    /// Reads from a `%` to the end of its line.
    pub(super) fn directive(&mut self, handles: &mut Handles<'a>) -> Result<(), ParseError> {
        let start = self.offset;
        let mut words = self.take_in_line(|_| false).split_ascii_whitespace();
        let is_valid = match (words.next(), words.next(), words.next()) {
            (Some("%TAG"), Some(handle), Some(prefix)) => {
                handles.0.insert(handle, prefix).is_none()
            }
            (Some("%YAML"), Some(version), _) => version.starts_with("1."),
            (name, ..) => !matches!(name, Some("%" | "%TAG" | "%YAML")),
        };
        is_valid
            .then_some(())
            .ok_or_else(|| ParseError::invalid(start, "a directive is malformed or repeated"))
    }

    fn tag(&mut self, handles: &Handles<'_>) -> Option<Tag> {
        let start = self.offset;
        self.advance(1);
        let (prefix, suffix) = if self.eat(b'<') {
            let verbatim = self.take_in_line(|byte| byte == b'>');
            self.eat(b'>').then_some(("", verbatim))?
        } else {
            self.take_in_line(|byte| is_blank(byte) || is_flow_indicator(byte));
            let written = self.since(start);
            let (handle, suffix) = written.split_at(written.rfind('!')? + 1);
            match (handle, handles.0.get(handle)) {
                ("!", _) if suffix.is_empty() => ("!", ""),
                (_, Some(prefix)) => (*prefix, suffix),
                ("!!", None) => (STANDARD_PREFIX, suffix),
                _ => return None,
            }
        };
        let is_ended = self.is_separator(0) || b",]}".contains(&self.peek(0));
        (is_ended && prefix.len() + suffix.len() <= MAX_TAG_BYTES).then_some(())?;
        Tag::named(&unescape(&[prefix, suffix].concat())?)
    }
}

impl Tag {
    fn named(name: &str) -> Option<Self> {
        if name == "!" {
            return Some(Self::NonSpecific);
        }
        Some(match name.strip_prefix(STANDARD_PREFIX)? {
            "null" => Self::Null,
            "bool" => Self::Bool,
            "int" => Self::Int,
            "float" => Self::Float,
            // Heat keeps a date as text.
            "str" | "timestamp" | "value" => Self::Text,
            "binary" => Self::Binary,
            "merge" => Self::Merge,
            "seq" => Self::List,
            "omap" | "pairs" => Self::Pairs,
            "map" => Self::Map,
            "set" => Self::Set,
            _ => return None,
        })
    }
}

fn is_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_')
}

/// Decodes each `%XX` escape. This is correct only for ASCII, which is enough for every known tag.
fn unescape(uri: &str) -> Option<String> {
    let (mut cursor, mut plain) = (Cursor::new(uri), String::new());
    loop {
        plain.push_str(cursor.take_while(|byte| byte != b'%'));
        if !cursor.eat(b'%') {
            return Some(plain);
        }
        plain.push(char::from_u32(cursor.hexadecimal(2)?)?);
    }
}
