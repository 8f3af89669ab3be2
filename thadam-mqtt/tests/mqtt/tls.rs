//! TLS and mutual TLS, through the relay.

use std::process::Command;

use conformance::{Authority, Broker, Identity, Relay, Scratch, Subscriber};
use rcgen::{BasicConstraints, CertificateParams, IsCa, date_time_ymd};
use thadam_core::plugin::{Failure, Severity};

use crate::support::*;

const TRUSTING: &str = "tls: { ca: ca.pem }";
const MUTUAL: &str = "tls: { ca: ca.pem, cert: client.pem, key: client.key }";

struct Fixture {
    broker: Broker,
    authority: Authority,
    folder: Scratch,
}

impl Fixture {
    fn new() -> Self {
        let (authority, folder) = (Authority::default(), Scratch::default());
        folder.write("ca.pem", authority.pem());
        Self { broker: Broker::start().unwrap(), authority, folder }
    }

    fn serve(&self, server: &Identity, mutual: bool, alpn: &[&str]) -> Relay {
        let config = server.server_config(mutual.then_some(&self.authority), alpn);
        Relay::start_tls(self.broker.address(), config).unwrap()
    }

    fn serve_loopback(&self, mutual: bool, alpn: &[&str]) -> Relay {
        self.serve(&self.authority.server(&["127.0.0.1"]), mutual, alpn)
    }

    fn install(&self, client: &Identity) {
        self.folder.write("client.pem", &client.certificate);
        self.folder.write("client.key", &client.key);
    }

    fn open(&self, relay: &Relay, keys: &str) -> Result<(), Failure> {
        Driven::in_folder(&self.folder, &relay.url(), keys).open()
    }

    fn problems(&self) -> String {
        let sink = format!("url: 'mqtts://localhost', client_id: out, topic: out, {MUTUAL}");
        validate(&self.folder, &pipeline(STDIN, &mqtt_publish(&sink))).err().unwrap().to_string()
    }

