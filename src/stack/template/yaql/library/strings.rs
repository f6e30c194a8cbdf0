//! Text. Lengths and positions count characters, as in Python.

use smol_str::SmolStr;

use super::{bound, clamped};
use crate::stack::template::yaql::cost;
use crate::stack::template::yaql::fault::{YaqlResult, fail};
use crate::stack::template::yaql::machine::Machine;
use crate::stack::template::yaql::stream::Cursor;
use crate::stack::template::yaql::value::{Bindings, Dict, Value};

overloads! { machine;
    Function "str" (value: Value) => machine.text(&value)?;
    Either "len" (string: SmolStr) => string.chars().count();
    Function "concat" (strings: Vec<SmolStr>) => strings.concat();
    Method "toUpper" (string: SmolStr) => string.to_uppercase();
    Method "toLower" (string: SmolStr) => string.to_lowercase();
    Method "startsWith" (string: SmolStr, prefixes: Vec<SmolStr>) => prefixes.iter().any(|prefix| string.starts_with(prefix.as_str()));
    Method "endsWith" (string: SmolStr, suffixes: Vec<SmolStr>) => suffixes.iter().any(|suffix| string.ends_with(suffix.as_str()));
    Method "toCharArray" (string: SmolStr) => pieces(string.split_inclusive(|_| true), machine)?;
    Function "characters" (classes) => characters(classes, machine)?;

    Method "trim" (string: SmolStr, chars) => string.trim_matches(one_of(chars));
    Method "trimLeft" (string: SmolStr, chars) => string.trim_start_matches(one_of(chars));
    Method "trimRight" (string: SmolStr, chars) => string.trim_end_matches(one_of(chars));
    Either "norm" (string, chars) => trimmed(string, chars).map_or(Value::Null, Value::Text);
    Either "isEmpty" (string: Option<SmolStr>, trim: Option<bool>, chars: Option<SmolStr>) =>
        trimmed(string, if trim == Some(false) { Some("".into()) } else { chars }).is_none();

    Method "split" (string: SmolStr, separator, max_splits) => split(&string, separator, most(max_splits), machine)?;
    Method "rightSplit" (string: SmolStr, separator, max_splits) => right_split(&string, separator, most(max_splits), machine)?;
    Method "join" (sequence, separator: SmolStr) => join(sequence, &separator, machine)?;
    Method "join" (separator: SmolStr, sequence) => join(sequence, &separator, machine)?;
    Method "replace" (string: SmolStr, old: SmolStr, new: SmolStr, count) => replace(&string, &old, &new, most(count), machine)?;
    Method "replace" (string, replacements, count) => replace_each(string, replacements, most(count), machine)?;

    Method "substring" (string: SmolStr, start, length: Option<i128>) => substring(&string, start, length.unwrap_or(-1));
    Method "indexOf" (string: SmolStr, sub: SmolStr, start, length) => index_of(&string, start, length, |part| part.find(sub.as_str()));
    Method "lastIndexOf" (string: SmolStr, sub: SmolStr, start, length) => index_of(&string, start, length, |part| part.rfind(sub.as_str()));
}

/// Converts an optional limit. A negative or omitted count means no limit.
fn most(count: Option<i128>) -> usize {
    count
        .filter(|count| *count >= 0)
        .map_or(usize::MAX, clamped)
}

fn is_space(character: char) -> bool {
    character.is_whitespace() || ('\x1c'..='\x1f').contains(&character)
}

/// Tests for one of these characters, or by default for white space.
fn one_of(characters: Option<SmolStr>) -> impl Fn(char) -> bool {
    let set =
        characters.map(|characters| std::collections::BTreeSet::from_iter(characters.chars()));
    move |character| {
        (set.as_ref()).map_or_else(|| is_space(character), |set| set.contains(&character))
    }
}

fn trimmed(text: Option<SmolStr>, characters: Option<SmolStr>) -> Option<SmolStr> {
    let rest = SmolStr::from(text?.trim_matches(one_of(characters)));
    (!rest.is_empty()).then_some(rest)
}

/// Makes a list of strings, and charges for each as it is made.
fn pieces<'a, 't>(
    pieces: impl IntoIterator<Item = &'t str>,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    let texts = (pieces.into_iter()).map(|piece| machine.spend(cost::ITEM).map(|()| piece.into()));
    Value::list(texts.collect::<YaqlResult<Vec<_>>>()?, machine)
}

fn split<'a>(
    text: &str,
    separator: Option<SmolStr>,
    splits: usize,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    match separator.as_deref() {
        Some("") => fail("the separator must not be empty"),
        Some(separator) => pieces(text.splitn(splits.saturating_add(1), separator), machine),
        None => {
            let (mut rest, mut left) = (text, 0..splits);
            let words = std::iter::from_fn(|| {
                rest = rest.trim_start_matches(is_space);
                let word;
                (word, rest) = left
                    .next()
                    .and_then(|_| rest.split_once(is_space))
                    .unwrap_or((rest, ""));
                (!word.is_empty()).then_some(word)
            });
            pieces(words, machine)
        }
    }
}

