//! What the engine's own types make of their properties, and what an owner reads of its nested stack.

mod attributes;
mod group;
mod nested;
mod request;
mod value;

pub(crate) use attributes::{Attributes, Contents};
pub(crate) use group::Group;
pub(crate) use request::{File, Files};
pub(crate) use value::value_attributes;
