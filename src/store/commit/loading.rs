//! Taking in what was encoded: a change set, an image, or an image and its journal.

use std::io::Read;
use std::panic;
use std::sync::Arc;

use super::engine::Store;
use crate::store::outbox::{Deferred, Pipeline};
use crate::store::txn::Tables;
use crate::store::{
    ChangeSet, Recovery, RecoveryError, Refusal, Revision, StoreError, View, encoding,
};

impl Store {
    pub(crate) fn apply(&self, changes: &ChangeSet) -> Result<Revision, Refusal> {
        const REQUEST: &str = "apply a change set";
        let (mut writer, position) = (self.lock()?, changes.position());
        let (publisher, pipeline) = (&self.common.publisher, self.common.pipeline.as_deref());
        let published = match pipeline.and_then(|pipeline| pipeline.take_oldest(changes)) {
            Some((draft, applied)) => {
                let published = writer.publish(draft, position);
                applied.finish(publisher.published.tables().position.revision >= position.revision);
                published
            }
            None => {
                let base = publisher.published.tables();
                changes.check_follows(base.position)?;
                publisher.check_unrecorded(REQUEST)?;
                let draft = writer.turn.spare.take();
                let draft = changes.decode(View::new(base, draft))?;
                let _losers = discard(pipeline, REQUEST, |revision| StoreError::Lost { revision })?;
                writer.publish(draft, position)
            }
        };
        published.unwrap_or_else(|panic| {
            pipeline.inspect(|pipeline| pipeline.discard_if_halted());
            panic::resume_unwind(panic)
        });
        Ok(position.revision)
    }

    pub(crate) fn restore(&self, image: &mut dyn Read) -> Result<Revision, Refusal> {
        let tables = encoding::read_image(image, Arc::clone(&self.common.schema))?;
        let revision = tables.position.revision;
        self.replace(tables, "restore an image", Source::Elsewhere)?;
        Ok(revision)
    }

    /// The outer error is about the state, and the inner one about what is stored.
    pub(crate) fn recover(
        &self,
        image: &mut dyn Read,
        journal: &mut dyn Read,
    ) -> Result<Result<Recovery, RecoveryError>, StoreError> {
        match encoding::recover(image, journal, &self.common.schema) {
            Ok((tables, recovery)) => {
                (self.replace(tables, "recover", Source::OwnJournal)).map(|()| Ok(recovery))
            }
            Err(error) => Ok(Err(error)),
        }
    }

    fn replace(
        &self,
        tables: Tables,
        request: &'static str,
        from: Source,
    ) -> Result<(), StoreError> {
        let (mut writer, common) = (self.lock()?, &self.common);
        // An image of the very commit that the journal ends with leaves the journal right.
        if common.pipeline.is_some() || tables.position != self.snapshot().position() {
            common.publisher.check_unrecorded(request)?;
        }
        let _staged = discard(common.pipeline.as_deref(), request, |revision| {
            let reason = "the state was restored".into();
            StoreError::Unconfirmed { revision, reason }
        })?;
        let has_journal = writer.turn.journal.is_some() || common.pipeline.is_some();
        if from == Source::OwnJournal && has_journal && !common.is_replica {
            common.publisher.mark_recorded();
        }
        writer.turn.start_run();
        let mut writer = Some(writer);
        common.publisher.replace(tables, &mut || writer = None);
        Ok(())
    }
}

#[derive(PartialEq)]
enum Source {
    OwnJournal,
    Elsewhere,
}

fn discard<'a>(
    pipeline: Option<&'a Pipeline>,
    request: &'static str,
    error: impl Fn(Revision) -> StoreError,
) -> Result<Option<Deferred<'a>>, StoreError> {
    (pipeline.map(|pipeline| pipeline.make_way(request, error))).transpose()
}
