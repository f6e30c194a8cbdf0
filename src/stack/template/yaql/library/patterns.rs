//! Regular expressions.

use std::ops::Range;
use std::rc::Rc;

use smol_str::SmolStr;

use super::clamped;
use crate::stack::template::regex::{Flags, Groups, Regex};
use crate::stack::template::yaql::arguments::Lambda;
use crate::stack::template::yaql::cost;
use crate::stack::template::yaql::fault::{YaqlResult, fail};
use crate::stack::template::yaql::machine::Machine;
use crate::stack::template::yaql::syntax::unescape;
use crate::stack::template::yaql::value::{Bindings, Entries, Value};

overloads! { machine;
    Function "regex" (pattern, ignore_case, multi_line, dot_all) =>
        Value::Regex(machine.regex(pattern, flags([ignore_case, multi_line, dot_all]))?);
    Function "escapeRegex" (string: SmolStr) => escape(&string);
    Function "=~" (string, regexp) => Matches::of_pattern(regexp, string, machine)?.advance(machine)?;
    Function "!~" (string, regexp) => !Matches::of_pattern(regexp, string, machine)?.advance(machine)?;
    Method "matches" (regexp, string) => Matches::new(regexp, string, None).advance(machine)?;
    Method "matches" (string, regexp: SmolStr) => Matches::of_pattern(regexp.into(), string, machine)?.advance(machine)?;
    Method "search" (regexp, string, selector) => Matches::new(regexp, string, None).select(&selector, machine)?.unwrap_or_default();
    Method "searchAll" (regexp, string, selector) => search_all(Matches::new(regexp, string, None), selector, machine)?;
    Method "split" (regexp, string, max_split) => split(Matches::new(regexp, string, max_split), machine)?;
    Method "split" (string, regexp, max_split) => split(Matches::new(regexp, string, max_split), machine)?;
    Method "replace" (regexp, string, repl, count) => replace(Matches::new(regexp, string, count), repl, machine)?;
    Method "replace" (string, regexp, repl, count) => replace(Matches::new(regexp, string, count), repl, machine)?;
    Method "replaceBy" (regexp, string, repl, count) => replace_by(Matches::new(regexp, string, count), repl, machine)?;
    Method "replaceBy" (string, regexp, repl, count) => replace_by(Matches::new(regexp, string, count), repl, machine)?;
}

