//! PgBouncer, as a local process.

use std::net::{SocketAddr, TcpStream};
use std::process::Command;

use conformance::{Port, Postgres, Process, Scratch, wait_until};

use crate::support::PASSWORD;

/// In transaction mode, with TLS and SCRAM on both sides. It resets the server's session after each
/// transaction, so nothing that a client left there can work by luck.
pub struct PgBouncer {
    _process: Process,
    port: Port,
}

impl PgBouncer {
    /// `folder` has the files that [`secure`](crate::support::secure) left.
    pub fn start(server: &Postgres, folder: &Scratch) -> Self {
        let port = Port::reserve().unwrap();
        folder.write("users", format!("\"thadam\" \"{PASSWORD}\"\n"));
        let config = format!(
            "[databases]
thadam = host=127.0.0.1 port={}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {}
unix_socket_dir =
pool_mode = transaction
server_reset_query_always = 1
auth_type = scram-sha-256
auth_file = users
client_tls_sslmode = require
client_tls_cert_file = server.crt
client_tls_key_file = server.key
server_tls_sslmode = require
",
            server.address().port(),
            port.address().port()
        );
        folder.write("pgbouncer.ini", config);
        let mut command = Command::new("/usr/sbin/pgbouncer");
        if rustix::process::getuid().is_root() {
            command.args(["--user", "postgres"]);
        }
        let process = Process::spawn(command.arg("pgbouncer.ini").current_dir(folder.root()));
        wait_until("PgBouncer listens", || TcpStream::connect(port.address()).is_ok());
        Self { _process: process, port }
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }
}
