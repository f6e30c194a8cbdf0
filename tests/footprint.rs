//! Templates and attributes take no more memory than their limits say, as an allocator counts it.

#[path = "support/runaways.rs"]
mod runaways;

use std::sync::{Mutex, PoisonError};

use orchstate::{Error, Expr, Outcome, ResourceSpec, StackLimits, StackSpec, State, Template};
use peak_alloc::PeakAlloc;

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

/// The most that `work` has allocated at once, while no other test runs.
fn peak<T>(work: impl FnOnce() -> T) -> (T, usize) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let before = HEAP.current_usage();
    HEAP.reset_peak_usage();
    (work(), HEAP.peak_usage().saturating_sub(before))
}

fn journaled(limits: StackLimits) -> State {
    let builder = State::builder().stack_limits(limits);
    builder.journal(|_| Ok::<(), String>(())).build().unwrap()
}

/// Reads a template and creates its stack, as far as the claim of every first action.
fn create(text: &str, limits: StackLimits) -> Result<(), String> {
    let template = Template::from_yaml_within(text, limits).map_err(|e| e.to_string())?;
    let state = journaled(limits);
    let created = state.transact(|tx| tx.create_stack("s", StackSpec::new(template)));
    let claimed = created.and_then(|_| state.transact(|tx| tx.claim_actions(usize::MAX)));
    claimed.map(drop).map_err(|error: Error| error.to_string())
}

/// A small file in which each of `copies` resources has `part`, by an alias.
fn repeating(part: &str, copies: usize) -> String {
    let copies = (0..copies).map(|n| format!("  r{n}: *r\n"));
    let head = "heat_template_version: 2021-04-16\nresources:\n  a: {type: T}\n";
    format!(
        "{head}  r: &r {{type: T, {part}}}\n{}",
        String::from_iter(copies)
    )
}

/// Values that differ in what they cost, as parts of a resource.
fn parts() -> Vec<String> {
    let list =
        |item: &str, count| format!("properties: {{p: [{}]}}", format!("{item},").repeat(count));
    let keys = String::from_iter((0..40).map(|n| format!("k{n}: 1,")));
    vec![
        list("1", 40),
        list("{k: 1}", 20),
        list("[]", 40),
        list(&"x".repeat(400), 1),
        list("{get_resource: a}", 40),
        list("{get_attr: [a, b, c]}", 20),
        format!("properties: {{{keys}}}"),
        format!("description: {}", "x".repeat(4000)),
        format!("depends_on: [{}]", "a,".repeat(40)),
    ]
}

#[test]
fn whatever_passes_the_limit_on_memory_stays_near_it_through_to_the_journal() {
    const LIMIT: usize = 8 << 20;
    let limits = StackLimits::new().template_bytes(LIMIT);
    for part in parts() {
        let (mut copies, mut is_refused) = (50, false);
        while !is_refused {
            let text = repeating(&part, copies);
            let (created, bytes) = peak(|| create(&text, limits));
            // What a resource costs with nothing in it is bounded by the limit on their number.
            assert!(
                bytes < LIMIT + copies * 4096,
                "{bytes} bytes for {copies} of {part}"
            );
            is_refused = created
                .inspect_err(|e| assert!(e.contains("of memory"), "{e}"))
                .is_err();
            copies = copies * 3 / 2;
        }
    }
}

#[test]
#[ignore = "heavy"]
fn a_small_file_of_aliases_is_refused_under_the_default_limit() {
    let small = format!("properties: {{p: [{}]}}", "{k: 1},".repeat(10_000));
    let large = format!("properties: {{p: {}}}", "x".repeat(100_000));
    for part in [small, large] {
        let text = repeating(&part, 5000);
        let (created, bytes) = peak(|| create(&text, StackLimits::new()));
        assert!(created.unwrap_err().contains("of memory"));
        assert!(bytes < 1 << 30, "{bytes} bytes");
    }
}

