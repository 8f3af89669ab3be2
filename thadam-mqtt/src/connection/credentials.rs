//! Passwords and certificates. They are read at every connect, so that they can be replaced.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use thadam_core::plugin::Failure;

use super::tls::{Connector, Tls};

/// Several times a bundle of every public CA.
const LARGEST_FILE: u64 = 4 << 20;

pub(super) struct Credentials {
    login: Option<Login>,
    tls: Option<Tls>,
    have_loaded: bool,
}

pub(super) struct Login {
    pub username: String,
    pub password_file: PathBuf,
}

pub(super) struct Loaded {
    /// The username and the password.
    pub login: Option<(String, String)>,
    pub tls: Option<Connector>,
}

impl Credentials {
    pub fn new(login: Option<Login>, tls: Option<Tls>) -> Self {
        Self { login, tls, have_loaded: false }
    }

    pub fn load(&mut self) -> Result<Loaded, Failure> {
        let loaded = self.read();
        self.have_loaded |= loaded.is_ok();
        // Files that were good before are most likely being replaced, one after the other.
        loaded.map_err(if self.have_loaded { Failure::transient } else { Failure::fatal })
    }

    fn read(&self) -> Result<Loaded, String> {
        let login = match &self.login {
            Some(login) => Some((login.username.clone(), login.password()?)),
            None => None,
        };
        let tls = self.tls.as_ref().map(Tls::load).transpose();
        Ok(Loaded { login, tls: tls.map_err(|unusable| unusable.problem)? })
    }
}

impl Login {
    pub fn password(&self) -> Result<String, String> {
        let file = self.password_file.display();
        let bytes = read_file(&self.password_file)?;
        let text = std::str::from_utf8(&bytes)
            .map_err(|_| format!("the password in {file} is not UTF-8: save it as UTF-8"))?;
        let password = text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(text);
        if password.len() > u16::MAX.into() {
            return Err(format!("{file} is too long for a password: the most is 65535 bytes"));
        }
        Ok(password.to_owned())
    }
}

pub(super) fn read_file(path: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    if bytes.len() as u64 > LARGEST_FILE {
        return Err(format!("{} is over 4 MiB: is it the right file?", path.display()));
    }
    Ok(bytes)
}
