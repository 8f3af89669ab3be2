//! TLS through the relay, and SASL through a gate, since the mock cluster has neither.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::thread;

use conformance::{Authority, Relay, Scratch};

use crate::mock::Mock;
use crate::reader::assert_all_in_order;
use crate::support::{KEYED, TestSink, readings};

const LOGIN: &str =
    "topic: readings, sasl: { mechanism: plain, username: edge, password_file: pw }";

/// Answers a client until it has logged in with PLAIN, and then joins it to `broker`.
fn gate(mut client: TcpStream, broker: SocketAddr, password: &str) -> io::Result<()> {
    const HANDSHAKE: u8 = 17;
    const API_VERSIONS: u8 = 18;
    const AUTHENTICATE: u8 = 36;
    let mut admitted = false;
    while !admitted {
        let mut length = [0; 4];
        client.read_exact(&mut length)?;
        let mut request = vec![0; u32::from_be_bytes(length) as usize];
        client.read_exact(&mut request)?;
        let mut response = request[4..8].to_vec();
        match request[1] {
            API_VERSIONS => {
                // Version 3: for each API its oldest and newest version.
                let apis = [(0, 3, 7), (1, 4, 4), (3, 4, 8), (22, 0, 1), (17, 1, 1), (36, 0, 0)];
                response.extend([0, 0, apis.len() as u8 + 1]);
                response
                    .extend(apis.iter().flat_map(|&(api, from, to)| [0, api, 0, from, 0, to, 0]));
                response.extend([0; 5]);
            }
            HANDSHAKE => response.extend(b"\0\0\0\0\0\x01\0\x05PLAIN"),
            AUTHENTICATE => {
                admitted = request.ends_with(format!("\0edge\0{password}").as_bytes());
                response.extend(if admitted {
                    &b"\0\0\0\0"[..]
                } else {
                    b"\0\x3a\0\x0dInvalid login"
                });
                response.extend([0; 4]);
            }
            api => panic!("request {api} came before the login"),
        }
        client.write_all(&[&(response.len() as u32).to_be_bytes(), &response[..]].concat())?;
    }
    let mut broker = TcpStream::connect(broker)?;
    let (mut answers, mut to_client) = (broker.try_clone()?, client.try_clone()?);
    thread::spawn(move || io::copy(&mut answers, &mut to_client));
    io::copy(&mut client, &mut broker).ok();
    broker.shutdown(Shutdown::Both)
}

#[test]
fn a_refused_login_is_fatal_and_a_corrected_password_heals_it() {
    let (mock, folder) = (Mock::new(1), Scratch::default());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, broker) = (listener.local_addr().unwrap(), mock.address());
    mock.advertise_port(address.port());
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            thread::spawn(move || gate(client, broker, " right "));
        }
    });

    let mut sink = TestSink::new(&folder, &address.to_string(), LOGIN);
    let failure = sink.open().unwrap_err();
    assert!(failure.is_fatal() && failure.message.contains("pw: No such file"), "{failure}");

    folder.write("pw", "hunter2\n");
    let failure = sink.open().unwrap_err();
    assert!(failure.is_fatal(), "{failure}");
    assert!(failure.message.contains("Invalid login"), "{failure}");
    assert!(
        failure.message.contains("`sasl.password_file`") && !failure.message.contains("hunter2")
    );

    folder.write("pw", " right \r\n");
    sink.open().unwrap();
    assert_eq!(sink.send(&readings(0..10)), []);
    mock.advertise_port(broker.port());
    assert_all_in_order(&mock.records(), 10);
}

#[test]
fn a_broker_without_sasl_is_a_failed_login_for_every_mechanism() {
    let (mock, folder) = (Mock::new(1), Scratch::default());
    folder.write("pw", "hunter2");
    for mechanism in ["plain", "scram-sha-256", "scram-sha-512"] {
        let keys = LOGIN.replace("plain", mechanism);
        let failure = TestSink::new(&folder, &mock.bootstrap(), &keys).open().unwrap_err();
        assert!(failure.is_fatal() && failure.message.contains("`sasl.mechanism`"), "{failure}");
    }
}

#[test]
fn the_ca_may_be_the_brokers_own_self_signed_certificate() {
    let (mock, folder) = (Mock::new(1), Scratch::default());
    let server = conformance::Identity::self_signed(&["127.0.0.1"]);
    let relay = Relay::start_tls(mock.address(), server.server_config(None, &[])).unwrap();
    mock.advertise(&relay);
    folder.write("ca.pem", &server.certificate);
    let keys = format!("{KEYED}, tls: {{ ca: ca.pem }}");
    let mut sink = TestSink::new(&folder, &relay.address().to_string(), &keys);
    sink.open().unwrap();
    assert_eq!(sink.send(&readings(0..10)), []);
}

#[test]
fn mutual_tls_works_and_an_unknown_authority_does_not() {
    let (mock, folder, authority) = (Mock::new(1), Scratch::default(), Authority::default());
    let server = authority.server(&["127.0.0.1"]).server_config(Some(&authority), &[]);
    let relay = Relay::start_tls(mock.address(), server).unwrap();
    mock.advertise(&relay);
    let client = authority.client("edge");
    folder.write("ca.pem", authority.pem());
    folder.write("cert.pem", &client.certificate);
    folder.write("key.pem", &client.key);
    let bootstrap = relay.address().to_string();

    // A bare `tls:` turns it on too.
    let failure =
        TestSink::new(&folder, &bootstrap, &format!("{KEYED}, tls: ")).open().unwrap_err();
    assert!(failure.message.contains("certificate verify failed"), "{failure}");

    let keys = format!("{KEYED}, tls: {{ ca: ca.pem, cert: cert.pem, key: key.pem }}");
    let mut sink = TestSink::new(&folder, &bootstrap, &keys);
    sink.open().unwrap();
    assert_eq!(sink.send(&readings(0..10)), []);
    assert_eq!(relay.last_handshake().unwrap().client_certificate, Some(client.der()));
    mock.advertise_port(mock.address().port());
    assert_all_in_order(&mock.records(), 10);
}
