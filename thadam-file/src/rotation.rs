//! Finds a log's files among their neighbours: the one that a position is in, and the one after it.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};

use crate::path::{folder_of, is_same_file, resolve};
use crate::position::{Position, Stat};

pub const COMPRESSED: [&str; 5] = [".gz", ".bz2", ".xz", ".zst", ".zip"];

/// A number with this many digits in a file's name is a date.
const DATE_DIGITS: usize = 8;

/// A folder that never stops changing must not hold up the log.
const MOST_LISTINGS: usize = 10;

/// Where reading goes on.
pub enum Next {
    /// At the position: it is the same file, or a copy that took its place.
    Same(File),
    /// At the position, in the copy that was made before the file was truncated.
    Copy(File),
    /// At the start of a later file. Lines of `missed` files before it can no longer be read.
    Later { file: File, missed: u64 },
}

impl Next {
    pub fn file(&self) -> &File {
        let (Self::Same(file) | Self::Copy(file) | Self::Later { file, .. }) = self;
        file
    }
}

/// Where to go on from `position`, at a start or once the open file has lost what was read.
pub fn find(path: &Path, position: &Position) -> io::Result<Next> {
    // Opened before the listing, so that a rotation between the two hides no file.
    let at_path = File::open(path);
    let folder =
        if position.is_for(path) { Folder::list(path, position)? } else { Folder::default() };
    let own = folder.files.iter().find(|file| folder.was_read(file, position));
    let has_read = position.offset > 0;
    // With nothing read, a truncation leaves no trace in the file, so a copy is looked for first.
    if let Some(own) = own.filter(|own| has_read || own.name != folder.log_name) {
        let file = own.open()?;
        if position.is_in(&file)? {
            return Ok(Next::Same(file));
        }
    }
    let at_path = match at_path {
        Ok(file) if has_read && position.is_in(&file)? => return Ok(Next::Same(file)),
        other => other,
    };
    let Some(seen) = position.seen.filter(|_| position.is_for(path)) else {
        return Ok(Next::Later { file: at_path?, missed: 0 });
    };

    let mut later = None;
    for rotated in folder.rotated(None).filter(|file| file.stat.modified >= seen.modified) {
        let file = rotated.open()?;
        if has_read && position.is_in(&file)? {
            return Ok(Next::Copy(file));
        }
        if rotated.stat.modified > seen.modified && rotated.stat.began() >= seen.began() {
            later.get_or_insert(file);
        }
    }
    let file = later.map_or(at_path, Ok)?;
    let lost_its_end = position.has_unread() && (has_read || own.is_none());
    let compressed = folder.count_compressed(seen.modified.saturating_add(1), &file)?;
    Ok(Next::Later { file, missed: compressed.max(lost_its_end.into()) })
}

/// What follows the `open` file, which has been read up to its last whole line at `position`.
pub fn after(path: &Path, open: &File, position: &Position) -> io::Result<Option<Next>> {
    let own = open.metadata()?;
    let named = unless_missing(fs::metadata(path))?;
    if named.as_ref().is_some_and(|named| is_same_file(named, &own)) {
        return Ok(None);
    }
    // A writer keeps to the old file until it is told of the new, which is empty until then.
    let has_data = named.is_some_and(|named| named.is_file() && named.len() > 0);
    let at_path = if has_data { unless_missing(File::open(path))? } else { None };
    let is_deleted = own.nlink() == 0;
    let at_path = match at_path {
        Some(file) if is_copy(&file, position, is_deleted)? => return Ok(Some(Next::Same(file))),
        other => other,
    };

    let folder = Folder::list(path, position)?;
    let renamed = folder.files.iter().find(|file| is_same_file(&file.metadata, &own));
    let stat = Stat::of(&own);
    let order = renamed.map_or((stat.began(), i64::MAX), |renamed| folder.order(renamed));
    let later = folder
        .rotated(renamed)
        .find(|file| folder.order(file) > order && file.stat.modified >= stat.modified);
    let Some(file) = later.map(Neighbour::open).transpose()?.or(at_path) else { return Ok(None) };
    // If the open file was deleted, the first compressed one is what became of it.
    let missed = folder.count_compressed(stat.modified, &file)?.saturating_sub(is_deleted.into());
    Ok(Some(Next::Later { file, missed }))
}

/// A file that was only renamed has probably been rotated, and the new one may start as it did.
fn is_copy(file: &File, position: &Position, replaces: bool) -> io::Result<bool> {
    let is_plausible = (replaces && position.offset > 0) || position.is_distinctive();
    Ok(is_plausible && position.is_in(file)?)
}

/// The files in a log's folder that may be its own.
#[derive(Default)]
struct Folder {
    log_name: String,
    /// Oldest first.
    files: Vec<Neighbour>,
}

struct Neighbour {
    path: PathBuf,
    name: String,
    metadata: Metadata,
    stat: Stat,
}

impl Neighbour {
    fn open(&self) -> io::Result<File> {
        let error = match unless_missing(File::open(&self.path)) {
            Ok(Some(file)) if is_same_file(&file.metadata()?, &self.metadata) => return Ok(file),
            // The next attempt finds it.
            Ok(_) => io::Error::other("it has just been rotated again"),
            Err(error) => error,
        };
        let message = format!("it was rotated to {}: {error}", self.path.display());
        Err(io::Error::new(error.kind(), message))
    }

    /// Its name before it was compressed, if it was.
    fn uncompressed_name(&self) -> Option<&str> {
        COMPRESSED.iter().find_map(|ending| self.name.strip_suffix(ending))
    }
}

