//! Loading encoded data: a change set, an image, or an image with its journal.

use std::io::Read;
use std::panic;
use std::sync::Arc;

use super::engine::Store;
use super::writer::Writer;
use crate::store::outbox::{Deferred, Pipeline};
use crate::store::txn::Tables;
use crate::store::{
    ChangeSet, Position, Recovery, RecoveryError, Refusal, Revision, StoreError, Timestamp,
    Transaction, View, encoding,
};

/// Returns a number above every fencing token that a view has issued. The state layer supplies the
/// function.
pub(crate) struct Fences(pub(crate) fn(&View) -> u64);

/// What a host has asked to load.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Loading {
    /// An image and the state's own journal.
    Journal,
    Image,
    /// An image from which a new history is to start.
    Backup,
}

impl Loading {
    fn request(self) -> &'static str {
        match self {
            Self::Journal => "recover",
            Self::Image => "restore an image",
            Self::Backup => "go back to an earlier image",
        }
    }
}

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
                let time = Arc::clone(&base.time);
                let draft = changes.decode(View::new(base, draft))?;
                let _losers = discard(pipeline, REQUEST, |revision| StoreError::Lost { revision })?;
                if !position.stamp.is_of_same_writer(writer.turn.stamp) {
                    time.resign();
                }
                writer.publish(draft, position)
            }
        };
        published.unwrap_or_else(|panic| {
            pipeline.inspect(|pipeline| pipeline.discard_if_halted());
            panic::resume_unwind(panic)
        });
        Ok(position.revision)
    }

    /// Replaces the tables with an image. If the image is a backup, `begin_history` is first called
    /// with a transaction on the image and the first unused number.
    pub(crate) fn restore<E: From<Refusal> + From<StoreError>>(
        &self,
        image: &mut dyn Read,
        mut loading: Loading,
        begin_history: fn(&mut Transaction<'_>, u64) -> Result<(), E>,
    ) -> Result<Revision, E> {
        let mut tables = encoding::read_image(image, Arc::clone(&self.common.schema))?;
        let mut writer = self.lock()?;
        let (from, to) = (self.snapshot().position(), tables.position);
        if to != from && to.revision <= from.revision && !self.common.is_replica {
            loading = Loading::Backup;
        }
        if loading == Loading::Backup {
            if self.has_own_journal(&writer) {
                let request = loading.request();
                return Err(StoreError::SkipsJournal { request }.into());
            }
            (tables, writer) = self.start_history(writer, tables, begin_history)?;
        }
        let revision = tables.position.revision;
        self.replace(writer, tables, loading)?;
        Ok(revision)
    }

    /// Turns a backup's tables into the start of a new history, whose revisions are higher than
    /// those of every earlier history.
    fn start_history<'a, E: From<StoreError>>(
        &'a self,
        mut writer: Writer<'a>,
        tables: Tables,
        begin_history: fn(&mut Transaction<'_>, u64) -> Result<(), E>,
    ) -> Result<(Tables, Writer<'a>), E> {
        let image = View::new(Arc::new(tables), None);
        let micros = (image.count_time().wall - Timestamp::UNIX_EPOCH).as_micros();
        let floor = (writer.turn.highest_seen)
            .max(highest_in(&self.snapshot()))
            .max(highest_in(&image))
            .max(micros.try_into().unwrap_or(u64::MAX));
        let mut base = image.base;
        Arc::make_mut(&mut base).position.revision = Revision::new(floor);
        let revision = base.position.revision.next();
        let stamp = writer.turn.stamp.advance();
        writer.turn.start_run();
        let mut tx = writer.on(base);
        begin_history(&mut tx, revision.get())?;
        let (mut tables, writer) = tx.into_tables()?;
        tables.position = Position::new(revision, stamp);
        Ok((tables, writer.ok_or(StoreError::Closed)?))
    }

    pub(crate) fn take_over(&self) -> Result<(), StoreError> {
        self.lock().map(|_writer| self.snapshot().take_over())
    }

    /// The outer error says that the state cannot be written. The inner error says that the stored
    /// data is bad.
    pub(crate) fn recover(
        &self,
        image: &mut dyn Read,
        journal: &mut dyn Read,
        acknowledged: Revision,
    ) -> Result<Result<Recovery, RecoveryError>, StoreError> {
        match encoding::recover(image, journal, &self.common.schema, acknowledged) {
            Ok((tables, recovery)) => {
                (self.replace(self.lock()?, tables, Loading::Journal)).map(|()| Ok(recovery))
            }
            Err(error) => Ok(Err(error)),
        }
    }

    fn replace(
        &self,
        mut writer: Writer<'_>,
        tables: Tables,
        loading: Loading,
    ) -> Result<(), StoreError> {
        let (common, request) = (&self.common, loading.request());
        let loaded = View::new(Arc::new(tables), None);
        if !common.is_replica {
            loaded.count_time();
        }
        // Loading an image of the journal's last commit keeps the journal valid, so it is allowed.
        if common.pipeline.is_some() || loaded.base.position != self.snapshot().position() {
            common.publisher.check_unrecorded(request)?;
        }
        let _staged = discard(common.pipeline.as_deref(), request, |revision| {
            let reason = "the state was restored".into();
            StoreError::Unconfirmed { revision, reason }
        })?;
        if loading == Loading::Journal && self.has_own_journal(&writer) {
            common.publisher.mark_recorded();
        }
        writer.turn.highest_seen = writer.turn.highest_seen.max(highest_in(&self.snapshot()));
        writer.turn.start_run();
        let mut writer = Some(writer);
        common.publisher.replace(loaded.base, &mut || writer = None);
        Ok(())
    }

    /// Whether the host stores this state's commits in a journal of its own. A replica's commits go
    /// to a shared log instead.
    fn has_own_journal(&self, writer: &Writer<'_>) -> bool {
        (writer.turn.journal.is_some() || self.common.pipeline.is_some()) && !self.common.is_replica
    }
}

/// The highest revision or fencing token of a history so far.
fn highest_in(view: &View) -> u64 {
    let fence = view
        .setting_ref::<Fences>()
        .map_or(0, |fences| fences.0(view));
    fence.max(view.revision().get())
}

fn discard<'a>(
    pipeline: Option<&'a Pipeline>,
    request: &'static str,
    error: impl Fn(Revision) -> StoreError,
) -> Result<Option<Deferred<'a>>, StoreError> {
    (pipeline.map(|pipeline| pipeline.discard_for_load(request, error))).transpose()
}
