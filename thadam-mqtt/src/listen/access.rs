//! The password file and the ACL file, as they are now.

use std::path::Path;
use std::sync::Arc;

use thadam_plugin::listen::Reloaded;
use thadam_plugin::secret::{CredentialFile, read_file};
use thadam_plugin::{Failure, Setup};

use super::acl::Acl;
use super::passwords::Passwords;

pub struct AccessFiles {
    passwords: Option<CredentialFile>,
    acl: Option<CredentialFile>,
    allow_anonymous: bool,
}

pub struct Access {
    passwords: Option<Reloaded<Passwords>>,
    acl: Option<Reloaded<Acl>>,
    pub allow_anonymous: bool,
}

type Parse<T> = fn(&str) -> Result<T, String>;

fn load<T>(file: &CredentialFile, parse: Parse<T>) -> Result<T, String> {
    parse(&String::from_utf8_lossy(&read_file(file)?)).map_err(|why| format!("in {file}, {why}"))
}

fn watch<T: 'static>(file: &CredentialFile, parse: Parse<T>) -> Result<Reloaded<T>, Failure> {
    let file = file.clone();
    Reloaded::new(vec![file.clone()], move || load(&file, parse))
}

impl AccessFiles {
    pub fn check(
        passwords: Option<&Path>,
        acl: Option<&Path>,
        allow_anonymous: bool,
        setup: &mut Setup<'_>,
    ) -> Self {
        let [passwords, acl] = [passwords, acl].map(|path| Some(setup.credential_file(path?)));
        if let Some(Err(problem)) = passwords.as_ref().map(|file| load(file, Passwords::parse)) {
            setup.unusable("password_file", problem);
        }
        match acl.as_ref().map(|file| load(file, Acl::parse)) {
            Some(Err(problem)) => setup.unusable("acl_file", problem),
            Some(Ok(acl)) if acl.names_users() && passwords.is_none() => setup.warn(
                "acl_file",
                "without `password_file` every client is anonymous, so no `user` line applies",
            ),
            _ => {}
        }
        Self { passwords, acl, allow_anonymous }
    }

    pub fn open(&self) -> Result<Access, Failure> {
        Ok(Access {
            passwords: self.passwords.as_ref().map(|it| watch(it, Passwords::parse)).transpose()?,
            acl: self.acl.as_ref().map(|file| watch(file, Acl::parse)).transpose()?,
            allow_anonymous: self.allow_anonymous,
        })
    }
}

impl Access {
    pub fn passwords(&mut self) -> Option<Arc<Passwords>> {
        self.passwords.as_mut().map(Reloaded::current)
    }

    pub fn acl(&mut self) -> Option<Arc<Acl>> {
        self.acl.as_mut().map(Reloaded::current)
    }
}
