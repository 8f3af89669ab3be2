//! An HTTP proxy, as a local process.

use std::net::{SocketAddr, TcpStream};
use std::process::Command;

use thadam_loopback::Port;

use crate::process::Process;
use crate::scratch::Scratch;
use crate::wait::wait_until;

/// The installed `tinyproxy` on a loopback port, killed on drop. Mark a test that uses it
/// `#[ignore = "needs tinyproxy"]`.
pub struct Tinyproxy {
    process: Process,
    port: Port,
    _folder: Scratch,
}

impl Tinyproxy {
    /// It tunnels to `port` on loopback, and nowhere else. `login` is a name and a password that
    /// it demands, of letters, digits, `-`, `.` and `_`.
    #[track_caller]
    pub fn start(port: u16, login: Option<(&str, &str)>) -> Self {
        let (folder, own) = (Scratch::default(), Port::reserve().expect("a loopback port is free"));
        let hosts = folder.write("hosts", "^127\\.0\\.0\\.1$\n");
        let mut config = format!(
            "Listen 127.0.0.1\nPort {}\nAllow 127.0.0.1\nConnectPort {port}\nFilter \"{}\"\n\
             FilterDefaultDeny Yes\nLogLevel Connect\nTimeout 600\n",
            own.address().port(),
            hosts.display()
        );
        if let Some((name, password)) = login {
            config += &format!("BasicAuth {name} {password}\n");
        }
        let config = folder.write("tinyproxy.conf", config);
        let mut process = Process::spawn(Command::new("tinyproxy").arg("-d").arg("-c").arg(config));
        wait_until("tinyproxy listens", || {
            assert!(process.is_running(), "tinyproxy did not start");
            TcpStream::connect(own.address()).is_ok()
        });
        Self { process, port: own, _folder: folder }
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// How many tunnels it has opened.
    pub fn tunnels(&self) -> usize {
        self.process.stdout().matches("Established connection").count()
    }
}
