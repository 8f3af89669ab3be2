//! A WebSocket's bytes, against a server that frames them in every way that it may, and some others.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread::{self, JoinHandle};

use thadam_plugin::Failure;
use thadam_plugin::net::{Address, Credentials, Stream, dial, open_websocket};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tungstenite::Message;
use url::Url;

async fn open(
    serve: impl FnOnce(TcpStream) + Send + 'static,
) -> (Result<Stream, Failure>, JoinHandle<()>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("ws://{}/mqtt?token=hunter2", listener.local_addr().unwrap());
    let server = thread::spawn(move || serve(listener.accept().unwrap().0));
    let url = Url::parse(&url).unwrap();
    let address = Address::of(&url, 80).unwrap();
    let secrets = Credentials::new(None, None).load().unwrap();
    let stream = secrets.secure(dial(&address).await.unwrap()).await.unwrap();
    (open_websocket(stream, &address, &url, "mqtt").await, server)
}

/// What is read from a server that sends `frames` one byte at a time, and how the reading ends.
async fn read_from(frames: &'static [u8]) -> (Vec<u8>, io::Result<usize>) {
    let (stream, _) = open(move |socket| {
        socket.set_nodelay(true).unwrap();
        let mut server = tungstenite::accept(socket).unwrap();
        frames.chunks(1).try_for_each(|byte| server.get_mut().write_all(byte)).ok();
    })
    .await;
    let mut read = Vec::new();
    let ending = stream.unwrap().read_to_end(&mut read).await;
    (read, ending)
}

#[tokio::test]
async fn fragments_and_empty_frames_join_up_until_the_close() {
    let frames = b"\x02\x02ab\x8a\x01p\x00\x00\x80\x01c\x82\x00\x82\x01d\x88\x02\x03\xe8\x82\x01e";
    let (read, ending) = read_from(frames).await;
    assert_eq!((&read[..], ending.unwrap()), (&b"abcd"[..], 4));
}

#[tokio::test]
async fn a_frame_of_any_size_is_passed_on_as_it_arrives() {
    let (read, _) = read_from(b"\x82\x7f\x7f\xff\xff\xff\xff\xff\xff\xffstart").await;
    assert_eq!(read, b"start");
}

#[tokio::test]
async fn an_invalid_frame_is_an_error_after_what_came_before_it() {
    for frames in [
        &b"\x82\x02ok\x81\x04text"[..],
        b"\x82\x02ok\x82\x81maskx",
        b"\x82\x02ok\xc2\x01x",
        b"\x82\x02ok\x83\x00",
        b"\x82\x02ok\x89\x7e\x01\x00",
    ] {
        let (read, ending) = read_from(frames).await;
        assert_eq!(read, b"ok");
        assert!(ending.unwrap_err().to_string().contains("invalid WebSocket frame"));
    }
}

#[tokio::test]
async fn a_ping_is_answered_by_a_client_that_only_reads() {
    let (stream, server) = open(|socket| {
        let mut server = tungstenite::accept(socket).unwrap();
        server.send(Message::Ping("there?".into())).unwrap();
        assert_eq!(server.read().unwrap(), Message::Pong("there?".into()));
    })
    .await;
    stream.unwrap().read_to_end(&mut Vec::new()).await.unwrap();
    server.join().unwrap();
}

#[tokio::test]
async fn more_than_the_socket_holds_is_written_whole() {
    let bytes: Vec<u8> = (0..8_000_000u32).map(|n| (n % 251) as u8).collect();
    let expected = bytes.clone();
    let (stream, server) = open(move |socket| {
        let (mut server, mut read) = (tungstenite::accept(socket).unwrap(), Vec::new());
        while read.len() < expected.len() {
            read.extend_from_slice(&server.read().unwrap().into_data());
        }
        assert!(read == expected);
    })
    .await;
    let mut stream = stream.unwrap();
    stream.write_all(&bytes).await.unwrap();
    stream.flush().await.unwrap();
    server.join().unwrap();
}

#[tokio::test]
async fn an_answer_that_is_no_upgrade_is_explained_without_the_url() {
    let endless = format!("HTTP/1.1 101 OK\r\nA: {}", "a".repeat(40_000));
    for (answer, words, is_fatal) in [
        ("HTTP/1.1 404 no hunter2\r\n\r\n", "404 Not Found", false),
        ("HTTP/1.1 403 Forbidden\r\n\r\n", "any token", true),
        ("HTTP/1.1 101 OK\r\nSec-WebSocket-Accept: wrong\r\n\r\n", "not as a WebSocket", true),
        ("\x15\x03\x03", "not HTTP", false),
        ("", "without an answer", false),
        (&endless, "over 32 KiB", false),
    ] {
        let answer = answer.to_owned();
        let (stream, _) = open(move |mut socket| {
            assert!(socket.read(&mut [0; 1024]).unwrap() > 0);
            socket.write_all(answer.as_bytes()).ok();
        })
        .await;
        let failure = stream.err().unwrap();
        assert!(
            failure.message.contains(words) && !failure.message.contains("hunter2"),
            "{failure}"
        );
        assert_eq!(failure.is_fatal(), is_fatal, "{failure}");
    }
}