fn flags(switches: [Option<Value<'_>>; 3]) -> Flags {
    let [ignores_case, is_multi_line, dot_matches_all] =
        switches.map(|switch| switch.is_some_and(|switch| switch.is_true()));
    Flags {
        ignores_case,
        is_multi_line,
        dot_matches_all,
    }
}

fn escape(text: &str) -> String {
    let is_special = |character| "()[]{}?*+-|^$\\.&~# \t\n\r\x0b\x0c".contains(character);
    let escaped = |character| {
        is_special(character)
            .then_some('\\')
            .into_iter()
            .chain([character])
    };
    text.chars().flat_map(escaped).collect()
}

/// The matches in one text, from the left.
struct Matches {
    regex: Rc<Regex>,
    text: SmolStr,
    /// The groups of the latest match.
    groups: Groups,
    left: Range<usize>,
}

impl Matches {
    /// A count of 0 has no limit, and a negative one allows no match.
    fn new(regex: Rc<Regex>, text: SmolStr, most: Option<i128>) -> Self {
        Self {
            regex,
            text,
            groups: Groups::new(),
            left: 0..most.filter(|most| *most != 0).map_or(usize::MAX, clamped),
        }
    }

    fn of_pattern<'a>(
        pattern: Value<'a>,
        text: SmolStr,
        machine: &mut Machine<'a>,
    ) -> YaqlResult<Self> {
        let regex = match machine.scanned(pattern)? {
            Value::Regex(regex) => regex,
            Value::Text(pattern) => machine.regex(pattern, Flags::default())?,
            _ => return fail("the pattern must be text or a regular expression"),
        };
        Ok(Self::new(regex, text, None))
    }

    /// Moves to the next match, and tells whether there is one.
    fn advance(&mut self, machine: &mut Machine<'_>) -> YaqlResult<bool> {
        if self.left.next().is_none() {
            return Ok(false);
        }
        let found = (self.regex).next_match(&self.text, self.range(0), &mut machine.budget)?;
        Ok(found.map(|groups| self.groups = groups).is_some())
    }

    fn range(&self, group: usize) -> Option<&Range<usize>> {
        self.groups.get(group)?.as_ref()
    }

    /// Returns the text of a group, and charges for it.
    fn group(&self, group: usize, machine: &mut Machine<'_>) -> YaqlResult<Option<&str>> {
        let text = self
            .range(group)
            .and_then(|range| self.text.get(range.clone()));
        machine.spend(cost::ITEM + 2 * text.map_or(0, str::len))?;
        Ok(text)
    }

    /// Advances to the next match, and returns the text before it with `true`. If no match is left,
    /// returns the rest of the text with `false`.
    fn next_gap(&mut self, machine: &mut Machine<'_>) -> YaqlResult<(&str, bool)> {
        let start = self.range(0).map_or(0, |last| last.end);
        let has_match = self.advance(machine)?;
        let next = self.range(0).filter(|_| has_match);
        let end = next.map_or(self.text.len(), |next| next.start);
        Ok((self.text.get(start..end).unwrap_or_default(), has_match))
    }

    /// Advances to the next match, and returns its text or the selector's result for it.
    fn select<'a>(
        &mut self,
        selector: &Option<Lambda<'a>>,
        machine: &mut Machine<'a>,
    ) -> YaqlResult<Option<Value<'a>>> {
        match (self.advance(machine)?, selector) {
            (false, _) => Ok(None),
            (true, None) => Ok(self.group(0, machine)?.map(Value::from)),
            (true, Some(selector)) => self.evaluate(selector, machine).map(Some),
        }
    }

    /// Evaluates a lambda with `$1` for the whole match, `$2` for its first group, and so on.
    fn evaluate<'a>(
        &self,
        lambda: &Lambda<'a>,
        machine: &mut Machine<'a>,
    ) -> YaqlResult<Value<'a>> {
        let mut bindings = Bindings::default();
        for group in 0..self.groups.len() {
            bindings.positional.push(self.describe(group, machine)?);
        }
        for (name, group) in self.regex.group_names() {
            (bindings.named).extend(
                (bindings.positional.get(*group)).map(|group| (name.clone(), group.clone())),
            );
        }
        let scope = lambda.scope.with(bindings, machine)?;
        lambda.evaluate_in(&scope, machine)
    }

    /// Describes a group as a dictionary of `value`, `start` and `end`. An unmatched group has a
    /// null value and bounds of -1.
    fn describe<'a>(&self, group: usize, machine: &mut Machine<'a>) -> YaqlResult<Value<'a>> {
        let range = self.range(group);
        machine.spend(range.map_or(0, |range| range.end / 16))?;
        let position = |offset: Option<usize>| {
            let before = offset.and_then(|offset| self.text.get(..offset));
            before.map_or(Value::Integer(-1), |before| before.chars().count().into())
        };
        let fields = [
            (
                "value",
                self.group(group, machine)?.map_or(Value::Null, Value::from),
            ),
            ("start", position(range.map(|range| range.start))),
            ("end", position(range.map(|range| range.end))),
        ];
        Value::dict(
            Entries::from(fields.map(|(key, value)| (key.into(), value))),
            machine,
        )
    }

    /// The text with each match replaced by what `add` appends.
    fn substitute<'a>(
        mut self,
        machine: &mut Machine<'a>,
        mut add: impl FnMut(&Self, &mut String, &mut Machine<'a>) -> YaqlResult<()>,
    ) -> YaqlResult<String> {
        let mut out = String::new();
        loop {
            let (gap, has_match) = self.next_gap(machine)?;
            out.push_str(gap);
            if !has_match {
                return Ok(out);
            }
            add(&self, &mut out, machine)?;
        }
    }
}

