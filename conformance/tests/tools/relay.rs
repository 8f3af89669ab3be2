use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};

use conformance::{Direction, PATIENCE, Relay};

struct Link {
    relay: Relay,
    listener: TcpListener,
}

impl Link {
    fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        Self { relay: Relay::start(listener.local_addr().unwrap()).unwrap(), listener }
    }

    /// The client's end and the server's.
    fn connect(&self) -> (TcpStream, TcpStream) {
        (TcpStream::connect(self.relay.address()).unwrap(), self.listener.accept().unwrap().0)
    }
}

fn read(stream: &mut TcpStream, limit: Duration) -> Result<Vec<u8>, ErrorKind> {
    stream.set_read_timeout(Some(limit)).unwrap();
    let mut buffer = [0; 64];
    stream.read(&mut buffer).map(|length| buffer[..length].to_vec()).map_err(|error| error.kind())
}

#[test]
fn a_cut_closes_connections_and_refuses_new_ones_until_restored() {
    let link = Link::new();
    let (mut client, mut server) = link.connect();
    link.relay.cut();
    assert_eq!(read(&mut client, PATIENCE), Ok(vec![]));
    assert_eq!(read(&mut server, PATIENCE), Ok(vec![]));
    assert!(TcpStream::connect(link.relay.address()).is_err());

    link.relay.restore().unwrap();
    let (mut client, mut server) = link.connect();
    client.write_all(b"again").unwrap();
    assert_eq!(read(&mut server, PATIENCE).unwrap(), b"again");
    assert_eq!(link.relay.connections(), 2);
}

#[test]
fn a_withheld_direction_waits_while_the_other_flows() {
    let link = Link::new();
    let (mut client, mut server) = link.connect();
    link.relay.withhold(Direction::ToClient);
    server.write_all(b"answer").unwrap();
    client.write_all(b"question").unwrap();
    assert_eq!(read(&mut server, PATIENCE).unwrap(), b"question");
    assert_eq!(read(&mut client, Duration::from_millis(100)), Err(ErrorKind::WouldBlock));
    link.relay.restore().unwrap();
    assert_eq!(read(&mut client, PATIENCE).unwrap(), b"answer");
}

#[test]
fn a_frozen_link_fills_the_send_buffer() {
    let link = Link::new();
    let (mut client, _server) = link.connect();
    link.relay.freeze();
    client.set_write_timeout(Some(Duration::from_millis(100))).unwrap();
    assert_eq!(client.write_all(&vec![0; 24 << 20]).unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn a_delay_applies_each_way() {
    let link = Link::new();
    let (mut client, mut server) = link.connect();
    link.relay.delay(Duration::from_millis(50));
    let began = Instant::now();
    client.write_all(b"ping").unwrap();
    let echo = read(&mut server, PATIENCE).unwrap();
    server.write_all(&echo).unwrap();
    assert_eq!(read(&mut client, PATIENCE).unwrap(), b"ping");
    assert!(began.elapsed() >= Duration::from_millis(100));
}

#[test]
fn each_connection_is_cut_after_exactly_so_many_bytes() {
    let link = Link::new();
    link.relay.cut_after(4);
    for _ in 0..2 {
        let ((mut client, mut server), mut arrived) = (link.connect(), Vec::new());
        client.write_all(b"0123456789").unwrap();
        server.read_to_end(&mut arrived).unwrap();
        assert_eq!(arrived, b"0123");
    }
}

#[test]
fn new_connections_follow_a_retarget() {
    let mut link = Link::new();
    link.listener = TcpListener::bind("127.0.0.1:0").unwrap();
    link.relay.retarget(link.listener.local_addr().unwrap());
    let (mut client, mut server) = link.connect();
    client.write_all(b"moved").unwrap();
    assert_eq!(read(&mut server, PATIENCE).unwrap(), b"moved");
}
