//! `format`, which is Python's `str.format`. yaql 3 dropped it, but TripleO's templates still use
//! it.

use smol_str::SmolStr;

use super::dicts::entry;
use crate::stack::template::yaql::cost;
use crate::stack::template::yaql::fault::{Problem, YaqlResult, fail};
use crate::stack::template::yaql::machine::Machine;
use crate::stack::template::yaql::value::{Bindings, Value};
use crate::yaml::float_text;

overloads! { machine;
    Either "format" (string: SmolStr, values) => Formatter { values, next: 0 }.fill(&string, machine)?;
}

const MALFORMED: &str = "the format is not valid for its value";

struct Formatter<'a> {
    values: Bindings<'a>,
    /// The index of the value that the next `{}` stands for.
    next: usize,
}

impl<'a> Formatter<'a> {
    fn fill(&mut self, mut rest: &str, machine: &mut Machine<'a>) -> YaqlResult<String> {
        let mut out = String::new();
        machine.spend(cost::OBJECT + 4 * rest.len())?;
        while let Some((before, from)) = rest
            .find(['{', '}'])
            .and_then(|at| rest.split_at_checked(at))
        {
            out.push_str(before);
            if let Some((doubled @ ("{{" | "}}"), after)) = from.split_at_checked(2) {
                out.extend(doubled.chars().next());
                rest = after;
                continue;
            }
            let field;
            (field, rest) =
                split_field(from).map_or(fail("the format has a brace without its partner"), Ok)?;
            let text = machine.nested(cost::CALL_DEPTH, |machine| self.field(field, machine))?;
            out.push_str(&text);
        }
        Ok(out + rest)
    }

    /// Formats one field, `name[key]!conversion:specification`, in which every part is optional.
    fn field(&mut self, field: &str, machine: &mut Machine<'a>) -> YaqlResult<String> {
        let (name, mut rest) =
            field.split_at(field.find(['[', '.', '!', ':']).unwrap_or(field.len()));
        machine.spend(cost::OBJECT + self.values.named.len() * (1 + name.len() / 16))?;
        let mut value = self
            .value(name)
            .map_or(fail("the format names a value that is not given"), Ok)?;
        while let Some((key, after)) = rest.strip_prefix('[').and_then(|rest| rest.split_once(']'))
        {
            let key = key.parse().map_or_else(|_| key.into(), Value::Integer);
            value = match (&value, &key) {
                (Value::Dict(dict), _) => entry(dict, &key, None, machine)?,
                (Value::List(list), Value::Integer(index @ 0..)) => list
                    .get(super::clamped(*index))
                    .ok_or(Problem::OutOfRange)?,
                _ => return fail(MALFORMED),
            };
            rest = after;
        }
        let (conversion, specification) = rest.split_once(':').unwrap_or((rest, ""));
        let value = match conversion {
            "" => value,
            "!s" => machine.python_text(&value)?.into(),
            "!r" => machine.representation(&value)?.into(),
            _ => return fail(MALFORMED),
        };
        let specification = self.fill(specification, machine)?;
        let plain = machine.python_text(&value)?;
        if specification.is_empty() {
            return Ok(plain.into());
        }
        let specification = Specification::parse(&specification).map_or(fail(MALFORMED), Ok)?;
        let digits = specification
            .width
            .saturating_add(specification.precision.unwrap_or(0));
        machine.spend(digits.saturating_add(400).saturating_mul(16))?;
        specification.apply(&value).map_or(fail(MALFORMED), Ok)
    }

    fn value(&mut self, name: &str) -> Option<Value<'a>> {
        let index = match name {
            "" => {
                self.next += 1;
                Some(self.next - 1)
            }
            _ => name.parse().ok(),
        };
        let named = || self.values.named.iter().find(|(own, _)| own == name);
        let found = index.map_or_else(
            || named().map(|(_, value)| value),
            |index| self.values.positional.get(index),
        );
        found.cloned()
    }
}

/// Splits a text that starts with `{` into the contents of those braces and the text after them.
fn split_field(text: &str) -> Option<(&str, &str)> {
    let (inside, mut open) = (text.strip_prefix('{')?, 1);
    let end = inside.find(|character| {
        open += i64::from(character == '{') - i64::from(character == '}');
        open == 0
    })?;
    Some((inside.get(..end)?, inside.get(end + 1..)?))
}

/// `[[fill]align][sign][#][0][width][grouping][.precision][type]`
struct Specification {
    fill: Option<char>,
    align: Option<char>,
    sign: Option<char>,
    shows_base: bool,
    pads_with_zeros: bool,
    width: usize,
    grouping: Option<char>,
    precision: Option<usize>,
    kind: Option<char>,
}

impl Specification {
    fn parse(text: &str) -> Option<Self> {
        let has_fill = text
            .chars()
            .nth(1)
            .is_some_and(|second| "<>=^".contains(second));
        let mut rest = text.chars().peekable();
        let fill = rest.next_if(|_| has_fill);
        let mut one_of = |allowed: &str| rest.next_if(|next| allowed.contains(*next));
        let (align, sign) = (one_of("<>=^"), one_of("+- "));
        let (shows_base, pads_with_zeros) = (one_of("#").is_some(), one_of("0").is_some());
        let width = String::from_iter(std::iter::from_fn(|| one_of("0123456789")));
        let grouping = one_of(",_");
        let precision =
            one_of(".").map(|_| String::from_iter(std::iter::from_fn(|| one_of("0123456789"))));
        let specification = Self {
            fill,
            align,
            sign,
            shows_base,
            pads_with_zeros,
            width: if width.is_empty() {
                0
            } else {
                width.parse().ok()?
            },
            grouping,
            // Cap the precision below the limit of Rust's formatter.
            precision: precision
                .map(|digits| digits.parse::<u16>())
                .transpose()
                .ok()?
                .map(|digits| usize::from(digits).min(60_000)),
            kind: rest.next(),
        };
        rest.next().is_none().then_some(specification)
    }

