//! What an error means: whose fault it is, and what to tell the operator.

use std::error::Error as _;
use std::io;

use thadam_plugin::net::{Address, explain_tls_error};
use thadam_plugin::units::Span;
use thadam_plugin::{Failure, Severity};
use tokio_postgres::error::DbError;

/// A server's message can quote a whole row.
const LONGEST_REASON: usize = 500;

/// The SQLSTATEs by which a trigger can say that the row may be taken later.
const TRY_AGAIN: [&str; 6] = ["08", "25006", "40", "53", "55P03", "57"];

/// Why a request has no result.
pub enum RequestError {
    /// The server answered with an error, or the connection failed.
    Client(tokio_postgres::Error),
    /// Nothing moved for this long.
    Silence(Span),
    /// The table does not fit, and this is what to do about it.
    Unfit(String),
}

impl RequestError {
    fn answer(&self) -> Option<&DbError> {
        if let Self::Client(error) = self { error.as_db_error() } else { None }
    }

    /// Whether the server gave an SQLSTATE that starts with one of these.
    fn is(&self, starts: &[&str]) -> bool {
        let code = self.answer().map(|answer| answer.code().code());
        code.is_some_and(|code| starts.iter().any(|start| code.starts_with(start)))
    }

    /// Whether it came from one of these functions of the server's. That tells apart errors with
    /// one SQLSTATE, in whatever language the server words them.
    fn is_from(&self, routines: &[&str]) -> bool {
        self.answer().and_then(DbError::routine).is_some_and(|it| routines.contains(&it))
    }

    /// Whether a row may be to blame: for a value, a constraint, a size, a trigger or a policy.
    /// 21000 is two rows with keys that only the server takes for equal.
    pub fn is_refusal(&self) -> bool {
        // `RAISE` may give any code, and a policy's refusal has that of a missing grant.
        self.is(&["21000", "22", "23", "38", "54", "P0"])
            || self.is_from(&["exec_stmt_raise", "ExecWithCheckOptions"]) && !self.is(&TRY_AGAIN)
    }

    /// It has the code of a failed check.
    pub fn is_missing_partition(&self) -> bool {
        self.is(&["23514"]) && self.is_from(&["ExecFindPartition", "ExecPartitionCheckEmitError"])
    }

    /// Whether the table may have been dropped or altered since it was looked at.
    pub fn is_outdated(&self) -> bool {
        self.is(&["42", "3F"]) && !self.is_refusal()
    }

    /// Whether another client made the same table or column first.
    pub fn is_duplicate(&self) -> bool {
        self.is(&["23505", "42P07", "42701", "42710"])
    }

    /// Whether a smaller statement might have ended in time.
    pub fn is_timeout(&self) -> bool {
        matches!(self, Self::Silence(_)) || self.is(&["57014"])
    }

    /// In the server's words, if it gave any.
    pub fn reason(&self) -> String {
        let error = match self {
            Self::Client(error) => error,
            Self::Silence(span) => return format!("nothing moved for {span}"),
            Self::Unfit(advice) => return advice.clone(),
        };
        let Some(answer) = error.as_db_error() else {
            return error.source().map_or(error.to_string(), |cause| format!("{error}: {cause}"));
        };
        let mut reason = answer.message().to_owned();
        reason.extend(answer.detail().into_iter().flat_map(|detail| [": ", detail]));
        reason.truncate(reason.floor_char_boundary(LONGEST_REASON));
        format!("{reason} (SQLSTATE {})", answer.code().code())
    }

    /// `doing` follows "cannot", as in "write to the table".
    pub fn failure(&self, doing: &str, server: &Address) -> Failure {
        if let Self::Client(error) = self
            && let Some(cause) = error.source().and_then(|it| it.downcast_ref::<io::Error>())
            && let Some(failure) = explain_tls_error(cause, server)
        {
            return failure;
        }
        let reason = self.reason();
        let (severity, advice) = match self {
            Self::Unfit(_) => (Severity::Fatal, ""),
            _ if self.is_bad_login(&reason) => (
                Severity::Fatal,
                "; check `url`, `password_file` and `tls` against the server's pg_hba.conf",
            ),
            _ if self.is(&["42501"]) => (
                Severity::Fatal,
                "; the role needs SELECT, INSERT and UPDATE on the table, CREATE on its schema to \
                 make it, and to own it to add a column",
            ),
            _ if self.is_missing_partition() => (Severity::Fatal, "; create that partition"),
            _ if self.is(&["3D", "3F"]) => (Severity::Fatal, "; create it"),
            _ if self.is(&["0A", "42", "54", "55000"]) => (Severity::Fatal, ""),
            _ if self.is(&["53100"]) => (Severity::Transient, "; make room on the server's disk"),
            _ => (Severity::Transient, ""),
        };
        Failure::new(severity, format!("cannot {doing} at {server}: {reason}{advice}"))
    }

    /// PgBouncer has one code for all its errors, and the client library shows none for its own.
    fn is_bad_login(&self, reason: &str) -> bool {
        const POOLER: [&str; 4] =
            ["authentication failed", "no such user", "no such database", "SSL required"];
        const LIBRARY: [&str; 2] = ["invalid configuration", "authentication error"];
        self.is(&["28"])
            || self.is(&["08P01"]) && POOLER.iter().any(|words| reason.contains(words))
            || self.answer().is_none() && LIBRARY.iter().any(|words| reason.starts_with(words))
    }
}
