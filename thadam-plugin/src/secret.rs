//! Files that hold passwords, keys and certificates. No error repeats what is in one.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use subtle::ConstantTimeEq;

/// Several times a bundle of every public CA.
const LARGEST_FILE: u64 = 4 << 20;

/// Far more than any password or token, and what a length of two bytes can hold.
const LONGEST_PASSWORD: usize = u16::MAX as usize;

const LONGEST_TOKEN: usize = 8 << 10;

/// The file that a key such as `password_file` names. [`crate::Setup::credential_file`] makes one.
///
/// It is an easy slip to give such a key the secret itself, as in `password_file: ${file:secret}`.
/// So this displays as its path only if the path is written in the config, and else as the
/// reference that is written there.
#[derive(Clone)]
pub struct CredentialFile {
    path: PathBuf,
    /// What is shown in place of a path that may be a secret.
    alias: Option<String>,
}

impl CredentialFile {
    /// `reference` is the config's text, if `path` was resolved from it.
    #[doc(hidden)]
    pub fn new(path: PathBuf, reference: Option<&str>) -> Self {
        let is_pasted_pem = path.to_string_lossy().contains("-----BEGIN");
        let alias = reference.or(is_pasted_pem.then_some("(PEM text)")).map(str::to_owned);
        Self { path, alias }
    }

    /// For a library that opens the file itself. Keep it out of messages.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl fmt::Display for CredentialFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.alias {
            Some(alias) => f.write_str(alias),
            None => write!(f, "{}", self.path.display()),
        }
    }
}

impl fmt::Debug for CredentialFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The file's bytes, or what to tell the user.
pub fn read_file(file: &CredentialFile) -> Result<Vec<u8>, String> {
    let advice = match file.alias {
        Some(_) => "; the key takes the path of a file, not what the file holds",
        None => "",
    };
    let mut bytes = Vec::new();
    File::open(&file.path)
        .and_then(|opened| opened.take(LARGEST_FILE + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot read {file}: {error}{advice}"))?;
    if bytes.len() as u64 > LARGEST_FILE {
        return Err(format!("{file} is over 4 MiB: is it the right file?"));
    }
    Ok(bytes)
}

/// The file's text, less its trailing line ending and nothing else.
pub fn read_password(file: &CredentialFile) -> Result<String, String> {
    let bytes = read_file(file)?;
    let text = std::str::from_utf8(&bytes)
        .map_err(|_| format!("the password in {file} is not UTF-8: save it as UTF-8"))?;
    let password = text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(text);
    if password.len() > LONGEST_PASSWORD {
        return Err(format!(
            "{file} is too long for a password: the most is {LONGEST_PASSWORD} bytes"
        ));
    }
    Ok(password.to_owned())
}

/// A bearer token: the file's one line, less any space around it.
pub fn read_token(file: &CredentialFile) -> Result<String, String> {
    let text = String::from_utf8(read_file(file)?);
    let cause = match text.as_ref().map(|text| text.trim_start_matches('\u{feff}').trim_ascii()) {
        Err(_) => "it is not UTF-8 text",
        Ok("") => "it is empty",
        Ok(token) if token.contains('\n') => "it has more than one line",
        Ok(token) if token.len() > LONGEST_TOKEN => "it is larger than the limit of 8 KiB",
        Ok(token) => return Ok(token.to_owned()),
    };
    Err(format!("cannot read a token from {file}: {cause}"))
}

/// Whether the value of an HTTP `Authorization` header offers `token`. The time that this takes
/// does not show how much of it was right.
pub fn bears_token(authorization: &[u8], token: &str) -> bool {
    authorization.split_at_checked("Bearer ".len()).is_some_and(|(scheme, offered)| {
        scheme.eq_ignore_ascii_case(b"Bearer ")
            && offered.trim_ascii().ct_eq(token.as_bytes()).into()
    })
}
