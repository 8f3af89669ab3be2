//! `thadam passwd`.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, ErrorKind, IsTerminal, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use ring::rand::{SecureRandom, SystemRandom};
use rustix::process::{Signal, kill_current_process_group};
use rustix::termios::{
    LocalModes, OptionalActions, SpecialCodeIndex, Termios, tcgetattr, tcsetattr,
};
use thadam_plugin::command::{Command, CommandError, Console};

use super::passwords::{SALT_BYTES, hash};

/// Set or remove a login in the password file of an mqtt_listen source
#[derive(clap::Args)]
pub struct PasswdCommand {
    /// The password file, which is made if it is missing
    file: PathBuf,
    /// The login's name. Its password is asked for, or is the first line of standard input
    name: String,
    /// Remove the login
    #[arg(long)]
    delete: bool,
}

impl Command for PasswdCommand {
    const NAME: &'static str = "passwd";

    fn run(self, console: &mut Console<'_>) -> Result<(), CommandError> {
        let Self { file, name, delete } = self;
        let is_odd = name.contains(|char: char| char == ':' || char.is_control());
        if name.is_empty() || name.starts_with('#') || name.trim() != name || is_odd {
            return Err(CommandError::usage(
                "a name has no colon or control character, starts with no `#`, and has no space at its ends",
            ));
        }
        let entry = (!delete).then(new_hash).transpose()?.map(|hash| format!("{name}:{hash}"));

        let shown = file.display();
        let failed = |error| CommandError::failed(format!("cannot change {shown}: {error}"));
        let path =
            fs::canonicalize(&file).or_else(|_| std::path::absolute(&file)).map_err(failed)?;
        // The folder is locked, since the file is replaced.
        let folder = File::open(path.parent().unwrap_or(&path)).map_err(failed)?;
        folder.lock().map_err(failed)?;
        let old = match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            read => read.map_err(failed)?,
        };
        let is_other = |line: &&str| line.trim().split(':').next() != Some(&name);
        if delete && old.lines().all(|line| is_other(&line)) {
            return Err(CommandError::failed(format!("{shown} has no login `{name}`")));
        }
        let lines = old.lines().filter(is_other).chain(entry.as_deref());
        let new: String = lines.flat_map(|line| [line, "\n"]).collect();
        replace(&path, &new).and_then(|()| folder.sync_all()).map_err(failed)?;
        let done = if delete { "removed" } else { "set the password of" };
        console.line(format_args!("{done} `{name}` in {shown}"))
    }
}

fn new_hash() -> Result<String, CommandError> {
    let read = |prompt| {
        read_password(prompt)
            .map_err(|error| CommandError::failed(format!("cannot read the password: {error}")))
    };
    let password = read("Password: ")?;
    if password.is_empty() {
        return Err(CommandError::usage("the password is empty: type it, or pipe it in"));
    }
    if io::stdin().is_terminal() && read("Again: ")? != password {
        return Err(CommandError::failed("the two passwords differ, so nothing was changed"));
    }
    let mut salt = [0; SALT_BYTES];
    let filled = SystemRandom::new().fill(&mut salt);
    filled.map_err(|_| CommandError::failed("the system gives no random numbers"))?;
    Ok(hash(&password, &salt))
}

/// A terminal is prompted, and does not show what is typed.
fn read_hidden(terminal: &Termios, prompt: &str) -> io::Result<Vec<u8>> {
    let stdin = io::stdin();
    // Ctrl-C ends the line, and its signal is sent only when the terminal has its echo back.
    let interrupt = terminal.special_codes[SpecialCodeIndex::VINTR];
    let mut hidden = terminal.clone();
    hidden.local_modes.remove(LocalModes::ECHO | LocalModes::ISIG);
    hidden.local_modes.insert(LocalModes::ECHONL | LocalModes::ICANON);
    hidden.special_codes[SpecialCodeIndex::VEOL] = interrupt;
    tcsetattr(&stdin, OptionalActions::Now, &hidden)?;
    io::stderr().write_all(prompt.as_bytes()).ok();
    let line = stdin.lock().fill_buf().map(<[u8]>::to_vec);
    tcsetattr(&stdin, OptionalActions::Now, terminal)?;
    let line = line?;
    stdin.lock().consume(line.len());
    if line.last() == Some(&interrupt) {
        kill_current_process_group(Signal::INT)?;
        return Err(ErrorKind::Interrupted.into());
    }
    Ok(line)
}

fn read_password(prompt: &str) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    match tcgetattr(io::stdin()) {
        Ok(terminal) => line = read_hidden(&terminal, prompt)?,
        Err(_) => _ = io::stdin().lock().read_until(b'\n', &mut line)?,
    }
    for ending in *b"\n\r" {
        line.pop_if(|last| *last == ending);
    }
    Ok(line)
}

/// A running listener sees the old file or the new one, and can read it if it could before.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let beside = path.with_added_extension("new");
    fs::remove_file(&beside).ok();
    let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&beside)?;
    if let Ok(old) = path.metadata() {
        fchown(&file, Some(old.uid()), Some(old.gid()))?;
        file.set_permissions(old.permissions())?;
    }
    file.write_all(text.as_bytes())?;
    file.sync_all()?;
    fs::rename(beside, path)
}
