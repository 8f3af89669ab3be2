//! The cursors that are to have a reader, and where each of them starts.

use std::ops::Range;

use tracing::warn;

use crate::cursor_file::SavedCursor;
use crate::dir::Dir;
use crate::error::Result;
use crate::format::Magic;
use crate::log::Log;
use crate::numbers::numbers;
use crate::options::Resume;

/// Has a file for each cursor that resumes at the newest frame, to tell a lost one from a new one.
const MARKS: &str = "sinks";
const MARK: Magic = Magic::new(*b"THDSNK", 1);

/// The cursors that are to have a reader.
pub struct Readers(pub(crate) Vec<NamedCursor>);

pub(crate) struct NamedCursor {
    pub name: String,
    resume: Resume,
    is_marked: bool,
}

impl Readers {
    /// Finds out which of these cursors the directory has had before. Changes nothing.
    pub fn look_up(data_dir: &Dir, cursors: &[(&str, Resume)]) -> Result<Self> {
        let needs_marks = cursors.iter().any(|(_, resume)| *resume == Resume::Newest);
        let marks = if needs_marks { data_dir.join(MARKS).names()? } else { Vec::new() };
        let cursors = cursors.iter().map(|&(name, resume)| NamedCursor {
            name: name.to_owned(),
            resume,
            is_marked: resume == Resume::Newest && marks.contains(&mark_of(name)),
        });
        Ok(Self(cursors.collect()))
    }
}

fn mark_of(cursor: &str) -> String {
    format!("{cursor}.seen")
}

impl NamedCursor {
    /// `found` is what its file holds, if it has one.
    pub fn starting_point(
        &self,
        log: &Log,
        found: Option<Result<SavedCursor>>,
        held: &Range<u64>,
    ) -> SavedCursor {
        let (sink, terms) = (&self.name, log.claims.terms(&self.name));
        let first = terms.owed_from.min(terms.history_from).clamp(held.start, held.end);
        let at =
            |first| SavedCursor { pending: numbers(first..u64::MAX), ..SavedCursor::default() };
        let problem = match found {
            Some(Ok(saved)) => return SavedCursor { retired: false, ..saved },
            None if !self.is_marked => return at(first),
            None => "is gone".to_owned(),
            Some(Err(error)) => format!("is unreadable ({error})"),
        };
        if self.resume == Resume::Oldest {
            warn!(sink, "the cursor {problem}; resuming at the oldest frame");
            return at(first);
        }
        let (mut saved, at_most) = (at(held.end), held.end - first);
        saved.losses.possibly_lost = at_most;
        warn!(
            sink,
            at_most,
            "the cursor {problem}; resuming at the newest frame, so what was waiting is skipped"
        );
        saved
    }

    pub fn save(&self, log: &Log, slot: usize) -> Result<()> {
        // The cursor comes first, or a crash would make a new sink pass for one that lost it.
        log.save_durably(slot)?;
        if self.resume == Resume::Newest && !self.is_marked {
            let marks = log.data_dir.join(MARKS);
            marks.create()?;
            marks.store(&mark_of(&self.name), MARK, &[])?;
        }
        Ok(())
    }
}
