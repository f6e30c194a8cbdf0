//! Any functions, in a root, a group and a nested template, are evaluated or refused. A stack that
//! is accepted comes to an end through two requests and a delete, and every row can be stored.
#![no_main]

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use orchstate::{
    ActionKind, Error, Outcome, Phase, StackId, StackLimits, StackSpec, State, Template,
};

const FUNCTIONS: &str = "str_replace str_replace_strict str_replace_vstrict list_join str_split list_concat \
    list_concat_unique map_merge map_replace filter contains repeat digest make_url get_file resource_facade \
    get_param get_attr get_resource if orchstate::Fn::Select orchstate::Fn::MemberListToMap orchstate::Fn::Replace";
const WORDS: &str = "template params for_each permutations keys values host port query path a p md5 metadata \
    value refs attributes resource.0 resource.a.x out count type resource_list x%index% é '' ',' 0 1 2 -1 1.5 \
    null true false .member.0.a=p {get_param:\tp} {get_attr:\t[a,x]} {get_resource:\ta} [] {}";

fn word<'a>(input: &mut Unstructured<'_>, words: &'a str) -> Result<&'a str> {
    input.choose(&Vec::from_iter(words.split(' '))).copied()
}

fn value(input: &mut Unstructured<'_>, depth: u8) -> Result<String> {
    let kind = if depth == 0 {
        0
    } else {
        input.int_in_range(0..=3)?
    };
    let mut parts = Vec::new();
    for _ in 0..if matches!(kind, 1 | 2) {
        input.int_in_range(1..=3)?
    } else {
        0
    } {
        let key = if kind == 2 {
            format!("{}: ", word(input, WORDS)?)
        } else {
            String::new()
        };
        parts.push(key + &value(input, depth - 1)?);
    }
    Ok(match kind {
        0 => word(input, WORDS)?.into(),
        1 => format!("[{}]", parts.join(", ")),
        2 => format!("{{{}}}", parts.join(", ")),
        _ => format!(
            "{{{}: {}}}",
            word(input, FUNCTIONS)?,
            value(input, depth - 1)?
        ),
    })
}

fn spec(input: &mut Unstructured<'_>) -> Option<StackSpec> {
    let mut template = |rest: &str| {
        let text = format!(
            "heat_template_version: wallaby\nparameters: {{p: {{type: json, default: {{a: [1]}}}}}}\n{rest}"
        );
        text.split('@')
            .map(String::from)
            .reduce(|text, part| text + &value(input, 5).unwrap_or("0".into()) + &part)
    };
    let child =
        template("resources:\n  a: {type: T, properties: {p: @}}\noutputs: {out: {value: @}}")?;
    let root = template(
        "resources:
  a: {type: T}
  value: {type: OS::Heat::Value, properties: {value: @}}
  out: {type: OS::Heat::ResourceGroup, properties: {count: @, resource_def: {type: c.yaml, properties: {p: [@]}}}}
  last: {type: T, properties: {p: @}}",
    )?;
    Some(
        StackSpec::new(Template::from_yaml(&root).ok()?)
            .file("c.yaml", child)
            .file("a", "a,p"),
    )
}

fn finish(state: &State, stack: &StackId) -> Phase {
    while let Some(action) = state.transact(|tx| tx.claim_actions(1)).unwrap().pop() {
        let outcome = match action.kind() {
            ActionKind::Create => Outcome::created(action.path()).attribute("x", vec!["a", "p"]),
            ActionKind::Update => Outcome::needs_replacement(),
            ActionKind::Check => Outcome::checked(),
            ActionKind::Delete => Outcome::deleted(),
        };
        state
            .transact(|tx| tx.report(action.id(), outcome))
            .unwrap();
    }
    state.snapshot().stack(stack).unwrap().state()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut input = Unstructured::new(bytes);
    let limits = StackLimits::new().template_bytes(4 << 20).resources(50);
    let state = State::builder()
        .stack_limits(limits)
        .journal(|_| Ok::<_, String>(()))
        .build()
        .unwrap();
    let stack = state
        .transact(|tx| tx.create_stack("s", StackSpec::new(Template::new())))
        .unwrap();
    for rollback in [false, true] {
        let Some(spec) = spec(&mut input) else {
            continue;
        };
        let preview = state.snapshot().preview_update(&stack, &spec);
        match state.transact(|tx| tx.update_stack(&stack, spec.rollback(rollback))) {
            Ok(()) => assert!(preview.is_ok() && !finish(&state, &stack).is_in_progress()),
            Err(error) => assert!(matches!(error, Error::Template(_)) && preview.is_err()),
        }
    }
    state.transact(|tx| tx.delete_stack(&stack)).unwrap();
    assert_eq!(finish(&state, &stack), Phase::DELETE_COMPLETE);
});
