//! A recursive-descent parser for YAML's documents and collections.
//!
//! The parser accepts any text that either of PyYAML's loaders accepts, and reads it as libyaml
//! does. It also accepts text that both refuse but that has one clear meaning in YAML 1.2, such as
//! a tab after a dash.
//!
//! Only a scalar or an alias can be a key, so the parser never backtracks. It holds such a leaf
//! until the next token shows whether the leaf starts a map. The [`Tree`] bounds the depth.

use std::borrow::Cow;

use super::cursor::{Cursor, Gap, ParseError};
use super::properties::{Handles, Properties};
use super::styles::Context;
use super::tree::{Content, Kind, Leaf, Tree};
use crate::yaml::reader::NOT_A_KEY;
use crate::yaml::{DocumentReader, Node, ReadError, line_column};

pub(in crate::yaml) fn documents(
    text: &str,
    reading: &mut DocumentReader,
    most: usize,
) -> Result<Vec<Node>, ReadError> {
    // A branch-free pass shows that most texts need no normalizing or further checks.
    let is_unusual = |byte: u8| (is_control(byte) || byte == b'\r' || byte == 0x85) as u8;
    let is_usual = text.bytes().fold(0, |found, byte| found | is_unusual(byte)) == 0;
    let text = match is_usual {
        true => Cow::Borrowed(text),
        false => text
            .replace("\r\n", "\n")
            .replace(['\r', '\u{85}'], "\n")
            .into(),
    };
    let parser = Parser {
        cursor: Cursor::new(&text),
        handles: Handles::default(),
        tree: Tree::new(reading),
    };
    let roots = match (!is_usual)
        .then(|| text.bytes().position(is_control))
        .flatten()
    {
        Some(offset) => Err(ParseError::invalid(offset, "it has a control character")),
        None => parser.stream(most),
    };
    reading.repeats.locate(&text, Some);
    roots.map_err(|ParseError(offset, fault)| ReadError {
        fault,
        place: line_column::Finder::new(&text).find(offset),
        is_syntax_error: true,
    })
}

fn is_control(byte: u8) -> bool {
    byte < b' ' && !matches!(byte, b'\t' | b'\n' | b'\r')
}

struct Parser<'a, 'r> {
    cursor: Cursor<'a>,
    handles: Handles<'a>,
    tree: Tree<'a, 'r>,
}

/// The token that precedes a node in block context.
#[derive(Clone, Copy, PartialEq)]
enum Preceding {
    DocumentStart,
    Dash,
    /// The `?` of an explicit key, or the `:` that follows such a key.
    ExplicitIndicator,
    Key,
}

