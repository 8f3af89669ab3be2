//! What the runtime is told about an I/O error.

use std::fmt::Display;
use std::io::{self, ErrorKind};

use thadam_plugin::{Failure, Severity};

pub fn failure(action: &str, place: impl Display, error: &io::Error) -> Failure {
    let (severity, advice) = match error.kind() {
        ErrorKind::PermissionDenied => (Severity::Fatal, "; give this user access to it"),
        ErrorKind::IsADirectory | ErrorKind::NotADirectory => (Severity::Fatal, "; correct `path`"),
        ErrorKind::InvalidData => (Severity::Fatal, ""),
        ErrorKind::NotFound => (Severity::Transient, "; create it, or correct `path`"),
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            (Severity::DiskFull, "; free some space there")
        }
        _ => (Severity::Transient, ""),
    };
    Failure::new(severity, format!("cannot {action} {place}: {error}{advice}"))
}

#[cfg(test)]
mod tests {
    use rustix::io::Errno;

    use super::*;

    #[test]
    fn only_a_full_disk_or_quota_asks_the_wal_for_space() {
        let severity = |errno: Errno| failure("write to", "out", &errno.into()).severity;
        assert_eq!([Errno::NOSPC, Errno::DQUOT].map(severity), [Severity::DiskFull; 2]);
        assert_eq!([Errno::FBIG, Errno::IO].map(severity), [Severity::Transient; 2]);
    }
}
