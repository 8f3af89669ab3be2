//! Passwords and certificates. They are read at every connect, so that they can be replaced.

use std::io;
use std::path::Path;

use tokio::net::TcpStream;

use super::stream::Stream;
use super::tls::{Connector, Tls};
use crate::failure::Failure;
use crate::secret::{CredentialFile, read_password};
use crate::setup::Setup;

/// The files with which a plugin logs in to its server, and checks who that is.
pub struct Credentials {
    password_file: Option<CredentialFile>,
    tls: Option<Tls>,
    have_loaded: bool,
}

/// What the files of some [`Credentials`] held. It serves one connect.
pub struct Secrets {
    password: Option<String>,
    tls: Option<Connector>,
}

/// Resolves the file of a password or a token, and reports at `key` what is wrong with it now.
pub fn check_password_file(setup: &mut Setup<'_>, key: &str, path: &Path) -> CredentialFile {
    let file = setup.credential_file(path);
    match read_password(&file) {
        Err(problem) => setup.unusable(key, problem),
        Ok(password) if password.starts_with('\u{feff}') => setup.warn(
            key,
            "the file starts with a byte order mark, which counts as part of the password",
        ),
        Ok(_) => {}
    }
    file
}

impl Credentials {
    pub fn new(password_file: Option<CredentialFile>, tls: Option<Tls>) -> Self {
        Self { password_file, tls, have_loaded: false }
    }

    /// Reads the files. A failure is fatal only if they have never been usable.
    pub fn load(&mut self) -> Result<Secrets, Failure> {
        let secrets = self.read();
        self.have_loaded |= secrets.is_ok();
        // Files that were good before are most likely being replaced, one after the other.
        secrets.map_err(if self.have_loaded { Failure::transient } else { Failure::fatal })
    }

    fn read(&self) -> Result<Secrets, String> {
        let password = self.password_file.as_ref().map(read_password).transpose()?;
        let tls = self.tls.as_ref().map(Tls::load).transpose();
        Ok(Secrets { password, tls: tls.map_err(|unusable| unusable.problem)? })
    }
}

impl Secrets {
    pub fn password(&self) -> Option<&str> {
        self.password.as_deref()
    }

    /// Whether TLS tells the server which name is wanted.
    pub fn names_server(&self) -> bool {
        self.tls.as_ref().is_some_and(Connector::names_server)
    }

    /// Starts TLS on `socket`, if the credentials have it.
    pub async fn secure(&self, socket: TcpStream) -> io::Result<Stream> {
        Ok(match &self.tls {
            Some(tls) => Stream::new(tls.connect(socket).await?),
            None => Stream::new(socket),
        })
    }
}
