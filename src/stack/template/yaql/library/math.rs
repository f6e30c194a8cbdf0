//! Arithmetic, as Python does it on integers of up to 128 bits and on finite floats.

use super::count;
use crate::stack::template::yaql::arguments::Number;
use crate::stack::template::yaql::fault::{YaqlResult, fail, mismatch};
use crate::stack::template::yaql::machine::Machine;
use crate::stack::template::yaql::value::Value;

overloads! { machine;
    Function "+" (op: Number) => unary(op, Some, |a| a)?;
    Function "-" (op: Number) => unary(op, i128::checked_neg, |a| -a)?;
    Function "-" (left, right) => arithmetic(left, right, i128::checked_sub, |a, b| a - b)?;
    Function "*" (left, right) => arithmetic(left, right, i128::checked_mul, |a, b| a * b)?;
    Function "/" (left, right) => arithmetic(left, divisor(right)?, quotient, |a, b| a / b)?;
    Function "mod" (left, right) => arithmetic(left, divisor(right)?, remainder, float_remainder)?;
    Function "abs" (op) => unary(op, i128::checked_abs, f64::abs)?;
    Function "sign" (num: Number) => i128::from(num.to_float() > 0.0) - i128::from(num.to_float() < 0.0);
    Function "pow" (a, b, c) => power(a, b, c, machine)?;
    Function "round" (number, ndigits: Option<i128>) => round(number, ndigits.unwrap_or(0), machine)?;
    Function "int" (value) => integer(value, machine)?;
    Function "float" (value) => float(value, machine)?;
    Function "hex" (num: i128) => format!("{}{:#x}", if num < 0 { "-" } else { "" }, num.unsigned_abs());
    Function "bitwiseAnd" (left: i128, right: i128) => left & right;
    Function "bitwiseOr" (left: i128, right: i128) => left | right;
    Function "bitwiseXor" (left: i128, right: i128) => left ^ right;
    Function "bitwiseNot" (arg: i128) => !arg;
    Function "shiftBitsRight" (value: i128, bits_number) => value >> count(bits_number)?.min(127);
    Function "shiftBitsLeft" (value, bits_number) => shift_left(value, count(bits_number)?)?;
}

/// Two integers give an integer. Any other two numbers give a float.
pub(super) fn arithmetic<'a>(
    left: Number,
    right: Number,
    on_integers: fn(i128, i128) -> Option<i128>,
    on_floats: fn(f64, f64) -> f64,
) -> YaqlResult<Value<'a>> {
    match (left, right) {
        (Number::Integer(left), Number::Integer(right)) => checked(on_integers(left, right)),
        _ => Value::float(on_floats(left.to_float(), right.to_float())),
    }
}

fn unary<'a>(
    operand: Number,
    on_integer: fn(i128) -> Option<i128>,
    on_float: fn(f64) -> f64,
) -> YaqlResult<Value<'a>> {
    match operand {
        Number::Integer(number) => checked(on_integer(number)),
        Number::Float(number) => Value::float(on_float(number)),
    }
}

pub(super) fn checked<'a>(number: Option<i128>) -> YaqlResult<Value<'a>> {
    number.map_or(fail("an integer needs more than 128 bits"), |number| {
        Ok(number.into())
    })
}

fn divisor(number: Number) -> YaqlResult<Number> {
    match number.to_float() == 0.0 {
        true => fail("it divides by zero"),
        false => Ok(number),
    }
}

/// Divides, rounding down as Python does and not towards zero.
fn quotient(left: i128, right: i128) -> Option<i128> {
    let is_inexact = left.checked_rem(right)? != 0;
    Some(left.checked_div(right)? - i128::from(is_inexact && (left < 0) != (right < 0)))
}

/// The remainder, which has the sign of the divisor as in Python.
fn remainder(left: i128, right: i128) -> Option<i128> {
    let rest = left.checked_rem(right)?;
    Some(if rest != 0 && (rest < 0) != (right < 0) {
        rest + right
    } else {
        rest
    })
}

