//! Clients that share no code with the listener.

use std::net::SocketAddr;
use std::process::Command;

use conformance::{Authority, Mosquitto, Output, Process, Scratch, wait_until};

use crate::device::{Device, v5};
use crate::fixture::Listener;

fn client(program: &str, address: SocketAddr, arguments: &str) -> Command {
    let mut command = Command::new(program);
    command.args(["-h", "127.0.0.1", "-p", &address.port().to_string()]);
    command.args(arguments.split_whitespace());
    command
}

fn numbers(count: usize) -> String {
    (0..count).map(|number| format!("{number}\n")).collect()
}

fn lines(listener: &Listener, topic: &str, count: usize) -> String {
    let of_topic = || listener.captured(0).into_iter().filter(|it| it.topic == topic);
    wait_until("all are captured", || of_topic().count() >= count);
    of_topic().map(|it| String::from_utf8(it.payload).unwrap() + "\n").collect()
}

#[test]
#[ignore = "needs mosquitto"]
fn mosquitto_pub_and_sub_work_at_each_version_and_qos() {
    let listener = Listener::start("");
    for version in ["mqttv31", "mqttv311", "mqttv5"] {
        for qos in 0..=2 {
            let topic = format!("{version}/{qos}");
            let run = |program, more| {
                client(
                    program,
                    listener.address(),
                    &format!("-V {version} -q {qos} -t {topic} {more}"),
                )
            };
            Output::of(&mut run("mosquitto_pub", "-r -m retained"), "").expect_code(0);
            let mut subscriber = Process::spawn(&mut run("mosquitto_sub", "-C 51"));
            wait_until("it has subscribed", || subscriber.stdout() == "retained\n");
            Output::of(&mut run("mosquitto_pub", "-l"), numbers(50)).expect_code(0);
            assert!(subscriber.wait().success());
            let expected = format!("retained\n{}", numbers(50));
            assert_eq!(subscriber.stdout(), expected);
            assert_eq!(lines(&listener, &topic, 51), expected);
        }
    }
}

#[test]
#[ignore = "needs mosquitto"]
fn a_mosquitto_bridge_brings_readings_in_and_takes_commands_out() {
    for version in ["mqttv31", "mqttv311", "mqttv50"] {
        let listener = Listener::start("");
        listener.connect(v5("cloud")).retain("cmd/pump", b"stop");
        let broker = Mosquitto::setup()
            .line(format!("connection thadam\naddress {}", listener.address()))
            .line(format!("bridge_protocol_version {version}\nremote_clientid bridge"))
            .line("topic data/# out 1\ntopic cmd/# in 1")
            .start();
        let mut pump = Device::connect(broker.address(), v5("pump")).0;
        pump.subscribe("cmd/#", 0);
        assert!(pump.receive().ends_with(b"stop"));
        numbers(100).lines().for_each(|number| {
            assert_eq!(pump.ask(&pump.message(0x32, "data/pump", number.as_bytes()))[0], 0x40);
        });
        assert_eq!(lines(&listener, "data/pump", 100), numbers(100));
        drop(broker);
        assert_eq!(lines(&listener, "$SYS/broker/connection/bridge/state", 2), "1\n0\n");
    }
}

#[test]
#[ignore = "needs python3-paho-mqtt"]
fn paho_works_at_each_version_and_qos() {
    for protocol in ["3", "4", "5"] {
        let listener = Listener::start("");
        for qos in ["0", "1", "2"] {
            let mut python = Command::new("/usr/bin/python3");
            python.args(["-c", include_str!("paho_client.py")]);
            python.args([&listener.address().port().to_string(), protocol, qos]);
            assert_eq!(Output::of(&mut python, "").expect_code(0).stdout, numbers(100));
        }
        assert_eq!(lines(&listener, "paho/n", 300), numbers(100).repeat(3));
    }
}

#[test]
#[ignore = "needs mosquitto"]
fn tls_demands_a_client_certificate_and_follows_its_files() {
    let folder = Scratch::default();
    let issue = |folder: &Scratch, name: &str| {
        let authority = Authority::default();
        let (server, device) =
            (authority.server(&["127.0.0.1", "localhost"]), authority.client("pump"));
        folder.write("server.pem", server.certificate + &server.key);
        folder.write("clients.pem", authority.pem());
        let ca = folder.write(format!("{name}-ca.pem"), authority.pem());
        let own = folder.write(format!("{name}.pem"), device.certificate + &device.key);
        [format!("--cafile {}", ca.display()), format!("--cert {0} --key {0}", own.display())]
    };
    let [old_ca, old_identity] = issue(&folder, "old");
    let keys = "tls: { cert: server.pem, key: server.pem, client_ca: clients.pem }";
    let listener = Listener::start_in(folder, keys);
    let publishes = |ca: &str, identity: &str| {
        let arguments = format!("-q 1 -t a -s {ca} {identity}");
        let mut publisher = client("mosquitto_pub", listener.address(), &arguments);
        Output::of(&mut publisher, [b'x'; 100_000]).code == Some(0)
    };
    assert!(publishes(&old_ca, &old_identity));
    assert!(!publishes(&old_ca, "") && !publishes("", ""));
    let [ca, identity] = issue(&listener.folder, "new");
    assert!(!publishes(&ca, &old_identity));
    assert!(publishes(&ca, &identity));
    listener.wait_for_count("tls_failures", 3);
    assert_eq!(listener.captured(2).len(), 2);
}