    fn apply(&self, value: &Value<'_>) -> Option<String> {
        match (value, self.kind) {
            (Value::Text(text), None | Some('s'))
                if self.sign.is_none() && self.grouping.is_none() =>
            {
                let shown = text.chars().take(self.precision.unwrap_or(usize::MAX));
                Some(self.pad("", &String::from_iter(shown), '<'))
            }
            (Value::Bool(flag), _) => self.apply(&Value::Integer((*flag).into())),
            (Value::Integer(number), Some('e' | 'E' | 'f' | 'F' | 'g' | 'G' | '%')) => {
                self.float(*number as f64)
            }
            (Value::Integer(number), _) if self.precision.is_none() => self.integer(*number),
            (Value::Float(number), _) => self.float(*number),
            _ => None,
        }
    }

    fn integer(&self, number: i128) -> Option<String> {
        let size = number.unsigned_abs();
        let (base, digits) = match self.kind.unwrap_or('d') {
            'd' | 'n' => ("", size.to_string()),
            'b' => ("0b", format!("{size:b}")),
            'o' => ("0o", format!("{size:o}")),
            'x' => ("0x", format!("{size:x}")),
            'X' => ("0X", format!("{size:X}")),
            'c' => ("", char::from_u32(number.try_into().ok()?)?.into()),
            _ => return None,
        };
        let group = if base.is_empty() { 3 } else { 4 };
        Some(self.number(
            number < 0,
            if self.shows_base { base } else { "" },
            (&digits, ""),
            group,
        ))
    }

    fn float(&self, number: f64) -> Option<String> {
        let (size, precision) = (number.abs(), self.precision.unwrap_or(6));
        let text = match self.kind.map(|kind| kind.to_ascii_lowercase()) {
            None if self.precision.is_none() => float_text(size),
            Some('f') => format!("{size:.precision$}"),
            Some('%') => format!("{:.precision$}%", size * 100.0),
            Some('e') => {
                let (digits, exponent) = scientific(size, precision)?;
                format!("{digits}e{exponent:+03}")
            }
            None | Some('g' | 'n') => general(size, precision.max(1), self.kind.is_none())?,
            _ => return None,
        };
        let is_upper = self.kind.is_some_and(char::is_uppercase);
        let text = if is_upper { text.to_uppercase() } else { text };
        let whole = text.find(|character: char| !character.is_ascii_digit());
        let parts = text.split_at_checked(whole.unwrap_or(text.len()))?;
        Some(self.number(number.is_sign_negative(), "", parts, 3))
    }

    /// Adds the sign, grouping and padding to a number. `whole` has the digits before the point,
    /// and `tail` has the rest.
    fn number(
        &self,
        is_negative: bool,
        base: &str,
        (whole, tail): (&str, &str),
        group: usize,
    ) -> String {
        let sign = if is_negative {
            Some('-')
        } else {
            self.sign.filter(|sign| *sign != '-')
        };
        let mut digits = String::new();
        for (digit, left) in whole.chars().zip((0..whole.chars().count()).rev()) {
            digits.push(digit);
            digits.extend(self.grouping.filter(|_| left > 0 && left % group == 0));
        }
        let align = if self.pads_with_zeros { '=' } else { '>' };
        self.pad(&(String::from_iter(sign) + base), &(digits + tail), align)
    }

    fn pad(&self, prefix: &str, body: &str, usual_align: char) -> String {
        let missing = self
            .width
            .saturating_sub(prefix.len() + body.chars().count());
        let fill = self
            .fill
            .unwrap_or(if self.pads_with_zeros { '0' } else { ' ' });
        let [before, between, after] = match self.align.unwrap_or(usual_align) {
            '<' => [0, 0, missing],
            '^' => [missing / 2, 0, missing - missing / 2],
            '=' => [0, missing, 0],
            _ => [missing, 0, 0],
        }
        .map(|count| fill.to_string().repeat(count));
        [&before, prefix, &between, body, &after].concat()
    }
}

/// Splits a number into the mantissa and the exponent of its scientific notation.
fn scientific(number: f64, precision: usize) -> Option<(String, i64)> {
    let text = format!("{number:.precision$e}");
    let (digits, exponent) = text.split_once('e')?;
    Some((digits.into(), exponent.parse().ok()?))
}

/// Formats a number with `significant` digits and no trailing zeros, as Python's `g` does.
fn general(number: f64, significant: usize, keeps_point: bool) -> Option<String> {
    let trimmed = |digits: String| match digits.contains('.') {
        true => digits.trim_end_matches('0').trim_end_matches('.').into(),
        false => digits,
    };
    let (digits, exponent) = scientific(number, significant - 1)?;
    let decimals = significant as i64 - 1 - exponent;
    if exponent < -4 || decimals < i64::from(keeps_point) {
        return Some(format!("{}e{exponent:+03}", trimmed(digits)));
    }
    let fixed = trimmed(format!("{number:.*}", decimals as usize));
    Some(if keeps_point && !fixed.contains('.') {
        fixed + ".0"
    } else {
        fixed
    })
}
