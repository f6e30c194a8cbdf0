//! The text of a scalar in each of YAML's styles: plain, quoted, literal and folded.
//!
//! A `floor` argument is the first column that lies inside the enclosing block collection.

use std::borrow::Cow;

use super::cursor::{Cursor, ParseError, is_blank, is_flow_indicator};

/// The context of a plain scalar, which decides which characters end it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Context {
    Block { floor: usize },
    Flow,
}

impl<'a> Cursor<'a> {
    pub(super) fn starts_plain(&self, context: Context) -> bool {
        match self.peek(0) {
            b'-' | b'?' => !self.is_separator(1),
            b':' => !self.ends_plain(context),
            first => !self.is_separator(0) && !b",[]{}#&*!|>'\"%@`".contains(&first),
        }
    }

    /// Reads a plain scalar, and stops right after its last character.
    pub(super) fn plain(&mut self, context: Context) -> Cow<'a, str> {
        let mut text = Cow::Borrowed(self.plain_line(context));
        loop {
            let mut next = *self;
            next.take_blanks();
            let Some(first_break) = next.take_break() else {
                return text;
            };
            let (breaks, column) = next.empty_lines();
            let is_outside = matches!(context, Context::Block { floor } if column < floor);
            if is_outside || next.is_boundary() || next.peek(0) == b'#' || next.ends_plain(context)
            {
                return text;
            }
            fold(text.to_mut(), first_break, breaks);
            text.to_mut().push_str(next.plain_line(context));
            *self = next;
        }
    }

    fn plain_line(&mut self, context: Context) -> &'a str {
        let (start, is_flow) = (self.offset, context == Context::Flow);
        loop {
            self.take_in_line(|byte| {
                matches!(byte, b':' | b'#') || is_flow && is_flow_indicator(byte)
            });
            let is_comment = self.peek(0) == b'#' && self.since(start).ends_with([' ', '\t']);
            if is_comment || self.is_line_end() || self.ends_plain(context) {
                let line = self.since(start).trim_end_matches([' ', '\t']);
                self.offset = start + line.len();
                return line;
            }
            self.advance(1);
        }
    }

    fn ends_plain(&self, context: Context) -> bool {
        let next = self.peek(usize::from(self.peek(0) == b':'));
        self.is_indicator(b':') || context == Context::Flow && is_flow_indicator(next)
    }

    /// Skips from the start of a line to the next text. Returns the empty lines that were skipped,
    /// and the indentation of that text.
    fn empty_lines(&mut self) -> (&'a str, usize) {
        let start = self.offset;
        loop {
            let lines = self.since(start);
            self.skip_indentation(usize::MAX);
            let column = self.column();
            self.take_blanks();
            if self.take_break().is_none() {
                return (lines, column);
            }
        }
    }

    pub(super) fn quoted(&mut self) -> Result<Cow<'a, str>, ParseError> {
        let (start, quote) = (self.offset, self.peek(0));
        self.advance(1);
        let mut text = Cow::Borrowed("");
        loop {
            if self.is_boundary() {
                return Err(ParseError::invalid(start, "a quote is never closed"));
            }
            let run = self.take_in_line(|byte| byte == quote || byte == b'\\' && quote == b'"');
            if let Some(first_break) = self.take_break() {
                text += run.trim_end_matches([' ', '\t']);
                fold(text.to_mut(), first_break, self.empty_lines().0);
                continue;
            }
            text += run;
            if self.eat(b'\\') {
                match self.take_break() {
                    Some(_) => fold(text.to_mut(), "", self.empty_lines().0),
                    None => {
                        let unknown = self.offset - 1;
                        let unknown =
                            || ParseError::invalid(unknown, "a backslash starts no known escape");
                        text.to_mut().push(self.escape().ok_or_else(unknown)?);
                    }
                }
            } else if self.eat(quote) {
                if quote == b'"' || !self.eat(quote) {
                    return Ok(text);
                }
                text.to_mut().push('\'');
            }
        }
    }

    fn escape(&mut self) -> Option<char> {
        let letter = self.peek(0);
        self.advance(1);
        Some(match letter {
            b'0' => '\0',
            b'a' => '\x07',
            b'b' => '\x08',
            b't' => '\t',
            b'n' => '\n',
            b'v' => '\x0b',
            b'f' => '\x0c',
            b'r' => '\r',
            b'e' => '\x1b',
            b'N' => '\u{85}',
            b'_' => '\u{a0}',
            b'L' => '\u{2028}',
            b'P' => '\u{2029}',
            b'\t' | b' ' | b'"' | b'/' | b'\\' => letter.into(),
            b'x' => char::from_u32(self.hexadecimal(2)?)?,
            b'U' => char::from_u32(self.hexadecimal(8)?)?,
            b'u' => match self.hexadecimal(4)? {
                high @ 0xd800..0xdc00 if self.eat(b'\\') && self.eat(b'u') => {
                    let pair = [high as u16, self.hexadecimal(4)? as u16];
                    char::decode_utf16(pair).next()?.ok()?
                }
                code => char::from_u32(code)?,
            },
            _ => return None,
        })
    }

    pub(super) fn hexadecimal(&mut self, digits: usize) -> Option<u32> {
        let digit = |ahead| char::from(self.peek(ahead)).to_digit(16);
        let number = (0..digits).try_fold(0, |number, ahead| Some(number << 4 | digit(ahead)?))?;
        self.advance(digits);
        Some(number)
    }

    /// Reads a block scalar from its `|` or `>`, and stops at the start of the first line after it.
    pub(super) fn block_scalar(&mut self, floor: usize) -> Result<String, ParseError> {
        let is_folded = self.peek(0) == b'>';
        self.advance(1);
        let (chomping, increment) = self.block_header()?;
        let floor = floor.max(1);
        let column =
            increment.map_or_else(|| self.first_indentation().max(floor), |by| floor + by - 1);
        let (mut text, mut last_break, mut was_foldable) = (String::new(), "", false);
        loop {
            let start = self.offset;
            let mut next = *self;
            next.skip_indentation(column);
            while next.take_break().is_some() {
                *self = next;
                next.skip_indentation(column);
            }
            let breaks = self.since(start);
            if next.column() < column || next.is_end() {
                match chomping {
                    Some(b'-') => {}
                    Some(_) => keep_breaks(&mut text, last_break, breaks),
                    None => text.push_str(last_break),
                }
                return Ok(text);
            }
            *self = next;
            let is_foldable = is_folded && !is_blank(self.peek(0));
            match was_foldable && is_foldable {
                true => fold(&mut text, last_break, breaks),
                false => keep_breaks(&mut text, last_break, breaks),
            }
            text.push_str(self.take_in_line(|_| false));
            (last_break, was_foldable) = (self.take_break().unwrap_or_default(), is_foldable);
        }
    }

    /// Reads a block scalar's header. Returns its chomping indicator (`+` or `-`) and its
    /// indentation indicator, both of which are optional.
    fn block_header(&mut self) -> Result<(Option<u8>, Option<usize>), ParseError> {
        let (mut chomping, mut increment) = (None, None);
        loop {
            match self.peek(0) {
                sign @ (b'+' | b'-') if chomping.is_none() => chomping = Some(sign),
                digit @ b'1'..=b'9' if increment.is_none() => {
                    increment = Some(usize::from(digit - b'0'))
                }
                _ => break,
            }
            self.advance(1);
        }
        if !self.finish_line() {
            return Err(self.invalid("the text after `|` or `>` must start on the next line"));
        }
        self.take_break();
        Ok((chomping, increment))
    }

    /// Detects a block scalar's indentation: the most leading spaces on any line up to the first
    /// non-empty one.
    fn first_indentation(mut self) -> usize {
        let mut most = 0;
        loop {
            self.skip_indentation(usize::MAX);
            most = most.max(self.column());
            if self.take_break().is_none() {
                return most;
            }
        }
    }
}

/// Folds a line break. A single line feed becomes a space, and a line feed followed by empty lines
/// is dropped.
fn fold(text: &mut String, first_break: &str, empty_lines: &str) {
    match (first_break, empty_lines) {
        ("\n", "") => text.push(' '),
        ("\n", _) => keep_breaks(text, "", empty_lines),
        _ => keep_breaks(text, first_break, empty_lines),
    }
}

fn keep_breaks(text: &mut String, first_break: &str, empty_lines: &str) {
    text.push_str(first_break);
    text.extend(
        empty_lines
            .chars()
            .filter(|blank| !matches!(blank, ' ' | '\t')),
    );
}
