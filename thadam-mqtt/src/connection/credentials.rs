//! Passwords and certificates. They are read at every connect, so that they can be replaced.

use thadam_plugin::Failure;
use thadam_plugin::secret::{CredentialFile, read_password};

use super::tls::{Connector, Tls};

pub(super) struct Credentials {
    login: Option<Login>,
    tls: Option<Tls>,
    have_loaded: bool,
}

pub(super) struct Login {
    pub username: String,
    pub password_file: CredentialFile,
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
            Some(login) => Some((login.username.clone(), read_password(&login.password_file)?)),
            None => None,
        };
        let tls = self.tls.as_ref().map(Tls::load).transpose();
        Ok(Loaded { login, tls: tls.map_err(|unusable| unusable.problem)? })
    }
}