/// Splits from the right, by splitting the reversed text from the left.
fn right_split<'a>(
    text: &str,
    separator: Option<SmolStr>,
    splits: usize,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    let reversed = |text: &str| SmolStr::from_iter(text.chars().rev());
    machine.spend(4 * text.len())?;
    let backwards = split(
        &reversed(text),
        separator.as_deref().map(reversed),
        splits,
        machine,
    )?;
    let backwards = backwards
        .as_sequence()
        .into_iter()
        .flat_map(|pieces| pieces.iter().rev());
    let forwards = backwards.map(|piece| match piece {
        Value::Text(piece) => reversed(&piece).into(),
        other => other,
    });
    Value::list(Vec::from_iter(forwards), machine)
}

fn join<'a>(
    mut items: Cursor<'a>,
    separator: &str,
    machine: &mut Machine<'a>,
) -> YaqlResult<String> {
    let (mut joined, mut before) = (String::new(), "");
    while let Some(item) = items.next(machine)? {
        let text = machine.text(&item)?;
        machine.spend(cost::ITEM + 2 * (before.len() + text.len()))?;
        joined.extend([before, &text]);
        before = separator;
    }
    Ok(joined)
}

fn replace(
    text: &str,
    old: &str,
    new: &str,
    most: usize,
    machine: &mut Machine<'_>,
) -> YaqlResult<String> {
    let count = text.matches(old).take(most).count();
    machine.spend(count.saturating_mul(cost::PULL + 2 * new.len()))?;
    Ok(text.replacen(old, new, most))
}

/// Each replacement works on the result of the one before.
fn replace_each<'a>(
    mut text: SmolStr,
    replacements: Dict<'a>,
    most: usize,
    machine: &mut Machine<'a>,
) -> YaqlResult<SmolStr> {
    for (old, new) in replacements.iter() {
        let (old, new) = (machine.text(&old)?, machine.text(&new)?);
        machine.spend(cost::ENTRY + 2 * (text.len() + old.len()))?;
        text = replace(&text, &old, &new, most, machine)?.into();
    }
    Ok(text)
}

/// Slices by characters as Python does. Returns the index of the first character, and the slice.
fn slice(text: &str, start: i128, end: i128) -> Option<(usize, &str)> {
    let length = text.chars().count();
    let offset = |index| (text.char_indices().nth(index)).map_or(text.len(), |(offset, _)| offset);
    let (first, end) = (bound(start, length), bound(end, length));
    let part = text.get(offset(first)..offset(end));
    part.filter(|_| start <= length as i128)
        .map(|part| (first, part))
}

/// A negative start counts from the end, and a negative length reaches to the end.
fn substring(text: &str, start: i128, length: i128) -> &str {
    let count = text.chars().count() as i128;
    let start = if start < 0 { start + count } else { start };
    let end = start.saturating_add(if length < 0 { count } else { length });
    slice(text, start, end).map_or("", |(_, part)| part)
}

fn index_of(
    text: &str,
    start: Option<i128>,
    length: Option<i128>,
    find: impl Fn(&str) -> Option<usize>,
) -> i128 {
    let (count, start) = (text.chars().count() as i128, start.unwrap_or(0));
    let start = if start < 0 && length.is_some() {
        start + count
    } else {
        start
    };
    let end =
        (length.filter(|length| *length >= 0)).map_or(count, |length| start.saturating_add(length));
    let found = slice(text, start, end)
        .and_then(|(before, part)| Some(before + part.get(..find(part)?)?.chars().count()));
    found.map_or(-1, |index| index as i128)
}

/// The ASCII characters in any of the classes that are switched on.
fn characters<'a>(switches: Bindings<'a>, machine: &mut Machine<'a>) -> YaqlResult<Value<'a>> {
    type Class = fn(&u8) -> bool;
    let is_white: Class = |byte| matches!(byte, b' ' | b'\t'..=b'\r');
    let classes: [(&str, Class); 12] = [
        ("digits", u8::is_ascii_digit),
        ("hexdigits", u8::is_ascii_hexdigit),
        ("asciiLowercase", u8::is_ascii_lowercase),
        ("asciiUppercase", u8::is_ascii_uppercase),
        ("asciiLetters", u8::is_ascii_alphabetic),
        ("letters", u8::is_ascii_alphabetic),
        ("octdigits", |byte| matches!(byte, b'0'..=b'7')),
        ("punctuation", u8::is_ascii_punctuation),
        (
            "printable",
            |byte| matches!(byte, b' '..=b'~' | b'\t'..=b'\r'),
        ),
        ("lowercase", u8::is_ascii_lowercase),
        ("uppercase", u8::is_ascii_uppercase),
        ("whitespace", is_white),
    ];
    let by_name = (switches.named.iter())
        .map(|(name, is_on)| (classes.iter().find(|(own, _)| own == name), is_on));
    let by_place =
        (switches.positional.iter().enumerate()).map(|(place, is_on)| (classes.get(place), is_on));
    let mut chosen = Vec::<&fn(&u8) -> bool>::new();
    for (class, is_on) in by_place.chain(by_name) {
        let Some((_, has)) = class else {
            return fail("there is no such class of characters");
        };
        chosen.extend(is_on.is_true().then_some(has));
    }
    let bytes = (0..128).filter(|byte| chosen.iter().any(|has| has(byte)));
    pieces(
        String::from_iter(bytes.map(char::from)).split_inclusive(|_| true),
        machine,
    )
}
