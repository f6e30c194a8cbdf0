//! The extension types of format 2.

/// A nil inside one or more `Some`s. Its one byte says how many.
pub(super) const NESTED_NIL: u8 = 1;

/// A whole key or record that was serialized as for a human-readable format.
pub(super) const READABLE: u8 = 2;
