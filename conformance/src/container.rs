//! Real brokers in Docker, through testcontainers.

use std::net::SocketAddr;
use std::sync::LazyLock;

use testcontainers::bollard::models::{HostConfig, PortBinding};
use testcontainers::runners::AsyncRunner;
use testcontainers::{ContainerAsync, ContainerRequest, GenericImage, ImageExt};
use tokio::runtime::{Builder, Runtime};

use crate::wait::wait_within;
use thadam_loopback::{PATIENCE, Port, Subscriber};

const MOSQUITTO_CONFIG: &str = "/mosquitto/config/mosquitto.conf";

/// testcontainers shares one Docker client among tests, so its connections need one live runtime.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread().worker_threads(1).enable_all().build().expect("a runtime starts")
});

/// An MQTT broker with its default limits, in a container that is removed on drop, and so on a
/// panic too. Its port is published on loopback only, and stays the same across a restart.
pub struct Container {
    /// `None` only while it is dropped.
    container: Option<ContainerAsync<GenericImage>>,
    port: Port,
    /// What it logs each time that it has started, if taking a client does not show that.
    ready_line: Option<&'static str>,
}

impl Container {
    /// Every container has this label.
    pub const LABEL: &str = "thadam-mqtt-test";

    /// `THADAM_TEST_MOSQUITTO_IMAGE` names another image.
    #[track_caller]
    pub fn mosquitto() -> Self {
        let request = image("THADAM_TEST_MOSQUITTO_IMAGE", "eclipse-mosquitto:2.0.20")
            .with_copy_to(MOSQUITTO_CONFIG, "listener 1883\nallow_anonymous true\n")
            .with_cmd(["/usr/sbin/mosquitto", "-c", MOSQUITTO_CONFIG]);
        Self::run(request, None)
    }

    /// `THADAM_TEST_EMQX_IMAGE` names another image.
    #[track_caller]
    pub fn emqx() -> Self {
        // Its listeners open before its access rules and its retainer.
        let request = image("THADAM_TEST_EMQX_IMAGE", "emqx/emqx:5.8.6").into();
        Self::run(request, Some("is running now!"))
    }

    #[track_caller]
    fn run(request: ContainerRequest<GenericImage>, ready_line: Option<&'static str>) -> Self {
        let port = Port::reserve().expect("a loopback port is free");
        let binding = PortBinding {
            host_ip: Some(port.address().ip().to_string()),
            host_port: Some(port.address().port().to_string()),
        };
        let publish = move |host: &mut HostConfig| {
            host.publish_all_ports = Some(false);
            host.port_bindings =
                Some([("1883/tcp".to_owned(), Some(vec![binding.clone()]))].into());
        };
        let name = request.descriptor();
        let request = request.with_label(Self::LABEL, "true").with_host_config_modifier(publish);
        let container = match RUNTIME.block_on(request.start()) {
            Ok(container) => Self { container: Some(container), port, ready_line },
            Err(error) => panic!("cannot run {name}: {error}; is Docker running, with that image?"),
        };
        container.wait_ready(0);
        container
    }

    pub fn id(&self) -> &str {
        self.container().id()
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// Stops the broker without waiting for it to tidy up.
    #[track_caller]
    pub fn kill(&self) {
        RUNTIME.block_on(self.container().stop_with_timeout(Some(0))).expect("the container stops");
    }

    /// Starts a killed broker again.
    #[track_caller]
    pub fn restart(&self) {
        let starts = self.starts_logged();
        RUNTIME.block_on(self.container().start()).expect("the container starts again");
        self.wait_ready(starts);
    }

    /// An open port proves nothing: Docker opens it first, and a starting EMQX refuses clients.
    #[track_caller]
    fn wait_ready(&self, earlier_starts: usize) {
        let probe = || {
            let has_started = self.ready_line.is_none() || self.starts_logged() > earlier_starts;
            has_started.then(|| Subscriber::connect(self.address(), "ready").ok())?
        };
        assert!(wait_within(3 * PATIENCE, probe).is_some(), "the broker never took a client");
    }

    fn starts_logged(&self) -> usize {
        self.ready_line.map_or(0, |line| self.log().matches(line).count())
    }

    fn log(&self) -> String {
        let log = [
            RUNTIME.block_on(self.container().stdout_to_vec()).unwrap_or_default(),
            RUNTIME.block_on(self.container().stderr_to_vec()).unwrap_or_default(),
        ];
        String::from_utf8_lossy(&log.concat()).into_owned()
    }

    fn container(&self) -> &ContainerAsync<GenericImage> {
        self.container.as_ref().expect("it is there until the drop")
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        if std::thread::panicking() {
            crate::process::show_log("the container", &self.log());
        }
        // testcontainers removes a container as it drops it, and needs a runtime for that.
        let _context = RUNTIME.enter();
        self.container = None;
    }
}

fn image(variable: &str, pinned: &str) -> GenericImage {
    let reference = std::env::var(variable).unwrap_or_else(|_| pinned.to_owned());
    // A colon before the last slash belongs to a registry's port.
    let tagged = reference.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
    let (name, tag) = tagged.unwrap_or((&reference, "latest"));
    GenericImage::new(name, tag).with_exposed_port(1883.into())
}
