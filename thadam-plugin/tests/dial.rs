//! Connecting to a server that has several addresses.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use thadam_plugin::net::dial_any;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::timeout;

const PATIENCE: Duration = Duration::from_secs(60);

/// A port that refuses connections until it is listened on.
fn closed_port() -> (TcpSocket, SocketAddr) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    (socket, address)
}

/// A port that drops packets, since its queue of connections is full.
async fn silent_port() -> ((TcpListener, Vec<TcpStream>), SocketAddr) {
    let (socket, address) = closed_port();
    let listener = socket.listen(1).unwrap();
    let mut queued = Vec::new();
    while let Ok(client) = timeout(Duration::from_millis(300), TcpStream::connect(address)).await {
        queued.push(client.unwrap());
    }
    ((listener, queued), address)
}

#[tokio::test]
async fn an_address_that_drops_packets_does_not_hide_one_that_works() {
    let (_silent, dropping) = silent_port().await;
    let (_closed, refusing) = closed_port();
    let (socket, working) = closed_port();
    let _listener = socket.listen(8).unwrap();
    let connected = timeout(PATIENCE, dial_any(&[dropping, refusing, working])).await.unwrap();
    assert_eq!(connected.unwrap().peer_addr().unwrap(), working);
}

#[tokio::test]
async fn an_address_that_refused_is_tried_again_while_another_is_silent() {
    let (_silent, dropping) = silent_port().await;
    let (socket, starting) = closed_port();
    let addresses = [starting, dropping];
    let mut dialling = Box::pin(dial_any(&addresses));
    timeout(Duration::from_millis(300), &mut dialling).await.unwrap_err();
    let _listener = socket.listen(8).unwrap();
    let connected = timeout(PATIENCE, dialling).await.unwrap();
    assert_eq!(connected.unwrap().peer_addr().unwrap(), starting);
}

#[tokio::test]
async fn it_fails_once_every_address_has() {
    let ((_first, one), (_second, other)) = (closed_port(), closed_port());
    assert_eq!(dial_any(&[one, other]).await.unwrap_err().kind(), ErrorKind::ConnectionRefused);
    assert_eq!(dial_any(&[]).await.unwrap_err().kind(), ErrorKind::NotFound);
}
