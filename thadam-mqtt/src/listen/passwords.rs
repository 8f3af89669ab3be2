//! Mosquitto's password file: a `NAME:HASH` on each line.

use std::collections::HashMap;
use std::num::NonZeroU32;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::digest::{SHA512, SHA512_OUTPUT_LEN, digest};
use ring::pbkdf2::{self, PBKDF2_HMAC_SHA512};
use subtle::ConstantTimeEq;

/// As Mosquitto 2.1. More would keep a fleet that reconnects at once waiting.
const ROUNDS: NonZeroU32 = NonZeroU32::new(1000).unwrap();

/// The only size that Mosquitto 2.0 reads.
pub const SALT_BYTES: usize = 12;

pub struct Passwords(HashMap<String, Hash>);

#[derive(PartialEq, Eq)]
pub struct Hash {
    /// Of PBKDF2, for `$7$`. `$6$` is one SHA-512.
    rounds: Option<NonZeroU32>,
    salt: Vec<u8>,
    digest: Vec<u8>,
}

/// The lines that are neither empty nor comments, with their numbers.
pub fn entries(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim));
    lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
}

impl Passwords {
    /// An error names the line, and never quotes it.
    pub fn parse(text: &str) -> Result<Self, String> {
        let entry = |(number, line): (usize, &str)| {
            let (name, hash) = line.split_once(':').unwrap_or_default();
            let problem = match hash.starts_with("$argon2") {
                true => "is hashed with Argon2, which is not supported",
                false => "is not a name and a hashed password",
            };
            let hash = Hash::parse(hash).ok_or_else(|| {
                format!("line {number} {problem}: set that password with `thadam passwd`")
            })?;
            Ok((name.to_owned(), hash))
        };
        entries(text).map(entry).collect::<Result<_, _>>().map(Self)
    }

    pub fn of(&self, name: &str) -> Option<&Hash> {
        self.0.get(name)
    }

    /// Takes as long for an unknown name, so that the time tells nobody which names exist.
    pub fn admit(&self, name: &str, password: &[u8]) -> bool {
        let known = self.of(name);
        let hash = known.or_else(|| self.0.values().next());
        hash.is_some_and(|hash| hash.is_of(password)) && known.is_some()
    }
}

/// What follows the colon, for a new password.
pub fn hash(password: &[u8], salt: &[u8]) -> String {
    let mut digest = [0; SHA512_OUTPUT_LEN];
    pbkdf2::derive(PBKDF2_HMAC_SHA512, ROUNDS, salt, password, &mut digest);
    format!("$7${ROUNDS}${}${}", STANDARD.encode(salt), STANDARD.encode(digest))
}

impl Hash {
    fn parse(text: &str) -> Option<Self> {
        let (rounds, salt, digest) = match text.split('$').collect::<Vec<_>>()[..] {
            ["", "6", salt, digest] => (None, salt, digest),
            ["", "7", rounds, salt, digest] => (Some(rounds.parse().ok()?), salt, digest),
            _ => return None,
        };
        let digest = STANDARD.decode(digest).ok().filter(|it| it.len() == SHA512_OUTPUT_LEN)?;
        Some(Self { rounds, salt: STANDARD.decode(salt).ok()?, digest })
    }

    fn is_of(&self, password: &[u8]) -> bool {
        let Self { rounds, salt, digest: expected } = self;
        match *rounds {
            Some(rounds) => {
                pbkdf2::verify(PBKDF2_HMAC_SHA512, rounds, salt, password, expected).is_ok()
            }
            None => digest(&SHA512, &[password, salt].concat()).as_ref().ct_eq(expected).into(),
        }
    }
}