    fn openssl(&self, arguments: &str) {
        let mut command = Command::new("openssl");
        let output = command.args(arguments.split(' ')).current_dir(self.folder.root()).output();
        let output = output.expect("openssl is installed");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    /// Signs `client.key` into `client.pem`.
    fn sign(&self, more: &str) {
        self.folder.write("ca.key", self.authority.key_pem());
        self.folder.write("v3.cnf", "basicConstraints=CA:FALSE\n");
        self.openssl("req -new -key client.key -subj /CN=edge -out client.csr");
        self.openssl(&format!(
            "x509 -req -in client.csr -CA ca.pem -CAkey ca.key -set_serial 1 -out client.pem{more}"
        ));
    }
}

#[test]
fn a_large_batch_passes_over_mutual_tls() {
    let fixture = Fixture::new();
    let (relay, client) = (fixture.serve_loopback(true, &[]), fixture.authority.client("edge"));
    fixture.install(&client);
    let subscriber = Subscriber::connect(fixture.broker.address(), "#").unwrap();
    let mut driven = Driven::in_folder(&fixture.folder, &relay.url(), MUTUAL);
    let mut batch = driven.batch((0..300).map(|n| ("r1", padded(n, 1 << (n % 19)))));
    assert_eq!(driven.deliver(&mut batch, 1), []);
    assert!(subscriber.wait_for(300).unwrap().iter().map(|got| number(&got.payload)).eq(0..300));
    assert_eq!(relay.last_handshake().unwrap().client_certificate, Some(client.der()));
}

#[test]
fn a_source_captures_over_tls() {
    let (fixture, capturing) = (Fixture::new(), Capturing::default());
    let relay = fixture.serve_loopback(false, &[]);
    let keys =
        format!("topics: ['a/+'], tls: {{ ca: {} }}", fixture.folder.path("ca.pem").display());
    let _running = capturing.start_ready(&relay.url(), &keys);
    let publisher = conformance::Publisher::connect(fixture.broker.address()).unwrap();
    publisher.publish_all("a/1", (0..100).map(|n| padded(n, 1 << (n % 19)))).unwrap();
    assert_eq!(capturing.through(99), all(0..100));
}

#[test]
fn pem_saved_on_windows_works() {
    let fixture = Fixture::new();
    let Identity { certificate, key } = fixture.authority.client("edge");
    let windows = |pem: String| format!("\u{feff}{}\r\n", pem.replace('\n', "\r\n"));
    fixture.folder.write("ca.pem", windows(fixture.authority.pem()));
    fixture.install(&Identity { certificate: windows(certificate), key: windows(key) });
    fixture.open(&fixture.serve_loopback(true, &[]), MUTUAL).unwrap();
}

#[test]
#[ignore = "needs openssl"]
fn every_usual_form_of_key_works() {
    let fixture = Fixture::new();
    let relay = fixture.serve_loopback(true, &[]);
    for (command, label) in [
        ("genrsa -traditional -out client.key 2048", "BEGIN RSA PRIVATE KEY"),
        ("genpkey -algorithm RSA -out client.key", "BEGIN PRIVATE KEY"),
        ("genpkey -algorithm ED25519 -out client.key", "BEGIN PRIVATE KEY"),
        ("ecparam -genkey -name prime256v1 -out client.key", "BEGIN EC PARAMETERS"),
        ("ecparam -genkey -name secp384r1 -noout -out client.key", "BEGIN EC PRIVATE KEY"),
    ] {
        fixture.openssl(command);
        assert_says(fixture.folder.read("client.key"), label);
        fixture.sign(" -extfile v3.cnf");
        fixture.open(&relay, MUTUAL).unwrap_or_else(|failure| panic!("{command}: {failure}"));
    }
}

#[test]
#[ignore = "needs openssl"]
fn an_encrypted_key_is_called_so() {
    let fixture = Fixture::new();
    fixture.install(&fixture.authority.client("edge"));
    for form in ["", " -traditional"] {
        fixture.openssl(&format!("genrsa{form} -aes128 -passout pass:test -out client.key 2048"));
        assert_says(fixture.problems(), "client.key is encrypted");
    }
}

#[test]
fn files_that_do_not_fit_fail_validation_with_the_cause() {
    let fixture = Fixture::new();
    let (one, other) = (fixture.authority.client("one"), fixture.authority.client("other"));
    let cut_short = one.certificate[..100].to_owned();
    for (certificate, key, words) in [
        (&one.certificate, &other.key, "client.key does not match the certificate"),
        (&one.key, &one.key, "client.pem holds no certificate"),
        (&one.certificate, &one.certificate, "client.key holds no whole private key"),
        (&cut_short, &one.key, "client.pem is damaged"),
    ] {
        fixture.install(&Identity { certificate: certificate.clone(), key: key.clone() });
        assert_says(fixture.problems(), words);
    }
}

#[test]
fn an_untrusted_peer_is_a_fatal_failure_on_either_side() {
    let (fixture, stranger) = (Fixture::new(), Authority::default());
    let impostor = fixture.serve(&stranger.server(&["127.0.0.1"]), false, &[]);
    let demanding = fixture.serve_loopback(true, &[]);
    fixture.install(&stranger.client("edge"));
    for (relay, keys, advice) in [
        (&impostor, TRUSTING, "set `tls.ca`"),
        (&demanding, TRUSTING, "set `tls.cert`"),
        (&demanding, MUTUAL, "set `tls.cert`"),
    ] {
        let failure = fixture.open(relay, keys).unwrap_err();
        assert!(failure.is_fatal(), "{failure}");
        assert_says(failure, advice);
    }
}

#[test]
fn the_ca_may_be_the_servers_own_self_signed_certificate() {
    let fixture = Fixture::new();
    let not_a_ca = |names: Vec<String>| CertificateParams::new(names).unwrap();
    for server in [
        Identity::self_signed(&["127.0.0.1"]),
        Identity::self_signed(&[]),
        Identity::self_signed_with(&not_a_ca(vec!["127.0.0.1".into()])),
        Identity::self_signed_with(&not_a_ca(Vec::new())),
    ] {
        fixture.folder.write("ca.pem", fixture.authority.pem() + &server.certificate);
        fixture.open(&fixture.serve(&server, false, &[]), TRUSTING).unwrap();
    }
}

#[test]
fn a_self_signed_certificate_must_be_the_one_listed_in_date_and_of_the_right_name() {
    let fixture = Fixture::new();
    let mut params = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.not_after = date_time_ymd(2001, 1, 1);
    let expired = Identity::self_signed_with(&params);
    let elsewhere = Identity::self_signed(&["broker.test"]);
    let other_address = Identity::self_signed(&["127.0.0.2"]);
    let [listed, other] = [(); 2].map(|()| Identity::self_signed(&["127.0.0.1"]));
    for (trusted, server, words) in [
        (&listed, &other, "set `tls.ca`"),
        (&expired, &expired, "clock reads"),
        (&elsewhere, &elsewhere, "`tls.server_name`"),
        (&other_address, &other_address, "`tls.server_name`"),
    ] {
        fixture.folder.write("ca.pem", &trusted.certificate);
        assert_says(fixture.open(&fixture.serve(server, false, &[]), TRUSTING).unwrap_err(), words);
    }
}

#[test]
#[ignore = "needs openssl"]
fn the_self_signed_certificate_that_openssl_makes_works() {
    let fixture = Fixture::new();
    fixture
        .openssl("req -x509 -newkey rsa:2048 -nodes -subj /CN=broker -keyout ca.key -out ca.pem");
    let server =
        Identity { certificate: fixture.folder.read("ca.pem"), key: fixture.folder.read("ca.key") };
    fixture.open(&fixture.serve(&server, false, &[]), TRUSTING).unwrap();
}

#[test]
fn server_name_mends_dialling_by_address() {
    let fixture = Fixture::new();
    let relay = fixture.serve(&fixture.authority.server(&["broker.test"]), false, &[]);
    let failure = fixture.open(&relay, TRUSTING).unwrap_err();
    for words in ["127.0.0.1", "broker.test", "tls.server_name"] {
        assert_says(&failure, words);
    }
    fixture.open(&relay, "tls: { ca: ca.pem, server_name: broker.test }").unwrap();
    assert_eq!(relay.last_handshake().unwrap().server_name.as_deref(), Some("broker.test"));
}

#[test]
fn alpn_is_negotiated_when_configured() {
    let fixture = Fixture::new();
    let relay = fixture.serve_loopback(false, &["mqtt"]);
    fixture.open(&relay, TRUSTING).unwrap_err();
    assert_says(fixture.open(&relay, "tls: { ca: ca.pem, alpn: [h2] }").unwrap_err(), "`tls.alpn`");
    fixture.open(&relay, "tls: { ca: ca.pem, alpn: [h2, mqtt] }").unwrap();
    assert_eq!(relay.last_handshake().unwrap().alpn.as_deref(), Some(&b"mqtt"[..]));
}

#[test]
fn a_certificate_from_the_future_points_at_the_clock() {
    let fixture = Fixture::new();
    let mut params = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    params.not_before = date_time_ymd(3000, 1, 1);
    let relay = fixture.serve(&fixture.authority.issue(&params), false, &[]);
    let failure = fixture.open(&relay, TRUSTING).unwrap_err();
    assert_eq!(failure.severity, Severity::Transient);
    assert_says(failure, "clock reads");
}

#[test]
fn a_replaced_certificate_is_presented_without_a_restart() {
    let fixture = Fixture::new();
    let relay = fixture.serve_loopback(true, &[]);
    let (old, new) = (fixture.authority.client("old"), fixture.authority.client("new"));
    fixture.install(&old);
    let mut driven = Driven::in_folder(&fixture.folder, &relay.url(), MUTUAL);
    driven.open().unwrap();

    fixture.folder.write("client.pem", &new.certificate);
    let between = driven.open().unwrap_err();
    assert_eq!(between.severity, Severity::Transient, "it must not wait a minute for the key");
    fixture.folder.write("client.key", &new.key);
    driven.open().unwrap();
    assert_eq!(relay.last_handshake().unwrap().client_certificate, Some(new.der()));
}

#[test]
#[ignore = "needs openssl and mosquitto"]
fn x509_v1_works_for_a_client_and_is_explained_for_a_broker() {
    let fixture = Fixture::new();
    fixture.openssl("genrsa -out client.key 2048");
    fixture.sign("");
    let start = |cert: &str, key: &str| {
        let file = |key, name| format!("{key} {}", fixture.folder.path(name).display());
        let setup = conformance::Mosquitto::setup().line("require_certificate true");
        setup
            .line(file("cafile", "ca.pem"))
            .line(file("certfile", cert))
            .line(file("keyfile", key))
            .start()
    };
    let open = |broker: conformance::Mosquitto| {
        Driven::in_folder(&fixture.folder, &format!("mqtts://{}", broker.address()), MUTUAL).open()
    };
    assert_says(open(start("client.pem", "client.key")).unwrap_err(), "X.509 v1: reissue it");

    let server = fixture.authority.server(&["127.0.0.1"]);
    fixture.folder.write("server.pem", server.certificate);
    fixture.folder.write("server.key", server.key);
    open(start("server.pem", "server.key")).unwrap();
}
