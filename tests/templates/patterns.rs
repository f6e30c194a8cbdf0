//! `allowed_pattern` takes what Python's `re` takes.

use orchstate::{
    ParameterConstraint, ParameterSpec, ParameterType, StackSpec, Template, TemplateFault,
};

/// Whether the pattern spans the value, or why that cannot be told.
fn spans(pattern: &str, value: &str) -> Result<bool, TemplateFault> {
    let constraint = ParameterConstraint::AllowedPattern(pattern.into());
    let parameter = ParameterSpec::new(ParameterType::String).constraint(constraint);
    let spec = StackSpec::new(Template::new().parameter("p", parameter)).parameter("p", value);
    match spec.graph().map_err(|error| error.fault().clone()) {
        Ok(_) => Ok(true),
        Err(TemplateFault::ConstraintBroken { .. }) => Ok(false),
        Err(fault) => Err(fault),
    }
}

#[track_caller]
fn assert_tells_apart(cases: &[(&str, &str, &str)]) {
    for (pattern, good, bad) in cases {
        assert_eq!(spans(pattern, good), Ok(true), "{pattern} on {good:?}");
        assert_eq!(spans(pattern, bad), Ok(false), "{pattern} on {bad:?}");
    }
}

#[test]
fn escapes_and_classes_are_pythons() {
    assert_tells_apart(&[
        (r"[\040-\176]+", "a b~", "a\tb"),
        (r"\101\0\x42\u00e9", "A\0Bé", "A0Bé"),
        ("[--/]", ".", ","),
        (r"[\b]", "\x08", "b"),
        (r"[^\ud800-\udfff]", "é", ""),
        (r"\w+", "x²", "e\u{301}"),
        (r"\s", "\x1c", "\x1b"),
    ]);
}

#[test]
fn flags_serve_the_whole_pattern_or_one_group() {
    assert_tells_apart(&[
        ("(?ai)abc", "aBC", "abd"),
        ("(?ai)k", "K", "\u{212a}"),
        ("(?i)ké", "\u{212a}É", "ke"),
        ("(?x) a b # note", "ab", "a b"),
        ("(?x) a [ ] b", "a b", "ab"),
        ("(?i)a(?-i:b)", "Ab", "AB"),
        ("(?s:.).", "\na", "a\n"),
        (r"(?m)a$\n^b", "a\nb", "ab"),
        (r"(?a:\w)\w", "eé", "ée"),
    ]);
}

#[test]
fn a_look_around_may_be_repeated() {
    assert_tells_apart(&[
        (r"[a-z]+(?=[.-][a-z])*\.[a-z]+", "a.b", "a-b"),
        (r"(?=a)+\w", "a", "b"),
    ]);
}

#[test]
fn a_brace_is_a_count_only_where_it_spells_one() {
    assert_tells_apart(&[
        ("a{,2}", "", "aaa"),
        ("a{x}{}", "a{x}{}", "a"),
        ("a{1", "a{1", "a"),
    ]);
}

#[test]
fn a_dollar_matches_before_a_final_newline() {
    assert_tells_apart(&[(r"a$\s*", "a\n", "a\n\n"), (r"a\Z\s*", "a", "a\n")]);
}

#[test]
fn groups_can_be_named_tested_and_atomic() {
    assert_tells_apart(&[
        ("(?P<twin>.)(?#again)(?P=twin)", "aa", "ab"),
        ("(<)?a(?(1)>|!)", "<a>", "<a!"),
        ("(?>a|ab)c", "ac", "abc"),
        ("a*+[ab]", "aab", "aa"),
        (r".\b.", "é ", "éa"),
    ]);
}

#[test]
fn what_python_refuses_is_refused() {
    let deep = "(".repeat(2000) + &")".repeat(2000);
    for pattern in [
        "a)(b", "a**", "^*", "[b-a]", r"\p{L}", r"(a\1)", "(?<=a+)", "a(?i)", "(?<n>a)", r"\400",
        &deep,
    ] {
        let fault = spans(pattern, "a");
        assert!(
            matches!(fault, Err(TemplateFault::Malformed { .. })),
            "{pattern}: {fault:?}"
        );
    }
}

#[test]
fn a_long_value_is_refused_only_if_it_may_take_long_to_match() {
    let long = "a".repeat(50_000);
    for pattern in ["(?=a)a*", "(?=.*a)((?!x).)*", r"(a)\1a*", "(?:a*x|a)*"] {
        assert_eq!(spans(pattern, &long), Ok(true), "{pattern}");
    }
    assert_eq!(
        spans("(?:a*+x|a)*", &long),
        Err(TemplateFault::PatternTooCostly)
    );
}
