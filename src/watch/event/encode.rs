//! Writes events as JSON, using the text that the logs cache.

use std::io::{self, Write};

use super::changes::{Changes, any_change};
use super::kinds::Event;

impl Event {
    /// Writes what `serde_json::to_writer` would, but encodes each change only once for all the
    /// watchers that get it. The log keeps the text, within its [bound in
    /// bytes](crate::StateBuilder::log_bytes). A snapshot is encoded each time, so send a large one
    /// as [pages](crate::Baseline::pages).
    ///
    /// Each change takes two small writes, so pass a `Vec` or a buffered writer.
    ///
    /// ```
    /// let state = orchstate::State::new();
    /// let (event, mut line) = (state.watch_all().recv()?, Vec::new());
    /// event.write_json(&mut line)?;
    /// assert_eq!(line, serde_json::to_vec(&event)?);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// The writer's errors, and `InvalidData` if a row fails to serialize. Part of the event has
    /// then been written.
    pub fn write_json(&self, writer: impl Write) -> io::Result<()> {
        match self {
            Self::Snapshot(baseline) => Ok(serde_json::to_writer(writer, baseline)?),
            Self::Changes(changes) => changes.write_json(writer),
        }
    }
}

impl Changes {
    /// Writes the changes as [`Event::write_json`] does.
    ///
    /// # Errors
    ///
    /// As for `Event::write_json`.
    pub fn write_json(&self, mut writer: impl Write) -> io::Result<()> {
        let position = self.position();
        let text = position.text();
        let revision = text.split_once('-').unwrap_or_default().0;
        let start = r#"{"kind":"changes","revision":"#;
        for piece in [start, revision, r#","position":""#, &text, r#"","rows":["#] {
            writer.write_all(piece.as_bytes())?;
        }
        let mut is_first = true;
        self.slots().try_for_each(|(part, slot)| {
            if !std::mem::take(&mut is_first) {
                writer.write_all(b",")?;
            }
            let (texts, sides) = (&part.segment.texts, part.shown.sides(slot));
            if let Some(text) = texts.get(slot, sides) {
                return writer.write_all(text);
            }
            let text = serde_json::to_vec(&any_change(part, slot))?;
            texts.offer(slot, sides, &text);
            writer.write_all(&text)
        })?;
        writer.write_all(b"]}")
    }
}
