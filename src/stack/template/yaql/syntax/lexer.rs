//! Splitting an expression into tokens.

use smol_str::SmolStr;

use super::tree::Node;
use crate::stack::template::yaql::fault::{YaqlResult, fail};

/// A symbol comes before any other that is a prefix of it, so the longest match wins.
const SYMBOLS: [&str; 23] = [
    "?.", "=~", "!~", ">=", "<=", "!=", "->", "=>", ".", "+", "-", "*", "/", ">", "<", "=", "(",
    ")", "[", "]", "{", "}", ",",
];

const WORD_OPERATORS: [&str; 5] = ["mod", "in", "not", "and", "or"];

pub(super) enum Token {
    /// A constant, a bare word or a variable.
    Leaf(Node),
    /// A name followed immediately by `(`. The token includes the bracket.
    Function(SmolStr),
    /// An operator, a bracket or a comma.
    Symbol(&'static str),
    End,
}

pub(super) struct Lexer<'t> {
    text: &'t str,
    rest: &'t str,
}

impl<'t> Lexer<'t> {
    pub(super) fn new(text: &'t str) -> Self {
        Self { text, rest: text }
    }

    /// Returns the byte offset of the next token, and the token.
    pub(super) fn next(&mut self) -> YaqlResult<(usize, Token)> {
        self.rest = self.rest.trim_start_matches([' ', '\t', '\r', '\n']);
        let offset = self.text.len() - self.rest.len();
        let token = self.token().map_err(|fault| fault.at(offset, None))?;
        Ok((offset, token))
    }

    fn token(&mut self) -> YaqlResult<Token> {
        let Some(first) = self.rest.chars().next() else {
            return Ok(Token::End);
        };
        if self.eat("$") {
            let name = self.take_while(is_in_word);
            return Ok(Token::Leaf(variable(name)));
        }
        match first {
            '0'..='9' => self.number().map(Token::Leaf),
            '\'' | '"' | '`' => Ok(Token::Leaf(Node::Text(self.quoted(first)?))),
            _ if is_in_word(first) => self.word(),
            _ => match SYMBOLS.into_iter().find(|symbol| self.eat(symbol)) {
                Some(symbol) => Ok(Token::Symbol(symbol)),
                None => fail("the character is not part of the language"),
            },
        }
    }

    fn word(&mut self) -> YaqlResult<Token> {
        let word = self.take_while(is_in_word);
        if self.eat("(") {
            return Ok(Token::Function(word.into()));
        }
        if let Some(operator) = WORD_OPERATORS.into_iter().find(|known| *known == word) {
            return Ok(Token::Symbol(operator));
        }
        Ok(Token::Leaf(match word {
            "null" => Node::Null,
            "true" => Node::Bool(true),
            "false" => Node::Bool(false),
            _ if word.starts_with("__") => return fail("a bare word must not start with `__`"),
            _ => Node::Word(word.into()),
        }))
    }

    fn number(&mut self) -> YaqlResult<Node> {
        let (start, is_digit) = (self.rest, |character: char| character.is_ascii_digit());
        self.take_while(is_digit);
        let fraction = self.rest.strip_prefix('.');
        let is_float = fraction.is_some_and(|rest| rest.starts_with(is_digit)) && self.eat(".");
        self.take_while(is_digit);
        let written = start.get(..start.len() - self.rest.len());
        let written = written.filter(|_| !self.rest.starts_with(is_in_word));
        let number = written.and_then(|written| match is_float {
            true => (written
                .parse()
                .ok()
                .filter(|number: &f64| number.is_finite()))
            .map(Node::Float),
            false => written.parse().ok().map(Node::Integer),
        });
        number.map_or(fail("the number is malformed or too large"), Ok)
    }

    /// Reads a quoted string. Between backticks, only a backtick can be escaped.
    fn quoted(&mut self, quote: char) -> YaqlResult<SmolStr> {
        let (mut text, mut characters) = (String::new(), self.rest.chars());
        characters.next();
        while let Some(character) = characters.next() {
            match character {
                _ if character == quote => {
                    self.rest = characters.as_str();
                    return Ok(text.into());
                }
                '\\' => match unescape(characters.as_str()).filter(|_| quote != '`') {
                    Some(escape) => {
                        let (meant, rest) = escape?;
                        text.push(meant);
                        characters = rest.chars();
                    }
                    None => {
                        let next = characters.next();
                        text.extend((quote != '`' || next != Some('`')).then_some('\\'));
                        text.extend(next);
                    }
                },
                _ => text.push(character),
            }
        }
        fail("the quotation is not closed")
    }

    fn eat(&mut self, prefix: &str) -> bool {
        let rest = self.rest.strip_prefix(prefix);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    fn take_while(&mut self, is_wanted: impl Fn(char) -> bool) -> &'t str {
        let length = self.rest.len() - self.rest.trim_start_matches(is_wanted).len();
        let (taken, rest) = self.rest.split_at_checked(length).unwrap_or_default();
        self.rest = rest;
        taken
    }
}

fn is_in_word(character: char) -> bool {
    character == '_' || character.is_alphanumeric()
}

fn variable(name: &str) -> Node {
    match name.parse::<usize>() {
        _ if name.is_empty() => Node::Positional(0),
        Ok(number @ 1..) if !name.starts_with('0') => Node::Positional(number - 1),
        _ => Node::Named(name.into()),
    }
}

/// Reads a Python escape from the text after its backslash. Returns the character and the remaining
/// text, or `None` if the text starts no escape.
pub(in crate::stack::template::yaql) fn unescape(text: &str) -> Option<YaqlResult<(char, &str)>> {
    let mut characters = text.chars();
    let (letter, rest) = (characters.next()?, characters.as_str());
    let (radix, (digits, rest)) = match letter {
        'x' => (16, rest.split_at_checked(2)?),
        'u' => (16, rest.split_at_checked(4)?),
        'U' => (16, rest.split_at_checked(8)?),
        '0'..='7' => {
            let is_octal = |digit: &u8| matches!(digit, b'0'..=b'7');
            let length = text.bytes().take(3).take_while(is_octal).count();
            (8, text.split_at_checked(length)?)
        }
        'N' if rest.starts_with('{') => return Some(fail("a character cannot be given by name")),
        _ => {
            let mut pairs = "\\'\"abfnrtv"
                .chars()
                .zip("\\'\"\x07\x08\x0c\n\r\t\x0b".chars());
            let (_, meant) = pairs.find(|(known, _)| *known == letter)?;
            return Some(Ok((meant, rest)));
        }
    };
    let code = u32::from_str_radix(digits, radix).ok();
    let meant = code.and_then(char::from_u32);
    Some(meant.map_or(fail("an escape is not valid"), |meant| Ok((meant, rest))))
}
