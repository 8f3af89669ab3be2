//! One Apache Kafka node in KRaft mode, on loopback, with TLS, SCRAM and ACLs.

use std::path::PathBuf;
use std::process::Command;

use conformance::{Authority, Output, PATIENCE, Port, Process, Relay, Scratch, wait_within};

use crate::admin::{Admin, USER};
use crate::reader::{Record, read};

const JARS: &str = "THADAM_TEST_KAFKA_JARS";

/// With the spaces that librdkafka would trim.
pub const PASSWORD: &str = " correct horse";

/// It is killed on drop. [`USER`] may do nothing until an ACL allows it.
pub struct Kafka {
    process: Process,
    /// Stands before the listener for logins, which advertises it.
    pub relay: Relay,
    /// Has `ca.pem`, `password`, and a client's `client.pem` and `client.key`.
    pub folder: Scratch,
    ports: Ports,
}

struct Ports {
    /// Plain text, where everything is allowed.
    open: Port,
    login: Port,
    certificate: Port,
    controller: Port,
}

impl Kafka {
    pub fn start() -> Self {
        let port = || Port::reserve().unwrap();
        let ports = Ports { open: port(), login: port(), certificate: port(), controller: port() };
        let relay = Relay::start(ports.login.address()).unwrap();
        let (folder, authority) = (Scratch::default(), Authority::default());
        let (server, client) = (authority.server(&["127.0.0.1"]), authority.client(USER));
        folder.write("ca.pem", authority.pem());
        folder.write("server.pem", server.key + &server.certificate);
        folder.write("client.pem", client.certificate);
        folder.write("client.key", client.key);
        folder.write("password", PASSWORD);
        folder.write("server.properties", properties(&ports, &relay));

        let mut format = java(&folder, "kafka.tools.StorageTool");
        format.args(["format", "-c", "server.properties", "-t", "dGhhZGFtLXRlc3Qta2Fma2"]);
        for mechanism in ["SCRAM-SHA-256", "SCRAM-SHA-512"] {
            format.args(["-S", &format!("{mechanism}=[name={USER},password=\"{PASSWORD}\"]")]);
        }
        Output::of(&mut format, "").expect_code(0);
        Self { process: launch(&folder), relay, folder, ports }
    }

    /// Ends it with SIGKILL, and starts it again on the same data and ports.
    pub fn kill_and_restart(&mut self) {
        self.process.kill();
        self.process = launch(&self.folder);
    }

    pub fn admin(&self) -> Admin {
        Admin::new(&self.open_address())
    }

    pub fn read(&self, topic: &str) -> Vec<Record> {
        read(&self.open_address(), topic)
    }

    /// Needs no TLS, login or ACL.
    pub fn open_address(&self) -> String {
        self.ports.open.address().to_string()
    }

    /// Needs TLS and a SCRAM login.
    pub fn login_address(&self) -> String {
        self.relay.address().to_string()
    }

    /// Needs TLS with a client certificate, whose name is the login.
    pub fn certificate_address(&self) -> String {
        self.ports.certificate.address().to_string()
    }

    /// The sink's `tls` and `sasl` for [`login_address`](Self::login_address).
    pub fn login(&self) -> String {
        let (ca, password) = (self.folder.path("ca.pem"), self.folder.path("password"));
        format!(
            "tls: {{ ca: {ca:?} }}, \
             sasl: {{ mechanism: scram-sha-512, username: {USER}, password_file: {password:?} }}"
        )
    }

    /// Gives the sink a quota.
    pub fn limit_bytes_per_second(&self, bytes: usize) {
        let mut command = java(&self.folder, "kafka.admin.ConfigCommand");
        command.args(["--bootstrap-server", &self.open_address(), "--alter", "--client", "thadam"]);
        command.args(["--add-config", &format!("producer_byte_rate={bytes}")]);
        Output::of(&mut command, "").expect_code(0);
        // A broker applies changes in order.
        self.admin().new_topic();
    }

    /// The sink's requests of one kind since Kafka last started, as Kafka logged them.
    pub fn requests(&self, api: &str) -> Vec<serde_json::Value> {
        let log = self.process.log();
        let lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        let requests = lines.filter_map(|line| line.split_once("Completed request:"));
        let is_wanted = |request: &serde_json::Value| {
            let header = &request["requestHeader"];
            header["clientId"] == "thadam" && header["requestApiKeyName"] == api
        };
        requests.map(|(_, request)| conformance::json(request)).filter(is_wanted).collect()
    }
}

fn properties(ports: &Ports, relay: &Relay) -> String {
    let [open, login, certificate, controller] =
        [&ports.open, &ports.login, &ports.certificate, &ports.controller].map(Port::address);
    let relay = relay.address();
    let scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;";
    format!(
        "process.roles=broker,controller
node.id=1
log.dirs=data
controller.quorum.voters=1@{controller}
controller.listener.names=CONTROLLER
inter.broker.listener.name=OPEN
listeners=OPEN://{open},LOGIN://{login},CERTIFICATE://{certificate},CONTROLLER://{controller}
advertised.listeners=OPEN://{open},LOGIN://{relay},CERTIFICATE://{certificate}
listener.security.protocol.map=OPEN:PLAINTEXT,LOGIN:SASL_SSL,CERTIFICATE:SSL,CONTROLLER:PLAINTEXT

ssl.keystore.type=PEM
ssl.keystore.location=server.pem
ssl.truststore.type=PEM
ssl.truststore.location=ca.pem
listener.name.certificate.ssl.client.auth=required
ssl.principal.mapping.rules=RULE:^CN=(.*)$/$1/
sasl.enabled.mechanisms=SCRAM-SHA-256,SCRAM-SHA-512
listener.name.login.scram-sha-256.sasl.jaas.config={scram}
listener.name.login.scram-sha-512.sasl.jaas.config={scram}
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS

# So that a test sees soon what would be deleted, and a killed node is soon let back in.
log.initial.task.delay.ms=0
log.retention.check.interval.ms=200
broker.heartbeat.interval.ms=200
broker.session.timeout.ms=6000

# As small as it goes.
num.network.threads=1
num.io.threads=2
log.cleaner.dedupe.buffer.size=2000000
log.index.size.max.bytes=100000
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
"
    )
}

fn launch(folder: &Scratch) -> Process {
    let mut process = Process::spawn(java(folder, "kafka.Kafka").arg("server.properties"));
    let started = wait_within(3 * PATIENCE, || {
        assert!(process.is_running(), "Kafka did not start");
        process.log().contains("Kafka Server started").then_some(())
    });
    assert!(started.is_some(), "Kafka is still starting");
    process
}

fn java(folder: &Scratch, class: &str) -> Command {
    let Some(jars) = std::env::var_os(JARS).map(PathBuf::from) else {
        panic!("set {JARS} to the folder of Kafka's jars; `.ci/run kafka_tests` fetches them");
    };
    let mut java = Command::new("java");
    java.current_dir(folder.root()).arg("-cp").arg(std::path::absolute(jars).unwrap().join("*"));
    java.args(["-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]);
    java.arg(format!("-Djava.io.tmpdir={}", folder.root().display()));
    for (logger, level) in [
        ("defaultLogLevel", "warn"),
        ("log.kafka.server.KafkaRaftServer", "info"),
        ("log.kafka.request.logger", "debug"),
    ] {
        java.arg(format!("-Dorg.slf4j.simpleLogger.{logger}={level}"));
    }
    java.arg(class);
    java
}