impl<'a> Parser<'a, '_> {
    fn stream(mut self, most: usize) -> Result<Vec<Node>, ParseError> {
        let mut count = 0;
        loop {
            self.cursor.skip_gap();
            if self.cursor.is_end() {
                return Ok(self.tree.into_roots());
            } else if self.cursor.is_marker(b"...") {
                self.cursor.advance(3);
            } else if count == most {
                return Err(self.cursor.invalid("it has more than one document"));
            } else {
                self.document()?;
                count += 1;
            }
        }
    }

    fn document(&mut self) -> Result<(), ParseError> {
        self.handles = Handles::default();
        let has_directives = self.cursor.is_directive();
        while self.cursor.is_directive() {
            self.cursor.directive(&mut self.handles)?;
            self.cursor.skip_gap();
        }
        if self.cursor.is_marker(b"---") {
            self.cursor.advance(3);
        } else if has_directives {
            return Err(self.cursor.invalid("a directive must be followed by `---`"));
        }
        self.block_node(0, Preceding::DocumentStart)?;
        let gap = self.cursor.skip_gap();
        if self.is_document_end() {
            return Ok(());
        }
        // A collection stops at any token that does not belong to it, so stray tokens end up here.
        Err(self.cursor.invalid(match gap {
            Gap { has_tab: true, .. } => "a tab cannot indent a line",
            Gap {
                starts_line: true, ..
            } => "this line does not line up with the keys or items above it",
            _ if self.cursor.peek(0) == b':' => {
                "a `:` is not allowed here; quote the value if it is text"
            }
            _ => "a value is followed by more text",
        }))
    }

    /// Reads a node whose lines start at column `floor` or after it.
    fn block_node(&mut self, floor: usize, after: Preceding) -> Result<(), ParseError> {
        // Properties on a line of their own belong to this node. Properties on the same line as a
        // key belong to the key.
        let mut outer = Properties::default();
        loop {
            let gap = self.cursor.skip_gap();
            let is_compact = matches!(after, Preceding::Dash | Preceding::ExplicitIndicator);
            let may_open = (gap.starts_line || is_compact) && !gap.has_tab;
            // A block scalar, and a list that is in a map, may start in their parent's column.
            let may_hang = match self.cursor.peek(0) {
                b'|' | b'>' => true,
                _ => after != Preceding::Dash && self.cursor.is_indicator(b'-'),
            };
            if self.is_document_end()
                || gap.starts_line && gap.column + usize::from(may_hang) < floor
            {
                return self.empty(outer);
            } else if may_open && self.cursor.is_indicator(b'-') {
                return self.block_list(gap.column, outer);
            } else if may_open && self.cursor.is_indicator(b'?') {
                return self.block_map(gap.column, outer, None);
            }
            let start = self.cursor.offset;
            let own = self.cursor.properties(&self.handles)?;
            if self.cursor.finish_line() {
                outer = outer.and(own, start)?;
                continue;
            }
            let mut leaf = match self.cursor.peek(0) {
                b'[' | b'{' => return self.flow_collection(outer.and(own, start)?),
                b'|' | b'>' => {
                    let content = Content::Quoted(self.cursor.block_scalar(floor)?.into());
                    Leaf {
                        content,
                        properties: own,
                        offset: start,
                    }
                }
                _ => {
                    let leaf = self.leaf(own, Context::Block { floor })?;
                    if may_open && self.eat_colon_after(&leaf) {
                        return self.block_map(gap.column, outer, Some(leaf));
                    }
                    leaf
                }
            };
            leaf.properties = outer.and(own, start)?;
            return self.tree.leaf(leaf);
        }
    }

    fn block_list(&mut self, column: usize, properties: Properties<'a>) -> Result<(), ParseError> {
        self.tree
            .begin(Kind::List, properties, self.cursor.offset)?;
        loop {
            self.cursor.advance(1);
            self.block_node(column + 1, Preceding::Dash)?;
            if !self.continues_at(column) || !self.cursor.is_indicator(b'-') {
                return self.tree.end();
            }
        }
    }

    /// Reads a block map. If `first_key` is given, the caller has already consumed that key and its
    /// colon.
    fn block_map(
        &mut self,
        column: usize,
        properties: Properties<'a>,
        mut first_key: Option<Leaf<'a>>,
    ) -> Result<(), ParseError> {
        let start = first_key
            .as_ref()
            .map_or(self.cursor.offset, |key| key.offset);
        self.tree.begin(Kind::Map, properties, start)?;
        loop {
            if first_key.is_none() && self.cursor.is_indicator(b'?') {
                self.explicit_entry(column)?;
            } else {
                let key = first_key
                    .take()
                    .map_or_else(|| self.implicit_key(column), Ok)?;
                self.tree.leaf(key)?;
                self.block_node(column + 1, Preceding::Key)?;
            }
            if !self.continues_at(column) {
                return self.tree.end();
            }
        }
    }

    fn explicit_entry(&mut self, column: usize) -> Result<(), ParseError> {
        self.cursor.advance(1);
        self.block_node(column + 1, Preceding::ExplicitIndicator)?;
        if !self.continues_at(column) || !self.cursor.is_indicator(b':') {
            return self.empty(Properties::default());
        }
        self.cursor.advance(1);
        self.block_node(column + 1, Preceding::ExplicitIndicator)
    }

    fn implicit_key(&mut self, column: usize) -> Result<Leaf<'a>, ParseError> {
        let properties = self.cursor.properties(&self.handles)?;
        let key = self.leaf(properties, Context::Block { floor: column + 1 })?;
        match self.eat_colon_after(&key) {
            true => Ok(key),
            false => Err(ParseError::invalid(
                key.offset,
                "a key must be followed on its line by `: `",
            )),
        }
    }

    fn eat_colon_after(&mut self, key: &Leaf<'_>) -> bool {
        self.cursor.take_blanks();
        self.cursor.is_on_line_of(key.offset)
            && self.cursor.is_indicator(b':')
            && self.cursor.eat(b':')
    }

    /// Moves to the next token, and tells whether it starts a line in that column.
    fn continues_at(&mut self, column: usize) -> bool {
        let gap = self.cursor.skip_gap();
        gap.starts_line && gap.column == column && !gap.has_tab && !self.is_document_end()
    }

    fn is_document_end(&self) -> bool {
        self.cursor.is_boundary() || self.cursor.is_directive()
    }

    /// Reads from an opening bracket to its match. Indentation has no meaning between them.
    fn flow_collection(&mut self, properties: Properties<'a>) -> Result<(), ParseError> {
        let start = self.cursor.offset;
        let (kind, closing, unseparated) = match self.cursor.peek(0) {
            b'[' => (Kind::List, b']', "a `,` or a `]` is missing"),
            _ => (Kind::Map, b'}', "a `,` or a `}` is missing"),
        };
        self.tree.begin(kind, properties, start)?;
        self.cursor.advance(1);
        let mut is_separated = true;
        while !self.eat_token(closing) {
            if self.is_document_end() {
                return Err(ParseError::invalid(start, "a bracket is never closed"));
            } else if !is_separated {
                return Err(self.cursor.invalid(unseparated));
            }
            self.flow_entry(kind)?;
            is_separated = self.eat_token(b',');
        }
        self.tree.end()?;
        self.cursor.take_blanks();
        match self.cursor.is_indicator(b':') {
            true => Err(ParseError::invalid(start, NOT_A_KEY)),
            false => Ok(()),
        }
    }

    fn flow_entry(&mut self, parent: Kind) -> Result<(), ParseError> {
        if self.cursor.peek(0) == b',' {
            return Err(self.cursor.invalid("a `,` has nothing before it"));
        }
        let is_explicit = self.cursor.eat(b'?');
        // A key in a list opens a map of one entry.
        let open_pair = |parser: &mut Self, offset| match parent {
            Kind::List => parser.tree.begin(Kind::Map, Properties::default(), offset),
            Kind::Map => Ok(()),
        };
        if is_explicit {
            open_pair(self, self.cursor.offset)?;
        }
        let key = self.flow_node(is_explicit)?;
        let has_value = key.is_some() && self.eat_token(b':');
        if let Some(key) = key {
            if has_value && !is_explicit {
                open_pair(self, key.offset)?;
            }
            self.tree.leaf(key)?;
        }
        if parent == Kind::List && !is_explicit && !has_value {
            return Ok(());
        }
        if !has_value {
            self.empty(Properties::default())?;
        } else if let Some(value) = self.flow_node(false)? {
            self.tree.leaf(value)?;
        }
        match parent {
            Kind::List => self.tree.end(),
            Kind::Map => Ok(()),
        }
    }

    /// Reads a node inside brackets. A collection is added to the tree, while a leaf is returned
    /// because it may be a key.
    fn flow_node(&mut self, is_explicit_key: bool) -> Result<Option<Leaf<'a>>, ParseError> {
        let mut properties = Properties::default();
        loop {
            self.cursor.skip_gap();
            let start = self.cursor.offset;
            match self.cursor.peek(0) {
                b'&' | b'!' => {
                    properties = properties.and(self.cursor.properties(&self.handles)?, start)?
                }
                b'[' | b'{' => return self.flow_collection(properties).map(|()| None),
                // A colon can start text, as in `[::1]`, only where PyYAML gives it no other
                // meaning.
                b':' if is_explicit_key || !properties.is_empty() => break,
                b',' | b']' | b'}' => break,
                _ if self.is_document_end() => break,
                _ => return self.leaf(properties, Context::Flow).map(Some),
            }
        }
        Ok(Some(Leaf::empty(properties, self.cursor.offset)))
    }

    fn eat_token(&mut self, byte: u8) -> bool {
        self.cursor.skip_gap();
        self.cursor.eat(byte)
    }

    fn leaf(
        &mut self,
        properties: Properties<'a>,
        context: Context,
    ) -> Result<Leaf<'a>, ParseError> {
        let offset = self.cursor.offset;
        let content =
            match self.cursor.peek(0) {
                b'*' => Content::Alias(self.cursor.anchor_name()?),
                b'\'' | b'"' => Content::Quoted(self.cursor.quoted()?),
                _ if self.cursor.starts_plain(context) => Content::Bare(self.cursor.plain(context)),
                b':' => return Ok(Leaf::empty(properties, offset)),
                _ => return Err(self.cursor.invalid(
                    "a key or value cannot start with this character here; quote it if it is text",
                )),
            };
        Ok(Leaf {
            content,
            properties,
            offset,
        })
    }

    fn empty(&mut self, properties: Properties<'a>) -> Result<(), ParseError> {
        self.tree.leaf(Leaf::empty(properties, self.cursor.offset))
    }
}
