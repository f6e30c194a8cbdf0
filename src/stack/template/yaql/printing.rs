//! Values as Python prints them.

use std::fmt::Write;

use smol_str::{SmolStr, ToSmolStr};

use super::fault::{YaqlResult, fail};
use super::machine::Machine;
use super::value::{List, Shape, Value};
use crate::stack::data::Data;
use crate::stack::template::footprint::{Budget, Exhausted};
use crate::yaml::float_text;

/// An escape takes at most four bytes for each byte of text.
const BYTES_FOR_PRINTING: usize = 4;

/// Converts plain data to text as Python's `str` does, giving for example `None` or `{'a': [1]}`.
pub(crate) fn python_text(data: &Data, budget: &mut Budget) -> Result<SmolStr, Exhausted> {
    budget.spend(data.size().bytes.saturating_mul(BYTES_FOR_PRINTING))?;
    let printer = Printer::new(false);
    Ok(printer.text(&data.into()).unwrap_or_default())
}

/// A scalar as yaql's `str` gives it, which is also how JSON spells a key.
pub(super) fn scalar_text(value: &Value<'_>) -> Option<SmolStr> {
    Some(match value {
        Value::Null => "null".into(),
        Value::Bool(flag) => flag.to_smolstr(),
        Value::Integer(number) => number.to_smolstr(),
        Value::Float(number) => float_text(*number).into(),
        Value::Text(text) => text.clone(),
        _ => return None,
    })
}

impl<'a> Machine<'a> {
    /// Converts a value to text as yaql's `str` does.
    pub(super) fn text(&mut self, value: &Value<'a>) -> YaqlResult<SmolStr> {
        scalar_text(value).map_or_else(|| self.python_text(value), Ok)
    }

    /// Converts a value to text as Python's `str` does.
    pub(super) fn python_text(&mut self, value: &Value<'a>) -> YaqlResult<SmolStr> {
        self.printer(value)?.text(value)
    }

    /// Converts a value to text as Python's `repr` does.
    pub(super) fn representation(&mut self, value: &Value<'a>) -> YaqlResult<SmolStr> {
        self.printer(value)?.representation(value)
    }

    fn printer(&mut self, value: &Value<'a>) -> YaqlResult<Printer> {
        self.spend(value.extent().bytes.saturating_mul(BYTES_FOR_PRINTING))?;
        Ok(Printer::new(true))
    }
}

struct Printer {
    out: String,
    /// Whether lists are in round brackets, since yaql holds them as tuples.
    has_tuples: bool,
}

impl Printer {
    fn new(has_tuples: bool) -> Self {
        let out = String::new();
        Self { out, has_tuples }
    }

    fn text(self, value: &Value<'_>) -> YaqlResult<SmolStr> {
        match value {
            Value::Text(text) => Ok(text.clone()),
            _ => self.representation(value),
        }
    }

    fn representation(mut self, value: &Value<'_>) -> YaqlResult<SmolStr> {
        self.print(value).map(|()| self.out.into())
    }

    fn print(&mut self, value: &Value<'_>) -> YaqlResult<()> {
        match value {
            Value::Null => self.out.push_str("None"),
            Value::Bool(flag) => self.out.push_str(if *flag { "True" } else { "False" }),
            Value::Text(text) => self.quote(text),
            Value::List(list) => self.list(list)?,
            Value::Dict(dict) => {
                self.out.push('{');
                for (index, (key, value)) in dict.iter().enumerate() {
                    self.out.push_str(if index > 0 { ", " } else { "" });
                    self.print(&key)?;
                    self.out.push_str(": ");
                    self.print(&value)?;
                }
                self.out.push('}');
            }
            other => match scalar_text(other) {
                Some(number) => self.out.push_str(&number),
                None => {
                    return fail(
                        "a lazy collection, a regular expression or a context has no text",
                    );
                }
            },
        }
        Ok(())
    }

    fn list(&mut self, list: &List<'_>) -> YaqlResult<()> {
        let (opening, closing) = match (list.shape(), list.len()) {
            (Shape::Set, 0) => ("frozenset(", ")"),
            (Shape::Set, _) => ("frozenset({", "})"),
            _ if !self.has_tuples => ("[", "]"),
            (_, 1) => ("(", ",)"),
            _ => ("(", ")"),
        };
        self.out.push_str(opening);
        for (index, item) in list.iter().enumerate() {
            self.out.push_str(if index > 0 { ", " } else { "" });
            self.print(&item)?;
        }
        self.out.push_str(closing);
        Ok(())
    }

    fn quote(&mut self, text: &str) {
        let is_double = text.contains('\'') && !text.contains('"');
        let (quote, out) = (if is_double { '"' } else { '\'' }, &mut self.out);
        out.push(quote);
        for character in text.chars() {
            let is_hidden =
                character.is_control() || (character.is_whitespace() && character != ' ');
            match (character, u32::from(character)) {
                ('\\' | '\n' | '\r' | '\t', _) => out.extend(character.escape_default()),
                _ if character == quote => out.extend(['\\', quote]),
                (_, code @ ..=0xff) if is_hidden => _ = write!(out, "\\x{code:02x}"),
                (_, code) if is_hidden => _ = write!(out, "\\u{code:04x}"),
                _ => out.push(character),
            }
        }
        out.push(quote);
    }
}
