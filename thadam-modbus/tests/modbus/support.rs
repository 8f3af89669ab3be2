//! A pipeline from a bus to a file.

use std::sync::{Arc, Mutex};

use conformance::modbus::{Device, Request};
use conformance::{InProcess, Scratch, wait_for};
use serde_json::Value;
use thadam_core::config::{Pipeline, Strictness};
use thadam_core::file::FileSinkConfig;
use thadam_core::plugin::Registry;
use thadam_core::runtime::status::PluginStatus;
use thadam_modbus::ModbusConfig;

/// Long enough that a loaded machine causes no timeout.
pub const PATIENT: &str = "every: 20ms, timeout: 30s";

pub fn registry() -> Registry {
    Registry::default().source::<ModbusConfig>().sink::<FileSinkConfig>()
}

/// With the source's `config`, and the further keys of its dataset.
pub fn yaml(config: &str, dataset: &str) -> String {
    format!(
        "version: 1
pipeline: {{ name: test, data_dir: data }}
sources: [{{ id: bus, kind: modbus, config: {{ {config} }} }}]
datasets: [{{ id: all, match: {{ source: bus }}, {dataset} }}]
sinks: [{{ id: out, kind: file, config: {{ path: out }} }}]
"
    )
}

pub fn parse(yaml: &str) -> Result<Pipeline, String> {
    let file = Scratch::default().path("thadam.yaml");
    Pipeline::parse(yaml, &file, &registry(), Strictness::Validate).map_err(|it| it.to_string())
}

pub fn both_framings() -> [Device; 2] {
    [Device::tcp().unwrap(), Device::rtu().unwrap()]
}

/// Gives the requests that the device has had from now on.
pub fn watch(device: &Device) -> impl Fn() -> Vec<Request> + use<> {
    let requests = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&requests);
    device.script(move |request, _| seen.lock().unwrap().push(request));
    move || requests.lock().unwrap().clone()
}

pub struct Polling {
    pub pipeline: InProcess,
    pub folder: Scratch,
}

impl Polling {
    /// Polls these points of unit 1.
    pub fn start(device: &Device, keys: &str, points: &str) -> Self {
        let units = format!("units: [{{ unit: 1, points: [{points}] }}]");
        Self::of(&yaml(&format!("url: '{}', {keys}, {units}", device.url()), ""))
    }

    pub fn of(yaml: &str) -> Self {
        let folder = Scratch::default();
        Self { pipeline: InProcess::start(&folder, yaml, &registry()), folder }
    }

    /// Each event so far, with its quality as `quality`, and no other built-in member.
    pub fn events(&self) -> Vec<Value> {
        let text = std::fs::read_to_string(self.folder.path("out")).unwrap_or_default();
        let whole = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        let event = |line| {
            let mut event = conformance::json(line);
            event["quality"] = event["_quality_status"].clone();
            event.as_object_mut().unwrap().retain(|key, _| !key.starts_with('_'));
            event
        };
        whole.map(event).collect()
    }

    #[track_caller]
    pub fn wait_for_events(&self, count: usize) -> Vec<Value> {
        wait_for("enough events arrive", || Some(self.events()).filter(|it| it.len() >= count))
    }

    #[track_caller]
    pub fn wait_for_event(&self, wanted: &Value) {
        let earlier = self.events().len();
        wait_for(&format!("{wanted} arrives"), || {
            self.events()[earlier..].contains(wanted).then_some(())
        });
    }

    pub fn source(&self) -> PluginStatus {
        self.pipeline.status().sources.remove(0).plugin
    }

    /// Waits until `status` says this of the units.
    #[track_caller]
    pub fn wait_for_units(&self, text: &str) {
        self.pipeline.wait_status(|status| {
            status.sources[0].plugin.report.details.get("units").is_some_and(|it| it == text)
        });
    }
}
