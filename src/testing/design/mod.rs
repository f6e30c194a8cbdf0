//! A tree of templates as plain data. The judge reads this model, and the engine gets the templates
//! that are rendered from it.

mod dice;
mod display;
mod edit;
mod model;
mod random;
mod render;

pub use model::Design;
pub(super) use model::{Chain, Element, Facet, Group, Input, MemberType, Nested, Policy, Removal};
pub(super) use model::{Rolling, Shape, Switch, TemplateModel, Term, Traits, path_in};
pub(super) use render::{ADVICE, CHAIN, FINGERPRINT, GROUP, INPUTS, NONE, VALUE, file_name};
