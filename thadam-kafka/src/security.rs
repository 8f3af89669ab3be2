//! TLS and the login. Their files are read again for each producer.

use std::path::PathBuf;

use rdkafka::ClientConfig;
use schemars::JsonSchema;
use serde::Deserialize;
use thadam_plugin::Setup;
use thadam_plugin::secret::{self, CredentialFile};

use crate::client;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "KafkaTls")]
pub struct Tls {
    /// A PEM file of the roots to trust, in place of the platform's.
    ca: Option<PathBuf>,
    /// A PEM file with a client certificate. Requires `key`.
    cert: Option<PathBuf>,
    /// A PEM file with that certificate's private key.
    key: Option<PathBuf>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sasl {
    /// How the login is proved.
    mechanism: Mechanism,
    /// The login's name.
    username: String,
    /// A file that holds the password.
    password_file: PathBuf,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
enum Mechanism {
    #[serde(rename = "plain")]
    Plain,
    #[serde(rename = "scram-sha-256")]
    ScramSha256,
    #[serde(rename = "scram-sha-512")]
    ScramSha512,
}

pub struct Security {
    tls: Option<TlsFiles>,
    sasl: Option<Login>,
}

struct TlsFiles {
    ca: Option<CredentialFile>,
    cert: Option<CredentialFile>,
    key: Option<CredentialFile>,
}

struct Login {
    mechanism: Mechanism,
    username: String,
    password_file: CredentialFile,
}

/// A file that cannot be used now, by its key in the config.
pub struct Unusable {
    pub key: &'static str,
    pub problem: String,
}

impl Security {
    pub fn new(tls: Option<Tls>, sasl: Option<Sasl>, setup: &mut Setup<'_>) -> Self {
        let tls = tls.map(|tls| {
            if tls.cert.is_some() != tls.key.is_some() {
                setup.error("tls", "`cert` and `key` go together");
            }
            let file = |path: Option<PathBuf>| path.map(|path| setup.credential_file(&path));
            TlsFiles { ca: file(tls.ca), cert: file(tls.cert), key: file(tls.key) }
        });
        let sasl = sasl.map(|sasl| {
            if sasl.username.is_empty() || sasl.username.contains('\0') {
                setup.error("sasl.username", "must not be empty, or hold a NUL");
            }
            if sasl.mechanism == Mechanism::Plain && tls.is_none() {
                setup.warn("sasl.mechanism", "`plain` sends the password unencrypted; add `tls`");
            }
            let password_file = setup.credential_file(&sasl.password_file);
            Login { mechanism: sasl.mechanism, username: sasl.username, password_file }
        });
        Self { tls, sasl }
    }

    /// Reports each file that a producer with these settings could not use.
    pub fn check(&self, settings: &ClientConfig, setup: &mut Setup<'_>) {
        let mut settings = settings.clone();
        let password = self.sasl.as_ref().and_then(|sasl| sasl.password().err());
        let mut unusable: Vec<Unusable> = self.tls.iter().flat_map(TlsFiles::unreadable).collect();
        let has_properties = settings.config_map().keys().any(|name| name.starts_with("ssl."));
        if let Some(tls) = &self.tls
            && (has_properties || tls.files().next().is_some())
            && unusable.is_empty()
        {
            tls.apply(settings.set("security.protocol", "ssl"));
            unusable.extend(client::check_settings(&settings).err().map(|why| self.blame(&why)));
        }
        for Unusable { key, problem } in unusable.into_iter().chain(password) {
            setup.unusable(key, problem);
        }
    }

    pub fn apply(&self, settings: &mut ClientConfig) -> Result<(), Unusable> {
        let protocol = match (&self.sasl, &self.tls) {
            (None, None) => "plaintext",
            (None, Some(_)) => "ssl",
            (Some(_), None) => "sasl_plaintext",
            (Some(_), Some(_)) => "sasl_ssl",
        };
        settings.set("security.protocol", protocol);
        if let Some(tls) = &self.tls {
            tls.unreadable().next().map_or(Ok(()), Err)?;
            tls.apply(settings);
        }
        if let Some(sasl) = &self.sasl {
            let mechanism = match sasl.mechanism {
                Mechanism::Plain => "PLAIN",
                Mechanism::ScramSha256 => "SCRAM-SHA-256",
                Mechanism::ScramSha512 => "SCRAM-SHA-512",
            };
            settings
                .set("sasl.mechanism", mechanism)
                .set("sasl.username", &sasl.username)
                .set("sasl.password", sasl.password()?);
        }
        Ok(())
    }

    /// Finds the file behind librdkafka's reason for not making a producer.
    pub fn blame(&self, why: &str) -> Unusable {
        // This reason repeats the path, which may be a secret that was put there by mistake.
        if why.starts_with("Failed to open ssl.keystore.location") {
            let problem = "cannot read the file that `ssl.keystore.location` names".to_owned();
            return Unusable { key: "properties.ssl.keystore.location", problem };
        }
        let why = why.replace("Private key check", "ssl.key.location");
        let culprit = self.tls.iter().flat_map(TlsFiles::files).find_map(|(key, property, path)| {
            let cause = why.strip_prefix(property)?.trim_start_matches(" failed: ");
            let problem = format!(
                "cannot use {path}: {cause}; it must be PEM, and a key must be unencrypted and match \
                 its certificate"
            );
            Some(Unusable { key, problem })
        });
        let problem = format!("cannot make a producer: {why}; check `tls` and `properties`");
        culprit.unwrap_or(Unusable { key: "tls", problem })
    }
}

impl TlsFiles {
    /// Each file, after its key in the config and its property in librdkafka.
    fn files(&self) -> impl Iterator<Item = (&'static str, &'static str, &CredentialFile)> {
        [
            ("tls.ca", "ssl.ca.location", &self.ca),
            ("tls.cert", "ssl.certificate.location", &self.cert),
            ("tls.key", "ssl.key.location", &self.key),
        ]
        .into_iter()
        .filter_map(|(key, property, path)| Some((key, property, path.as_ref()?)))
    }

    fn unreadable(&self) -> impl Iterator<Item = Unusable> {
        self.files().filter_map(|(key, _, path)| {
            Some(Unusable { key, problem: secret::read_file(path).err()? })
        })
    }

    fn apply(&self, settings: &mut ClientConfig) {
        // The OpenSSL that is built in reads these variables, but does not know where a platform
        // keeps its roots. librdkafka does, but when told to look there it ignores the variables.
        let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
        if !is_set("SSL_CERT_FILE") && !is_set("SSL_CERT_DIR") {
            settings.set("ssl.ca.location", "probe");
        }
        for (_, property, path) in self.files() {
            settings.set(property, path.path().to_string_lossy());
        }
    }
}

impl Login {
    fn password(&self) -> Result<String, Unusable> {
        let unusable = |problem| Unusable { key: "sasl.password_file", problem };
        let password = secret::read_password(&self.password_file).map_err(unusable)?;
        if password.is_empty() || password.contains('\0') {
            let file = &self.password_file;
            return Err(unusable(format!(
                "{file} is empty or holds a NUL: put the password in it"
            )));
        }
        Ok(password)
    }
}
