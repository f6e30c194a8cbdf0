//! The rows that a stack is made of.

pub(crate) mod event;
pub(crate) mod in_service;
pub(crate) mod nested;
pub(crate) mod node;
pub(crate) mod object;
pub(crate) mod phase;
pub(crate) mod request;
pub(crate) mod resource;
pub(crate) mod rows;
pub(crate) mod secrecy;
pub(crate) mod stack;
pub(crate) mod template;
pub(crate) mod users;
pub(crate) mod uses;

pub(crate) use crate::rows::{erase_all, erase_owned, is_default, owned_by, tables};
pub(crate) use event::StackEvent;
pub(crate) use in_service::InService;
pub(crate) use nested::{MemberIds, NestedStack};
pub(crate) use node::{Batches, NestedProgress, NodeNotes, PAUSE, Pause, UpdateNode};
pub(crate) use object::{LastChange, Object, Policy, Presence};
pub(crate) use phase::{Operation, Phase};
pub(crate) use request::{Census, Creating, Findings, Request, Run, RunStage};
pub(crate) use resource::Resource;
pub(crate) use rows::referred;
pub(crate) use secrecy::secrets::{MASK, Secret, short_name};
pub(crate) use secrecy::withheld::WithheldReason;
pub(crate) use stack::Stack;
pub(crate) use template::items::{Output, Previous, SourcePiece, Submission, TemplateItem};
pub(crate) use template::member::Member;
pub(crate) use template::slots::{MemberSlot, SetKind, SlotSet};
pub(crate) use users::Users;
pub(crate) use uses::{Edges, Link, Subject, UseId, UseNode};

use super::data::packing;

pub(super) fn register(schema: &mut impl crate::store::Registry) {
    schema
        .register::<stack::Stack>()
        .register::<event::StackEvent>()
        .register::<request::Request>()
        .register::<resource::Resource>()
        .register::<uses::UseNode>()
        .register::<nested::MemberIds>()
        .register::<template::slots::SlotRow>()
        .register::<SourcePiece>()
        .register::<Previous<SourcePiece>>()
        .register::<secrecy::secrets::Secret>()
        .register::<secrecy::withheld::WithheldReason>()
        .register_packed(packing::<node::UpdateNode>())
        .register_packed(packing::<nested::NestedStack>())
        .register_packed(packing::<object::Object>())
        .register_packed(packing::<template::member::Member>())
        .register_packed(packing::<template::items::Previous<template::member::Member>>())
        .register_packed(packing::<template::items::Output>())
        .register_packed(packing::<template::items::Previous<template::items::Output>>())
        .register_packed(packing::<template::items::Submission>());
}
