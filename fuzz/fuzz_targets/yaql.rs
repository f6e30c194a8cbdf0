//! Any yaql expression is evaluated or refused, and no error quotes its data. Half of the inputs are
//! taken as text, and the others choose among the words of the language.
#![no_main]

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use orchstate::{Expr, OutputSpec, StackLimits, StackSpec, State, Template};
use serde_json::json;

const FUNCTIONS: &str = "let with def call switch coalesce selectCase selectAllCases examine dict list set range sequence \
    generate generateMany regex escapeRegex str int float hex pow round abs max min len concat format characters \
    shiftBitsLeft shiftBitsRight isEmpty f";
const METHODS: &str = "where select selectMany distinct enumerate skip take skipWhile takeWhile append concat zip \
    zipLongest join accumulate aggregate sum max first last single any all indexOf lastIndexOf orderBy thenBy groupBy \
    flatten memorize reverse defaultIfEmpty delete replace replaceMany insert insertMany slice splitAt splitWhere \
    sliceWhere toSet union intersect add toDict get keys values items set deleteAll mergeWith repeat cycle unpack assert \
    split rightSplit substring trim toUpper toCharArray format matches search searchAll replaceBy switchCase len";
const OPERATORS: &str = "+ - * / mod = != < >= in and or -> =~";
const LEAVES: &str = r"$ $2 $a $.data $.data.list $.data.map $.data.text 0 1 2 -1 99 1.5 null true f a é '' ',' \
    170141183460469231731687303715884105727 '(a)|b*' '\\1' '{0:^9,.3f}{a[0]!r}' '{:{}}' [] {}";

fn word<'a>(input: &mut Unstructured<'_>, words: &'a str) -> Result<&'a str> {
    input
        .choose(&Vec::from_iter(words.split_whitespace()))
        .copied()
}

fn arguments(input: &mut Unstructured<'_>, depth: u8) -> Result<String> {
    let mut all = Vec::new();
    for _ in 0..input.int_in_range(0..=3)? {
        all.push(expression(input, depth)?);
    }
    if input.ratio(1, 5)? {
        all.push(format!(
            "{} => {}",
            word(input, LEAVES)?,
            expression(input, depth)?
        ));
    }
    Ok(all.join(", "))
}

fn expression(input: &mut Unstructured<'_>, depth: u8) -> Result<String> {
    let Some(depth) = depth.checked_sub(1) else {
        return Ok(word(input, LEAVES)?.into());
    };
    Ok(match input.int_in_range(0..=7)? {
        0 | 1 => word(input, LEAVES)?.into(),
        2 => format!("{}({})", word(input, FUNCTIONS)?, arguments(input, depth)?),
        3 => format!(
            "({} {} {})",
            expression(input, depth)?,
            word(input, OPERATORS)?,
            expression(input, depth)?
        ),
        4 => format!("[{}]", arguments(input, depth)?),
        5 => format!(
            "{}[{}]",
            expression(input, depth)?,
            arguments(input, depth)?
        ),
        _ => format!(
            "{}.{}({})",
            expression(input, depth)?,
            word(input, METHODS)?,
            arguments(input, depth)?
        ),
    })
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = match bytes.split_first() {
        Some((0..128, rest)) => String::from_utf8_lossy(rest).into_owned(),
        Some((_, rest)) => expression(&mut Unstructured::new(rest), 7).unwrap_or_default(),
        None => return,
    };
    let data =
        json!({"list": [3, "b", [1], null], "map": {"a": {"b": [1.5]}}, "text": "hunter2 é"});
    let template = Template::new().output("out", OutputSpec::new(Expr::yaql(text, data)));
    let limits = StackLimits::new().filled_bytes(1 << 20);
    let state = State::builder().stack_limits(limits).build().unwrap();
    let stack = state.transact(|tx| tx.create_stack("s", StackSpec::new(template)));
    if let Err(error) = stack.and_then(|stack| state.snapshot().output(&stack, "out")) {
        assert!(!error.to_string().contains("hunter"), "{error}");
    }
});
