//! A cursor over YAML text, which skips the blanks, comments and line breaks between tokens.

use crate::yaml::ReadFault;

/// A fault, with the offset of its cause.
pub(super) struct ParseError(pub(super) usize, pub(super) ReadFault);

impl ParseError {
    pub(super) fn invalid(offset: usize, reason: &str) -> Self {
        Self(offset, ReadFault::Invalid(reason.into()))
    }
}

/// A position in the text. The text must contain no NUL, because `peek` returns NUL at the end, and
/// no line breaks other than LF, LS and PS.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    text: &'a str,
    pub(super) offset: usize,
    line_start: usize,
    /// The last gap that was skipped, and the offset of its end.
    gap: Option<(usize, Gap)>,
}

/// Describes the white space before a token.
#[derive(Clone, Copy)]
pub(super) struct Gap {
    pub(super) starts_line: bool,
    /// The token's column. If its indentation contains a tab, this is the tab's column, because
    /// tabs do not indent in YAML.
    pub(super) column: usize,
    /// Whether the token starts a line whose indentation has a tab.
    pub(super) has_tab: bool,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self {
            text,
            offset: 0,
            line_start: 0,
            gap: None,
        }
    }

    pub(super) fn advance(&mut self, bytes: usize) {
        self.offset += bytes;
    }

    pub(super) fn eat(&mut self, byte: u8) -> bool {
        let is_next = self.peek(0) == byte;
        self.advance(is_next.into());
        is_next
    }

    /// Consumes bytes while `is_wanted` accepts them. The predicate must treat all non-ASCII bytes
    /// alike, so that no character is split.
    pub(super) fn take_while(&mut self, is_wanted: impl Fn(u8) -> bool) -> &'a str {
        let start = self.offset;
        self.advance(
            self.rest()
                .iter()
                .take_while(|byte| is_wanted(**byte))
                .count(),
        );
        self.since(start)
    }

    /// Takes text up to a line break, the end, or an ASCII byte for which `stops` holds.
    pub(super) fn take_in_line(&mut self, stops: impl Fn(u8) -> bool) -> &'a str {
        let start = self.offset;
        loop {
            let rest = self.rest();
            let found = rest
                .iter()
                .position(|byte| matches!(byte, b'\n' | 0xe2) || stops(*byte));
            self.advance(found.unwrap_or(rest.len()));
            if self.peek(0) != 0xe2 || self.is_line_end() {
                return self.since(start);
            }
            self.advance(1);
        }
    }

    pub(super) fn take_blanks(&mut self) -> &'a str {
        self.take_while(is_blank)
    }

    pub(super) fn take_break(&mut self) -> Option<&'a str> {
        let start = self.offset;
        self.advance(self.break_at(0)?);
        self.line_start = self.offset;
        Some(self.since(start))
    }

    /// Skips spaces, but not past the column.
    pub(super) fn skip_indentation(&mut self, column: usize) {
        while self.column() < column && self.eat(b' ') {}
    }

    /// Skips blanks and a comment, and tells whether the line ends there.
    pub(super) fn finish_line(&mut self) -> bool {
        self.take_blanks();
        if self.peek(0) == b'#' {
            self.take_in_line(|_| false);
        }
        self.is_line_end()
    }

    /// Moves to the next token. A second call at the same position returns the same gap.
    pub(super) fn skip_gap(&mut self) -> Gap {
        if let Some((_, gap)) = self.gap.filter(|(end, _)| *end == self.offset) {
            return gap;
        }
        loop {
            let starts_line = self.column() == 0;
            if starts_line && self.rest().starts_with("\u{feff}".as_bytes()) {
                // Concatenated files can have a byte-order mark here. libyaml counts it as one
                // column.
                (self.line_start, self.offset) = (self.offset + 2, self.offset + 3);
            }
            self.skip_indentation(usize::MAX);
            let has_tab = starts_line && self.peek(0) == b'\t';
            if !has_tab {
                self.take_blanks();
            }
            let column = self.column();
            if !self.finish_line() || self.take_break().is_none() {
                let gap = Gap {
                    starts_line,
                    column,
                    has_tab,
                };
                self.gap = Some((self.offset, gap));
                return gap;
            }
        }
    }

    pub(super) fn peek(&self, ahead: usize) -> u8 {
        self.text
            .as_bytes()
            .get(self.offset + ahead)
            .copied()
            .unwrap_or(0)
    }

    pub(super) fn since(&self, start: usize) -> &'a str {
        self.text.get(start..self.offset).unwrap_or_default()
    }

    /// The column in bytes. Only ASCII precedes a token whose column matters, so bytes and
    /// characters agree there.
    pub(super) fn column(&self) -> usize {
        self.offset - self.line_start
    }

    pub(super) fn is_on_line_of(&self, offset: usize) -> bool {
        self.line_start <= offset
    }

    pub(super) fn is_end(&self) -> bool {
        self.offset >= self.text.len()
    }

    pub(super) fn is_line_end(&self) -> bool {
        self.is_end() || self.break_at(0).is_some()
    }

    /// Whether the byte at distance `ahead` is a blank, a line break or the end of the text.
    pub(super) fn is_separator(&self, ahead: usize) -> bool {
        matches!(self.peek(ahead), b' ' | b'\t' | 0) || self.break_at(ahead).is_some()
    }

    /// Whether `byte` is next and a separator follows it.
    pub(super) fn is_indicator(&self, byte: u8) -> bool {
        self.peek(0) == byte && self.is_separator(1)
    }

    pub(super) fn is_marker(&self, marker: &[u8; 3]) -> bool {
        self.column() == 0 && self.rest().starts_with(marker) && self.is_separator(3)
    }

    /// Whether a document must end here, even inside a scalar.
    pub(super) fn is_boundary(&self) -> bool {
        self.is_end() || self.is_marker(b"---") || self.is_marker(b"...")
    }

    pub(super) fn is_directive(&self) -> bool {
        self.column() == 0 && self.peek(0) == b'%'
    }

    pub(super) fn invalid(&self, reason: &str) -> ParseError {
        ParseError::invalid(self.offset, reason)
    }

    fn rest(&self) -> &'a [u8] {
        self.text.as_bytes().get(self.offset..).unwrap_or_default()
    }

    /// The length of the line break at distance `ahead`, if there is one.
    fn break_at(&self, ahead: usize) -> Option<usize> {
        match self.rest().get(ahead..)? {
            [b'\n', ..] => Some(1),
            [0xe2, 0x80, 0xa8 | 0xa9, ..] => Some(3),
            _ => None,
        }
    }
}

pub(super) fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

pub(super) fn is_flow_indicator(byte: u8) -> bool {
    matches!(byte, b',' | b'[' | b']' | b'{' | b'}')
}
