//! The manual, one topic a page. Every example in it runs as a test.

#[doc = include_str!("../docs/fleet.md")]
pub mod fleet {}

#[doc = include_str!("../docs/watchers.md")]
pub mod watchers {}

#[doc = include_str!("../docs/templates.md")]
pub mod templates {}

#[doc = include_str!("../docs/stacks.md")]
pub mod stacks {}
