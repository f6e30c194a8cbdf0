//! The rows that a stack is made of.

pub(crate) mod event;
pub(crate) mod held;
pub(crate) mod member;
pub(crate) mod phase;
pub(crate) mod request;
pub(crate) mod requirements;
pub(crate) mod resource;
pub(crate) mod secrets;
pub(crate) mod slots;
pub(crate) mod stack;
pub(crate) mod template;
pub(crate) mod values;
pub(crate) mod withheld;

use super::data::packing;

pub(super) fn register(schema: &mut impl crate::store::Registry) {
    schema
        .register::<stack::Stack>()
        .register::<event::StackEvent>()
        .register::<request::Request>()
        .register::<resource::Resource>()
        .register::<requirements::Requirements>()
        .register::<held::IdList>()
        .register::<slots::SlotRow>()
        .register::<secrets::Secrets>()
        .register::<withheld::WithheldReason>()
        .register_packed(packing::<values::ResourceValues>())
        .register_packed(packing::<member::Member>())
        .register_packed(packing::<template::Previous<member::Member>>())
        .register_packed(packing::<template::Output>())
        .register_packed(packing::<template::Previous<template::Output>>())
        .register_packed(packing::<template::Submission>());
}
