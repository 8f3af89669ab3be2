//! With a client that shares no code with the listener.

use std::process::Command;

use conformance::{Authority, Output, Scratch};

use crate::support::*;

/// The answer's status, or `000` if there is none.
fn curl(listening: &Listening, scheme: &str, arguments: &[&str]) -> String {
    let mut command = Command::new("curl");
    command
        .args(["--disable", "--silent", "--noproxy", "*", "--output", "answer"])
        .args(["--write-out", "%{http_code}"])
        .args(arguments)
        .arg(format!("{scheme}://{}/robots/r1", listening.port.address()))
        .current_dir(listening.folder.root());
    Output::of(&mut command, "").stdout
}

#[test]
#[ignore = "needs curl"]
fn curl_posts_and_uploads_in_each_of_its_ways() {
    let listening = Listening::start("max_message_bytes: 3MiB");
    // Above 1 MiB, curl asks before it sends.
    listening.folder.write("large", padded(1, 2 << 20));
    listening.folder.write("too-large", padded(9, 4 << 20));
    listening.folder.write("gzip", gzip(reading(2)));
    for (arguments, status) in [
        (&["-d", &reading(0)][..], "204"),
        (&["-T", "large"], "204"),
        (&["-T", "too-large"], "413"),
        (&["--data-binary", "@gzip", "-H", "Content-Encoding: gzip"], "204"),
        (&["-d", &reading(3), "-H", "Transfer-Encoding: chunked"], "204"),
        (&["-d", &reading(4), "--http1.0"], "204"),
        (&["-d", &reading(5), "--http2"], "204"),
        (&[], "405"),
    ] {
        assert_eq!(curl(&listening, "http", arguments), status, "{arguments:?}");
    }
    assert_eq!(listening.delivered(6, "n"), ["0", "1", "2", "3", "4", "5"]);
}

#[test]
#[ignore = "needs curl"]
fn curl_needs_both_its_certificate_and_the_token() {
    let (folder, authority) = (Scratch::default(), Authority::default());
    let (server, client) = (authority.server(&["127.0.0.1"]), authority.client("edge"));
    folder.write("ca.pem", authority.pem());
    folder.write("server.pem", server.certificate + &server.key);
    folder.write("client.pem", client.certificate + &client.key);
    folder.write("token", "secret\n");
    let keys = "token_file: token, tls: { cert: server.pem, key: server.pem, client_ca: ca.pem }";
    let listening = Listening::start_in(folder, keys);
    let post = |n, login: &[&str]| {
        curl(&listening, "https", &[&["--cacert", "ca.pem", "-d", &reading(n)], login].concat())
    };
    assert_eq!(post(0, &["--oauth2-bearer", "secret"]), "000");
    assert_eq!(post(1, &["--cert", "client.pem"]), "401");
    assert_eq!(post(2, &["--cert", "client.pem", "--oauth2-bearer", "secret"]), "204");
    assert_eq!(listening.delivered(1, "n"), ["2"]);
}