fn search_all<'a>(
    mut matches: Matches,
    selector: Option<Lambda<'a>>,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    machine.stream(move |machine| matches.select(&selector, machine))
}

/// Splits the text at each match. As in Python, the captured groups are inserted between the
/// pieces.
fn split<'a>(mut matches: Matches, machine: &mut Machine<'a>) -> YaqlResult<Value<'a>> {
    let mut pieces = Vec::new();
    loop {
        machine.spend(2 * cost::ITEM)?;
        let (gap, has_match) = matches.next_gap(machine)?;
        pieces.push(gap.into());
        if !has_match {
            return Value::list(pieces, machine);
        }
        for group in 1..matches.groups.len() {
            pieces.push(
                matches
                    .group(group, machine)?
                    .map_or(Value::Null, Value::from),
            );
        }
    }
}

fn replace_by<'a>(
    matches: Matches,
    replacement: Lambda<'a>,
    machine: &mut Machine<'a>,
) -> YaqlResult<String> {
    matches.substitute(machine, |matches, out, machine| {
        match matches.evaluate(&replacement, machine)? {
            Value::Text(text) => machine.spend(2 * text.len()).map(|()| out.push_str(&text)),
            Value::Null => Ok(()),
            _ => fail("a replacement must be text"),
        }
    })
}

fn replace(
    matches: Matches,
    replacement: SmolStr,
    machine: &mut Machine<'_>,
) -> YaqlResult<String> {
    machine.spend(replacement.len() * cost::PULL)?;
    let parts = replacement_parts(&replacement, &matches.regex)?;
    matches.substitute(machine, |matches, out, machine| {
        machine.spend(2 * replacement.len())?;
        for part in &parts {
            match *part {
                Part::Character(character) => out.push(character),
                Part::Group(group) => out.extend(matches.group(group, machine)?),
            }
        }
        Ok(())
    })
}

enum Part {
    Character(char),
    Group(usize),
}

/// Reads a replacement as Python's `re.sub` does: `\1` and `\g<name>` stand for groups.
fn replacement_parts(mut rest: &str, regex: &Regex) -> YaqlResult<Vec<Part>> {
    let mut parts = Vec::new();
    while let Some((before, escape)) = rest.split_once('\\') {
        parts.extend(before.chars().map(Part::Character));
        let part;
        (part, rest) = match escape.as_bytes() {
            [b'0', ..]
            | [b'1'..=b'3', b'0'..=b'7', b'0'..=b'7', ..]
            | [b'a' | b'b' | b'f' | b'n' | b'r' | b't' | b'v' | b'\\', ..] => {
                let (character, rest) = unescape(escape).unwrap_or(Ok(('\\', escape)))?;
                (Part::Character(character), rest)
            }
            [b'1'..=b'9', after @ ..] => {
                let length = 1 + usize::from(after.first().is_some_and(u8::is_ascii_digit));
                reference(escape.split_at_checked(length), regex)?
            }
            [b'g', ..] => reference(
                escape
                    .strip_prefix("g<")
                    .and_then(|rest| rest.split_once('>')),
                regex,
            )?,
            [] | [b'a'..=b'z' | b'A'..=b'Z', ..] => {
                return fail("the replacement has an escape that is not valid");
            }
            _ => (Part::Character('\\'), escape),
        };
        parts.push(part);
    }
    parts.extend(rest.chars().map(Part::Character));
    Ok(parts)
}

/// Resolves a group reference. `written` has the group's name or number, and the text after it.
fn reference<'t>(written: Option<(&str, &'t str)>, regex: &Regex) -> YaqlResult<(Part, &'t str)> {
    let found = written.and_then(|(name, rest)| {
        let named = regex.group_names().iter().find(|(own, _)| own == name);
        let group = name.parse().ok().or(named.map(|(_, group)| *group))?;
        (group <= regex.group_count()).then_some((Part::Group(group), rest))
    });
    found.map_or(
        fail("the replacement refers to a group that the pattern lacks"),
        Ok,
    )
}