impl Folder {
    /// A listing can miss a file that is renamed meanwhile, so it takes two that agree.
    fn list(path: &Path, position: &Position) -> io::Result<Self> {
        let mut last = Self::list_once(path, position)?;
        for _ in 1..MOST_LISTINGS {
            let again = Self::list_once(path, position)?;
            if again.names().eq(last.names()) {
                break;
            }
            last = again;
        }
        Ok(last)
    }

    fn names(&self) -> impl Iterator<Item = (&str, u64)> {
        self.files.iter().map(|file| (file.name.as_str(), file.metadata.ino()))
    }

    fn list_once(path: &Path, position: &Position) -> io::Result<Self> {
        let log = resolve(path);
        let log_name = log.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let mut folder = Self { log_name, files: Vec::new() };
        let entries = match unless_missing(fs::read_dir(folder_of(&log))) {
            // The log itself may still be readable.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                tracing::debug!("cannot look for rotated files beside {}: {error}", log.display());
                None
            }
            entries => entries?,
        };
        let stem = folder.log_name.split(|c: char| c == '.' || c.is_ascii_digit()).next();
        let stem = stem.unwrap_or_default();
        let mut files = Vec::new();
        for entry in entries.into_iter().flatten() {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if (name.starts_with(stem) || entry.ino() == position.inode)
                && entry.file_type()?.is_file()
                && let Some(metadata) = unless_missing(entry.metadata())?
            {
                let stat = Stat::of(&metadata);
                files.push(Neighbour { path: entry.path(), name, metadata, stat });
            }
        }
        files.sort_by_cached_key(|file| folder.order(file));
        folder.files = files;
        Ok(folder)
    }

    /// Whether the position was taken in this file, as far as can be told without reading it.
    fn was_read(&self, file: &Neighbour, position: &Position) -> bool {
        // Inodes are reused, and at offset 0 there is no content to show it.
        let is_not_reused = match position.seen.and_then(|seen| seen.created) {
            _ if position.offset > 0 => true,
            Some(created) => file.stat.created == Some(created),
            None => file.name == self.log_name || is_rotated_name(&self.log_name, &file.name),
        };
        file.metadata.ino() == position.inode && is_not_reused
    }

    /// The log's rotated files that have data, oldest first. They are named as logrotate does it,
    /// or like the one that is known to have been `renamed`.
    fn rotated(&self, renamed: Option<&Neighbour>) -> impl Iterator<Item = &Neighbour> {
        self.files.iter().filter(move |file| {
            let is_rotated = is_rotated_name(&self.log_name, &file.name)
                || renamed.is_some_and(|it| is_named_alike(&self.log_name, &it.name, &file.name));
            is_rotated && file.name != self.log_name && file.stat.length > 0
        })
    }

    /// The rotated files that were last written from `since` until `next` was, and then compressed.
    fn count_compressed(&self, since: i64, next: &File) -> io::Result<u64> {
        let period = since..=Stat::of(&next.metadata()?).modified;
        let compressed = self.files.iter().filter(|file| {
            file.uncompressed_name().is_some_and(|name| is_rotated_name(&self.log_name, name))
                && period.contains(&file.stat.modified)
        });
        Ok(compressed.count() as u64)
    }

    /// File times are coarse, so names settle a tie: `log.2` is older than `log.1`, but dates rise.
    fn order(&self, file: &Neighbour) -> (i64, i64) {
        let ending = &file.name.as_bytes()[count_shared(&self.log_name, &file.name)..];
        let digits = ending.iter().filter(|byte| byte.is_ascii_digit());
        let is_date = digits.clone().count() >= DATE_DIGITS;
        let number = digits.fold(0_i64, |number, digit| {
            number.saturating_mul(10).saturating_add((digit - b'0').into())
        });
        (file.stat.began(), if is_date { number } else { -number })
    }
}

/// `log.1`, `log-20240131` or `log.2024-01-31_08`; but not `log-2`, which is likely another log.
pub fn is_rotated_name(log: &str, name: &str) -> bool {
    let Some(ending) = name.strip_prefix(log) else { return false };
    let separators = ['.', '-', '_'];
    let digits = ending.matches(|c: char| c.is_ascii_digit()).count();
    let least_digits = if ending.starts_with('.') { 1 } else { DATE_DIGITS };
    ending.starts_with(separators)
        && digits >= least_digits
        && digits + ending.matches(separators).count() == ending.len()
}

/// Whether the names are alike but for a date at their end.
pub fn is_later_day(name: &str, next: &str) -> bool {
    let digits = |part: &[u8]| part.iter().filter(|byte| byte.is_ascii_digit()).count();
    let differing = digits(&name.as_bytes()[count_shared(name, next)..]);
    digits(name.as_bytes()) >= DATE_DIGITS
        && differing <= DATE_DIGITS
        && is_named_alike("", name, next)
}

/// Whether `name` is like `renamed`, but for the numbers in the part that the rotation changed.
fn is_named_alike(log: &str, renamed: &str, name: &str) -> bool {
    let (start, ending) = renamed.as_bytes().split_at(count_shared(log, renamed));
    let without_numbers = |ending: &[u8]| {
        let mut shape: Vec<_> =
            ending.iter().map(|&byte| if byte.is_ascii_digit() { b'0' } else { byte }).collect();
        shape.dedup_by(|one, other| (*one, *other) == (b'0', b'0'));
        shape
    };
    name.as_bytes()
        .strip_prefix(start)
        .is_some_and(|other| without_numbers(other) == without_numbers(ending))
}

/// How many bytes both names start with.
fn count_shared(one: &str, other: &str) -> usize {
    one.bytes().zip(other.bytes()).take_while(|(one, other)| one == other).count()
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
