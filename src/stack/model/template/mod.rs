//! A stack's templates as rows.

pub(crate) mod items;
pub(crate) mod member;
pub(crate) mod slots;
