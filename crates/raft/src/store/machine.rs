//! A `State` as Raft's state machine.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{SnapshotOf, StoredMembershipOf};
use openraft::{RaftSnapshotBuilder, StoredMembership};
use orchstate::{ChangeSet, Error, Position, Snapshot, State, StoreError};
use tokio::task::block_in_place;

use super::images::{Image, Images};
use crate::consensus::{Entry, ImageMeta, LogId, Payload, Types, Verdict, size_bound};
use crate::pieces::{Joined, Joiner};

pub(crate) struct Machine {
    state: State,
    images: Images,
    /// The state's position after the last entry.
    position: Position,
    applied: Option<LogId>,
    /// The last entry that left no batch unfinished. An image is labelled with this entry, so a
    /// node that loads the image needs no earlier piece.
    image_meta: ImageMeta,
    joiner: Joiner,
    /// The total size bound of the entries that this process has applied.
    growth: Arc<AtomicU64>,
}

impl Machine {
    /// Loads the stored image, if there is one. Raft then applies the committed entries that follow
    /// it.
    pub(crate) fn recover(state: State, images: Images) -> io::Result<Self> {
        let mut machine = Self {
            position: state.snapshot().position(),
            state,
            images,
            applied: None,
            image_meta: ImageMeta::default(),
            joiner: Joiner::default(),
            growth: Arc::default(),
        };
        if let Some(image) = machine.images.newest()? {
            machine.load(&image)?;
        }
        Ok(machine)
    }

    pub(crate) fn growth(&self) -> Arc<AtomicU64> {
        Arc::clone(&self.growth)
    }

    /// Returns the state and its position in the log. The caller can write them as an image while
    /// later entries are applied.
    pub(crate) fn capture(&self) -> (Snapshot, ImageMeta) {
        (self.state.snapshot(), self.image_meta.clone())
    }

    fn load(&mut self, image: &Image) -> io::Result<()> {
        image.load_into(&self.state)?;
        self.position = self.state.snapshot().position();
        (self.applied, self.image_meta) = (image.meta.last_log_id, image.meta.clone());
        self.joiner = Joiner::default();
        Ok(())
    }

    fn apply_entry(&mut self, Entry { log_id, payload }: Entry) -> io::Result<Verdict> {
        (self.growth).fetch_add(size_bound(&payload) as u64, Ordering::Relaxed);
        let verdict = match payload {
            Payload::Normal(piece) => match self.joiner.push(piece) {
                Joined::Whole(batch) => self.apply_batch(&batch).map_err(|reason| {
                    let index = log_id.index;
                    io::Error::other(format!("cannot apply entry {index} of the log: {reason}"))
                })?,
                Joined::Unfinished => Verdict::Accepted,
                Joined::Broken => Verdict::OutOfPlace,
            },
            other => {
                if let Payload::Membership(members) = other {
                    self.image_meta.last_membership = StoredMembership::new(Some(log_id), members);
                }
                self.joiner = Joiner::default();
                Verdict::Accepted
            }
        };
        self.applied = Some(log_id);
        if self.joiner.is_empty() {
            self.image_meta.last_log_id = self.applied;
        }
        Ok(verdict)
    }

    /// Applies a whole batch. An error stops the node, since other nodes may be able to apply the
    /// batch and this node must not skip it.
    fn apply_batch(&mut self, mut batch: &[u8]) -> Result<Verdict, Box<dyn std::error::Error>> {
        if self.state.snapshot().position() != self.position {
            return Err("the state was changed by something other than the log".into());
        }
        let mut verdict = Verdict::Accepted;
        while let Some(changes) = ChangeSet::read_from(&mut batch)? {
            match self.state.apply(&changes) {
                Ok(_) => self.position = changes.position(),
                Err(Error::Store(StoreError::AlreadyApplied { .. })) => {}
                // The change set was prepared at a different position, so every node refuses it in
                // the same way.
                Err(Error::Store(
                    StoreError::Stale { .. } | StoreError::Gap { .. } | StoreError::Diverged { .. },
                )) => verdict = Verdict::OutOfPlace,
                Err(error) => return Err(error.into()),
            }
        }
        Ok(verdict)
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Image;
    type SnapshotBuilder = ImageBuilder;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembershipOf<Types>)> {
        Ok((self.applied, self.image_meta.last_membership.clone()))
    }

    async fn apply<S>(&mut self, entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let entries: Vec<_> = entries.try_collect().await?;
        // Applying waits for any open transaction, and heartbeats must continue meanwhile.
        block_in_place(|| {
            for (entry, responder) in entries {
                let verdict = self.apply_entry(entry)?;
                if let Some(responder) = responder {
                    responder.send(verdict);
                }
            }
            Ok(())
        })
    }

    /// Raft stops a node whose snapshot builder fails. The node therefore writes its images itself,
    /// and the builder only tells Raft about the stored image.
    async fn try_create_snapshot_builder(&mut self, force: bool) -> Option<ImageBuilder> {
        Some(match force {
            true => self.get_snapshot_builder().await,
            false => ImageBuilder::Stored(self.images.clone()),
        })
    }

    async fn get_snapshot_builder(&mut self) -> ImageBuilder {
        ImageBuilder::New(self.images.clone(), Box::new(self.capture()))
    }

    async fn install_snapshot(&mut self, _: &ImageMeta, mut image: Image) -> io::Result<()> {
        block_in_place(|| {
            self.images.store(&mut image)?;
            self.load(&image)
        })
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<Types, Image>>> {
        Ok(self.images.newest()?.map(Image::with_meta))
    }
}

pub(crate) enum ImageBuilder {
    Stored(Images),
    New(Images, Box<(Snapshot, ImageMeta)>),
}

impl RaftSnapshotBuilder<Types> for ImageBuilder {
    type SnapshotData = Image;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, Image>> {
        let image = block_in_place(|| match self {
            Self::Stored(images) => images.newest()?.ok_or(io::ErrorKind::NotFound.into()),
            Self::New(images, captured) => images.write(&captured.0, &captured.1),
        });
        image.map(Image::with_meta)
    }
}