fn float_remainder(left: f64, right: f64) -> f64 {
    match left % right {
        0.0 => 0.0_f64.copysign(right),
        rest if (rest < 0.0) != (right < 0.0) => rest + right,
        rest => rest,
    }
}

fn power<'a>(
    base: Number,
    exponent: Number,
    modulus: Option<i128>,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    match (base, exponent, modulus) {
        (Number::Integer(base), Number::Integer(exponent @ 0..), _) => {
            if let Some(modulus) = modulus {
                divisor(Number::Integer(modulus))?;
            }
            let bits = i128::BITS - exponent.leading_zeros();
            machine.spend(bits as usize * 32)?;
            let times = |a: i128, b| {
                let product = a.checked_mul(b)?;
                modulus.map_or(Some(product), |modulus| remainder(product, modulus))
            };
            let base = times(base, 1);
            checked((0..bits).rev().fold(times(1, 1), |result, bit| {
                let square = times(result?, result?)?;
                times(square, if exponent >> bit & 1 == 1 { base? } else { 1 })
            }))
        }
        (_, _, None) => Value::float(base.to_float().powf(exponent.to_float())),
        _ => mismatch(),
    }
}

/// Rounds to `digits` decimal places, with ties going to the even digit.
fn round<'a>(number: Number, digits: i128, machine: &mut Machine<'a>) -> YaqlResult<Value<'a>> {
    // No float has a digit further than this from its point.
    let places = digits.unsigned_abs().min(400) as u16;
    match (number, digits) {
        (Number::Integer(number), 0..) => Ok(number.into()),
        (Number::Integer(number), _) => {
            let Some(unit) = 10_i128.checked_pow(places.into()) else {
                return Ok(Value::Integer(0));
            };
            let (below, rest) = (number.div_euclid(unit), number.rem_euclid(unit));
            let goes_up = rest > unit / 2 || (rest == unit / 2 && below % 2 != 0);
            checked((below + i128::from(goes_up)).checked_mul(unit))
        }
        (Number::Float(number), 0..) => {
            machine.spend(256 + usize::from(places) * 32)?;
            let text = format!("{number:.*}", usize::from(places));
            Value::float(text.parse().unwrap_or(number))
        }
        (Number::Float(number), _) => {
            let unit = 10_f64.powi(places.min(308).into());
            Value::float((number / unit).round_ties_even() * unit)
        }
    }
}

fn shift_left<'a>(number: i128, bits: usize) -> YaqlResult<Value<'a>> {
    let factor = 2_i128.checked_pow(bits.min(128) as u32);
    checked(
        factor
            .or((number == 0).then_some(0))
            .and_then(|factor| number.checked_mul(factor)),
    )
}

fn integer<'a>(value: Value<'a>, machine: &mut Machine<'a>) -> YaqlResult<Value<'a>> {
    match value {
        Value::Null => Ok(Value::Integer(0)),
        Value::Bool(flag) => Ok(Value::Integer(flag.into())),
        Value::Integer(_) => Ok(value),
        Value::Float(number) => {
            checked((number.abs() < i128::MAX as f64).then_some(number as i128))
        }
        Value::Text(text) => parse(&text, machine).map(Value::Integer),
        _ => mismatch(),
    }
}

fn float<'a>(value: Value<'a>, machine: &mut Machine<'a>) -> YaqlResult<Value<'a>> {
    Value::float(match value {
        Value::Null => 0.0,
        Value::Bool(flag) => u8::from(flag).into(),
        Value::Text(text) => parse(&text, machine)?,
        other => Number::of_value(&other).map_or(mismatch(), Ok)?.to_float(),
    })
}

/// Parses a number. As in Python, an underscore may stand between two digits.
fn parse<T: std::str::FromStr>(text: &str, machine: &mut Machine<'_>) -> YaqlResult<T> {
    machine.spend(4 * text.len())?;
    let digits = crate::stack::template::digits::without_underscores(text.trim());
    (digits.and_then(|digits| digits.parse().ok()))
        .map_or(fail("the text is not such a number"), Ok)
}
