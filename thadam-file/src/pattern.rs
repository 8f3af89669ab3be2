//! Which files a `path` with `*` or `?` in its file name matches, and in what order.

use std::collections::{HashMap, HashSet};
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use glob::MatchOptions;
use thadam_plugin::Setup;

use crate::path::{self, folder_of};
use crate::position::Stat;
use crate::rotation::{COMPRESSED, is_rotated_name};

#[derive(Clone)]
pub struct Pattern {
    folder: PathBuf,
    name: glob::Pattern,
}

/// A file that matches.
pub struct Listed {
    pub name: String,
    pub metadata: Metadata,
    /// The oldest of the matching files that it was rotated to. They are read as its earlier part.
    pub rotated: Option<Metadata>,
}

impl Pattern {
    /// A file that has this very name is not a pattern, and `[` is never special.
    pub fn of(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_str()?;
        if !name.contains(['*', '?']) || path.symlink_metadata().is_ok() {
            return None;
        }
        let mut characters: Vec<_> = name.replace('[', "[[]").chars().collect();
        characters.dedup_by(|one, other| (*one, *other) == ('*', '*'));
        let name = glob::Pattern::new(&String::from_iter(characters)).ok()?;
        Some(Self { folder: folder_of(path).to_owned(), name })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// Keeps other plugins off every file that matches, or that a matching link leads to.
    pub fn claim(&self, setup: &mut Setup<'_>) {
        let names = self.names().unwrap_or_default();
        let present: HashSet<_> =
            names.iter().filter_map(|name| path::thing(&self.path(name))).collect();
        let pattern = self.clone();
        let start = path::named(&path::resolve(&self.folder).join(""));
        setup.claim_all("path", move |thing| {
            present.contains(thing)
                || thing.strip_prefix(&start).is_some_and(|name| pattern.matches(name))
        });
    }

    /// `rsync` copies to a hidden file, and Excel keeps its lock in `~$name`.
    fn matches(&self, name: &str) -> bool {
        let options = MatchOptions {
            case_sensitive: true,
            require_literal_separator: true,
            require_literal_leading_dot: true,
        };
        self.name.matches_with(name, options)
            && !name.starts_with("~$")
            && !COMPRESSED.iter().any(|ending| name.ends_with(ending))
    }

    fn names(&self) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in fs::read_dir(&self.folder)? {
            names.extend(entry?.file_name().into_string().ok().filter(|name| self.matches(name)));
        }
        Ok(names)
    }

    /// In order, and each once however many names it has. A file that `is_known` may be absent,
    /// and its rotated files are still its own.
    pub fn list(&self, is_known: impl Fn(&str) -> bool) -> io::Result<Vec<Listed>> {
        let mut names = self.names()?;
        names.sort_by_cached_key(|name| {
            (self.path(name).is_symlink(), !is_known(name), order(name))
        });
        let all: HashSet<_> = names.iter().map(String::as_str).collect();
        let (mut files, mut inodes) = (Vec::new(), HashSet::new());
        let mut oldest: HashMap<&str, Metadata> = HashMap::new();
        for name in &names {
            let Ok(metadata) = fs::metadata(self.path(name)) else { continue };
            if !metadata.is_file() || !inodes.insert((metadata.dev(), metadata.ino())) {
                continue;
            }
            let mut logs = name.match_indices(['.', '-', '_']).map(|(at, _)| &name[..at]);
            match logs
                .find(|log| is_rotated_name(log, name) && (all.contains(log) || is_known(log)))
            {
                Some(log) if !is_known(name) => {
                    let age = |file: &Metadata| (Stat::of(file).began(), Stat::of(file).modified);
                    if oldest.get(log).is_none_or(|other| age(&metadata) <= age(other)) {
                        oldest.insert(log, metadata);
                    }
                }
                _ => files.push(Listed { name: name.clone(), metadata, rotated: None }),
            }
        }
        for file in &mut files {
            file.rotated = oldest.remove(file.name.as_str());
        }
        files.sort_by_cached_key(|file| order(&file.name));
        Ok(files)
    }
}

/// Sorts names as text, but their numbers by value: `run-9` comes before `run-10`.
pub fn order(name: &str) -> Vec<u8> {
    let mut key = Vec::new();
    for run in name.as_bytes().chunk_by(|one, other| one.is_ascii_digit() == other.is_ascii_digit())
    {
        if run[0].is_ascii_digit() {
            key.extend(std::iter::repeat_n(b'0', 20_usize.saturating_sub(run.len())));
        }
        key.extend(run);
    }
    key
}
