//! The resources that the engine serves itself.
//!
//! A request's `survey` checks its whole tree. Later an owner's update node `open`s: it has its nested
//! stack's `expansion` stored as members, and lets their nodes run. When those are done it `close`s.

pub(crate) mod attributes;
pub(crate) mod close;
pub(crate) mod expansion;
pub(crate) mod open;
pub(crate) mod record;
pub(crate) mod survey;
