//! Compiles function calls, and evaluates those whose arguments are already known.

use super::evaluator::{CallMode, Evaluator, without_secret_name};
use super::stopped::Stopped;
use crate::stack::data::{Data, MAX_DEPTH};
use crate::stack::template::declare::ExprNode;
use crate::stack::template::eval::Secrecy;
use crate::stack::template::eval::program::{Instruction, Program};
use crate::stack::template::eval::scope::Purpose;
use crate::stack::template::functions::{Call, Function, Version};
use crate::stack::template::{DeletionPolicy, ResolveError, TemplateFault};

impl Evaluator<'_> {
    pub(super) fn call(
        &mut self,
        call: &Call,
        argument: &ExprNode,
        room: usize,
        out: &mut Program,
    ) -> Result<(), Stopped> {
        let function = call.function;
        let wrong = |must| TemplateFault::Unresolvable(ResolveError::Arguments { function, must });
        let is_written_out = matches!(
            argument,
            ExprNode::Data(_) | ExprNode::List(_) | ExprNode::Map(_) | ExprNode::Ordered(_)
        );
        let has_value_as_flag = argument
            .get("permutations")
            .is_some_and(|flag| !matches!(flag, ExprNode::Data(_)));
        match function {
            _ if self.calls == CallMode::Skipped => return self.skip(argument, out),
            Function::GetFile => {
                let name = self.name(argument, "a file's name")?;
                let found = self.scope.library.find(self.scope.file(), &name);
                return self.emit_filled(
                    found
                        .map_err(|fault| {
                            without_secret_name(fault, argument, "a file of the request")
                        })?
                        .1,
                    room,
                    out,
                );
            }
            Function::ResourceFacade | Function::FnResourceFacade => {
                let owner = self.scope.owner.ok_or(wrong("be used in a nested stack"))?;
                let name = self.name(argument, "what `resource_facade` reads")?;
                let value = match (name.as_str(), function == Function::ResourceFacade) {
                    ("metadata", true) | ("Metadata", false) => {
                        owner.inputs.metadata.data().clone()
                    }
                    ("update_policy", true) | ("UpdatePolicy", false) => {
                        owner.inputs.traits.update_policy.data().clone()
                    }
                    ("deletion_policy", true) | ("DeletionPolicy", false) => {
                        Data::text(DeletionPolicy::word(owner.inputs.traits.deletion_policy))
                    }
                    _ => {
                        return Err(
                            wrong("be given metadata, update_policy or deletion_policy").into()
                        );
                    }
                };
                self.secrecy = self.secrecy.max(owner.secrecy.min(Secrecy::Values));
                return self.emit_filled(&value, room, out);
            }
            _ if !function.takes_result() && !is_written_out => {
                return Err(wrong("have its arguments written out").into());
            }
            Function::Repeat if has_value_as_flag && call.version >= Version::PIKE => {
                return Err(wrong("have `permutations` written out").into());
            }
            _ => {}
        }
        let kept_order = std::mem::replace(&mut self.keeps_order, true);
        let is_present = self.emit(argument, MAX_DEPTH, out);
        self.keeps_order = kept_order;
        if !is_present? {
            out.push(Instruction::Data(Data::Null));
        }
        let value = out
            .last_data()
            .map(|argument| call.evaluate(argument, self.scope.limits, &mut self.budget));
        match value.transpose().map_err(TemplateFault::Unresolvable)? {
            Some(value) => {
                out.0.pop();
                self.emit_constant(value, room, out)?;
            }
            None => out.push(Instruction::Call(call.clone())),
        }
        Ok(())
    }

    pub(super) fn unsupported(
        &mut self,
        function: &str,
        argument: &ExprNode,
        out: &mut Program,
    ) -> Result<(), Stopped> {
        match self.scope.purpose == Purpose::Graph || self.calls == CallMode::Skipped {
            true => self.skip(argument, out),
            false => Err(TemplateFault::Unsupported {
                what: function.into(),
            }
            .into()),
        }
    }

    fn skip(&mut self, argument: &ExprNode, out: &mut Program) -> Result<(), Stopped> {
        self.emit(argument, MAX_DEPTH, &mut Program::default())?;
        out.push(Instruction::Data(Data::Unknown));
        Ok(())
    }
}
