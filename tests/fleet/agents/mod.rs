//! What a unit's agent needs: a hook's context, tasks, secrets, the machine's lock and the rest.

mod context;
mod leaders;
mod locks;
mod secret_hooks;
mod secrets;
mod tasks;
mod units;

use orchstate::fleet::{HookContext, Tool};
use orchstate::{Error, Hook};
use serde_json::Value;

use crate::world::{World, id};

/// A hook in flight, which calls its tools as a charm does.
pub struct Running<'w> {
    world: &'w World,
    context: HookContext,
}

impl World {
    /// Claims a unit's next hook, which must be `expected`, with its context.
    #[track_caller]
    fn enter(&self, unit: &str, expected: &str) -> Running<'_> {
        self.context_of(&self.claim(unit, expected))
    }

    /// Gives a unit that is at rest a hook in which to call tools.
    #[track_caller]
    fn prod(&self, unit: &str) -> Running<'_> {
        self.ok(|tx| tx.queue_hook(&id(unit), "prod", ""));
        self.enter(unit, "prod")
    }

    fn context_of(&self, hook: &Hook) -> Running<'_> {
        let context = self.ok(|tx| tx.hook_context(hook.id()));
        Running {
            world: self,
            context,
        }
    }

    /// Calls one tool in a hook of its own, which succeeds.
    #[track_caller]
    fn call(&self, unit: &str, line: &str) -> Value {
        let mut hook = self.prod(unit);
        let reply = hook.call(line);
        hook.succeed();
        reply
    }

    /// Why one tool is refused in a hook of its own.
    #[track_caller]
    fn refuse(&self, unit: &str, line: &str) -> String {
        let mut hook = self.prod(unit);
        let refusal = hook.refuse(line);
        hook.succeed();
        refusal
    }

    fn pass(&self, time: std::time::Duration) {
        self.advance(time);
        self.ok(|tx| tx.expire());
    }
}

impl Running<'_> {
    /// The request and its reply go through JSON, as they would to another process. Every file holds its own name.
    fn try_call(&mut self, line: &str) -> Result<Value, Error> {
        let mut words = line.split(' ');
        let read = |path: &str| Ok::<_, Error>(path.to_owned());
        let (tool, _) = Tool::parse(words.next().unwrap(), words, self.world.now(), read)?;
        let reply = self
            .world
            .state
            .transact(|tx| tx.use_tool(&mut self.context, sent(&tool)))?;
        Ok(sent(&reply).value().clone())
    }

    #[track_caller]
    fn call(&mut self, line: &str) -> Value {
        self.try_call(line).unwrap()
    }

    #[track_caller]
    fn refuse(&mut self, line: &str) -> String {
        self.try_call(line).unwrap_err().to_string()
    }

    fn variable(&self, name: &str) -> &str {
        self.context.environment().get(name).map_or("", |it| it)
    }

    fn try_succeed(self) -> Result<(), Error> {
        let id = self.context.hook().id().clone();
        self.world
            .state
            .transact(|tx| tx.report_hook(&id, sent(&self.context.succeeded())))?;
        assert_eq!(self.world.view().check_invariants(), Ok(()));
        Ok(())
    }

    #[track_caller]
    fn succeed(self) {
        self.try_succeed().unwrap();
    }

    fn fail(self) -> Hook {
        let hook = self.context.hook().clone();
        self.world
            .ok(|tx| tx.report_hook(hook.id(), self.context.failed("exit status 1")));
        hook
    }
}

fn sent<T: serde::Serialize + serde::de::DeserializeOwned>(value: &T) -> T {
    serde_json::from_str(&serde_json::to_string(value).unwrap()).unwrap()
}

/// All that a watcher has to say, as JSON and as `Debug` shows it.
fn overheard(watcher: &mut orchstate::Watcher) -> String {
    let events = std::iter::from_fn(|| watcher.try_recv().unwrap());
    events
        .map(|event| format!("{event:?}{}", serde_json::to_string(&event).unwrap()))
        .collect()
}
