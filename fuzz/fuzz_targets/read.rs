//! Any text is read or refused, and what is read can be written and read back.
#![no_main]

use orchstate::{Environment, StackLimits, StackSpec, Template};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let limits = StackLimits::new().template_bytes(4 << 20);
    if let Ok(template) = Template::from_yaml_within(text, limits) {
        let graph = |template| StackSpec::new(template).graph_within(limits).ok();
        if let (Ok(written), Some(before)) = (serde_json::to_string(&template), graph(template)) {
            assert_eq!(graph(Template::from_yaml(&written).unwrap()), Some(before));
        }
    }
    _ = Environment::from_yaml(text);
});