#[test]
fn one_report_that_thousands_of_resources_read_is_not_copied_for_each() {
    let (state, action) = peak(|| {
        let reader = ResourceSpec::new("T").property("p", Expr::attribute("a", "large"));
        let add = |template: Template, n| template.resource(format!("r{n}"), reader.clone());
        let template = (0..2000).fold(Template::new().resource("a", ResourceSpec::new("T")), add);
        let state = journaled(StackLimits::new());
        state
            .transact(|tx| tx.create_stack("s", StackSpec::new(template)))
            .unwrap();
        let action = state.transact(|tx| tx.claim_actions(1)).unwrap().remove(0);
        (state, action)
    })
    .0;
    let outcome = Outcome::created("a").attribute("large", "x".repeat(200_000));
    let (claimed, bytes) = peak(|| {
        state
            .transact(|tx| tx.report(action.id(), outcome))
            .unwrap();
        state
            .transact(|tx| tx.claim_actions(usize::MAX))
            .unwrap()
            .len()
    });
    assert_eq!(claimed, 2000);
    assert!(bytes < 20 << 20, "{bytes} bytes");
    peak(|| drop(state));
}

/// Each is small, and would take gigabytes or hours. With the words that its refusal must have.
fn explosions() -> Vec<(StackSpec, &'static str)> {
    let hot = |text: &str| format!("heat_template_version: wallaby\n{text}");
    let spec = |text: &str| StackSpec::new(Template::from_yaml(&hot(text)).unwrap());
    let with = |value: &str| {
        spec(&format!(
            "resources: {{r: {{type: T, properties: {{p: {value}}}}}}}"
        ))
    };
    let group = |count: u64, member: &str| {
        format!(
            "{{type: OS::Heat::ResourceGroup, properties: {{count: {count}, resource_def: {member}}}}}"
        )
    };
    let tenfold = |inner: String, _| {
        format!("{{str_replace: {{template: xxxxxxxxxx, params: {{x: {inner}}}}}}}")
    };
    let ranges = String::from_iter((0..12).map(|n| format!("v{n}: [a, b, c, d, e, f, g, h], ")));
    let twice = "resources: {a: {type: again.yaml}, b: {type: again.yaml}}";
    let pattern = format!(
        "parameters: {{p: {{type: string, default: {}, constraints: [{{allowed_pattern: '((?=a)a+)+b'}}]}}}}",
        "a".repeat(64)
    );
    vec![
        (
            with(&(0..12).fold("x".into(), tenfold)),
            r#"resource "r": `str_replace` goes past"#,
        ),
        (
            with(&format!(
                "{{repeat: {{for_each: {{{ranges}}}, template: v0}}}}"
            )),
            r#"resource "r": `repeat` goes past"#,
        ),
        (
            spec(&format!(
                "resources: {{g: {}}}",
                group(1_000_000_000, "{type: T}")
            )),
            r#"resource "g": it has 1000000000 resources"#,
        ),
        (
            spec(&format!(
                "resources: {{g: {}}}",
                group(50_000, &group(50_000, "{type: T}"))
            )),
            "resources, and the limit is 100000",
        ),
        (
            spec(twice).file("again.yaml", hot(twice)),
            "nested more than 16 deep",
        ),
        (
            spec(&pattern),
            r#"parameter "p": its `allowed_pattern` takes too much work"#,
        ),
        (
            spec("resources: {c: {type: c.yaml}}").file("c.yaml", "[".repeat(200_000)),
            r#"in "c.yaml""#,
        ),
    ]
}

#[test]
#[ignore = "heavy"]
fn a_template_that_explodes_is_refused_by_name() {
    for (spec, words) in explosions() {
        let state = journaled(StackLimits::new());
        let (created, bytes) = peak(|| state.transact(|tx| tx.create_stack("s", spec)));
        let refusal = created.unwrap_err().to_string();
        assert!(refusal.contains(words), "{refusal}");
        assert!(bytes < 1 << 30, "{bytes} bytes for {refusal}");
    }
}

#[test]
#[ignore = "heavy"]
fn a_query_that_runs_away_is_refused_by_name() {
    for expression in runaways::runaways() {
        let web = ResourceSpec::new("T").property("p", Expr::yaql(&*expression, 0));
        let (spec, state) = (
            StackSpec::new(Template::new().resource("web", web)),
            State::new(),
        );
        let (created, bytes) = peak(|| state.transact(|tx| tx.create_stack("s", spec)));
        let refusal = created.unwrap_err().to_string();
        assert!(refusal.contains(r#"resource "web": `yaql`"#), "{refusal}");
        assert!(bytes < 1 << 30, "{bytes} bytes for {expression}");
    }
}
