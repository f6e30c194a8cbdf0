//! Templates and attributes take no more memory than their limits say, as an allocator counts it.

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
    let reader = serde_yaml_ng::Deserializer::from_str(text);
    let template = Template::deserialize_within(reader, limits).map_err(|e| e.to_string())?;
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
