//! The rows that a stack is made of.

mod chain;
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
pub(crate) use template::slots::{MemberSlot, SetKind, SlotRow, SlotSet};
pub(crate) use uses::graph::{Edges, Link, Subject, UseId, UseNode};
pub(crate) use uses::users::Users;

use super::data::packing;

pub(super) fn register(schema: &mut impl crate::store::Registry) {
    schema
        .register::<Stack>()
        .register::<StackEvent>()
        .register::<Request>()
        .register::<Resource>()
        .register::<UseNode>()
        .register::<MemberIds>()
        .register::<SlotRow>()
        .register::<SourcePiece>()
        .register::<Previous<SourcePiece>>()
        .register::<Secret>()
        .register::<WithheldReason>()
        .register_packed(packing::<UpdateNode>())
        .register_packed(packing::<NestedStack>())
        .register_packed(packing::<Object>())
        .register_packed(packing::<Member>())
        .register_packed(packing::<Previous<Member>>())
        .register_packed(packing::<Output>())
        .register_packed(packing::<Previous<Output>>())
        .register_packed(packing::<Submission>());
}
