//! `thadam preview`: what each sink would send for one message, or why not.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use thadam_core::attribute::AttributeWriter;
use thadam_core::config::{Pipeline, Registry, Strictness};
use thadam_core::dataset::{Dataset, Filter};
use thadam_core::event::MissingField;
use thadam_core::message::{BodyWriter, Message};
use thadam_core::plugin::{Filtered, Preview};
use thadam_core::runtime::preview_stage;

use crate::exit::Usage;
use crate::terminal::{printable, write_json};
use crate::topics::takes;

const MAX_PAYLOAD_BYTES: u64 = 16 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// The pipeline's config file
    config: PathBuf,
    /// The message's topic; leave it out for a source whose messages have none
    #[arg(long, default_value = "", hide_default_value = true)]
    topic: String,
    /// The source that captures it; needed when the datasets of several would take it
    #[arg(long, value_name = "ID")]
    source: Option<String>,
    /// An attribute for {meta.NAME}: client_id, username, file, or an MQTT user property
    #[arg(long, value_name = "NAME=VALUE", value_parser = name_and_value)]
    meta: Vec<(String, String)>,
    /// The payload of a Sparkplug birth of the same node or device, to put before the message
    #[arg(long, value_name = "FILE")]
    birth: Option<PathBuf>,
    /// The message's payload, or a file source's CSV; standard input if left out or `-`
    file: Option<PathBuf>,
    /// Print one JSON object for each event and sink
    #[arg(long)]
    json: bool,
}

fn name_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as in client_id=plc-1")?;
    Ok((name.to_owned(), value.to_owned()))
}

/// What one sink or stage makes of one event.
struct Previewed {
    role: &'static str,
    sink: String,
    dataset: String,
    disposition: Disposition,
    missing: Vec<MissingField>,
}

enum Disposition {
    Sent(Preview),
    Quarantined(String),
    /// By this filter, with this expression.
    Filtered(Filter, String),
}

/// Exits with 1 unless the message gives events, and every sink would send those not filtered.
pub fn run(args: Args, registry: &Registry) -> anyhow::Result<ExitCode> {
    let mut pipeline = Pipeline::load(&args.config, registry, Strictness::AllowUnresolved)?;
    // What an unresolved `${...}` has left out may be why the message goes nowhere.
    for warning in &pipeline.warnings {
        writeln!(io::stderr(), "{}", printable(&warning.to_string()))?;
    }
    let source = choose_source(&pipeline, &args)?;
    let payload = read_payload(args.file.as_deref())?;
    let mut meta = AttributeWriter::default();
    let too_long = || Usage("a name or value of --meta has at most 65535 bytes".to_owned());
    meta.push_named(&args.meta).ok_or_else(too_long)?;
    let mut captured = capture(&pipeline, &source, &args.topic, &payload)?;
    if let Some(file) = &args.birth {
        let (topic, payload) = (birth_topic(&args.topic)?, read_payload(Some(file))?);
        captured.insert(0, Captured { topic, payload, fault: None });
    }
    let messages: Vec<_> =
        captured.iter().map(|it| it.message().with_attributes(meta.attributes())).collect();

    let mut out = io::BufWriter::new(io::stdout().lock());
    let (mut sent, mut rejected, mut filtered) = (false, false, false);
    // Each stage comes before all that take its results.
    let mut order = Vec::from_iter(0..pipeline.sinks.len());
    order.sort_by_key(|&at| {
        pipeline.sinks[at].stage.as_ref().map_or(usize::MAX, |it| it.dataset.steps())
    });
    let mut results = Vec::new();
    for sink in order {
        for previewed in preview_sink(&mut pipeline, sink, &source, &messages, &mut results) {
            match previewed.disposition {
                Disposition::Sent(_) => sent = true,
                Disposition::Quarantined(_) => rejected = true,
                Disposition::Filtered(..) => filtered = true,
            }
            if args.json { print_json(&previewed, &mut out) } else { print(&previewed, &mut out) }?;
        }
    }
    out.flush()?;
    match (sent, rejected, filtered) {
        (_, true, _) => Ok(ExitCode::FAILURE),
        (true, ..) => Ok(ExitCode::SUCCESS),
        (.., true) => anyhow::bail!("nothing would be sent: all of it is filtered out"),
        _ => anyhow::bail!(why_nothing(&pipeline, &source, &args.topic)),
    }
}

fn birth_topic(topic: &str) -> Result<String, Usage> {
    let mut levels: Vec<&str> = topic.split('/').collect();
    match levels.as_mut_slice() {
        ["spBv1.0", _, kind, _] => *kind = "NBIRTH",
        ["spBv1.0", _, kind, _, _] => *kind = "DBIRTH",
        _ => return Err(Usage("--birth needs a --topic such as spBv1.0/GROUP/NDATA/NODE".into())),
    }
    Ok(levels.join("/"))
}

/// The datasets that have a `match`. That of a Sparkplug dataset is its stage's input.
fn with_match(pipeline: &Pipeline) -> impl Iterator<Item = &Dataset> {
    pipeline.datasets.iter().filter(|it| it.origin().id() == it.id()).map(|it| it.origin())
}

fn choose_source(pipeline: &Pipeline, args: &Args) -> Result<String, Usage> {
    let all: Vec<&str> = pipeline.storage.sources.iter().map(|label| label.id.as_str()).collect();
    let mut likely = all.clone();
    likely.retain(|id| with_match(pipeline).any(|dataset| takes(dataset, id, &args.topic)));
    let listed = all.join(", ");
    match (args.source.as_deref(), likely.as_slice(), all.as_slice()) {
        (Some(id), ..) if all.contains(&id) => Ok(id.to_owned()),
        (Some(id), ..) => Err(Usage(format!("there is no source `{id}`; there are: {listed}"))),
        // If no dataset takes it, any source shows that.
        (None, &[id], _) | (None, [], &[id, ..]) => Ok(id.to_owned()),
        _ => Err(Usage(format!("say which source captures it, with --source: {listed}"))),
    }
}

fn read_payload(file: Option<&Path>) -> Result<Vec<u8>, Usage> {
    let file = file.filter(|file| *file != "-");
    let name = file.map_or("standard input".into(), Path::to_string_lossy);
    let input: io::Result<Box<dyn Read>> = match file {
        Some(file) => std::fs::File::open(file).map(|file| Box::new(file) as _),
        None => Ok(Box::new(io::stdin())),
    };
    let mut payload = Vec::new();
    let read = input.and_then(|input| input.take(MAX_PAYLOAD_BYTES + 1).read_to_end(&mut payload));
    if read.map_err(|error| Usage(format!("cannot read {name}: {error}")))? as u64
        > MAX_PAYLOAD_BYTES
    {
        return Err(Usage(format!("{name} is over 16 MiB; give it one message")));
    }
    Ok(payload)
}

struct Captured {
    topic: String,
    payload: Vec<u8>,
    fault: Option<String>,
}

impl Captured {
    fn message(&self) -> Message<'_> {
        let message = Message::new(&self.topic, &self.payload);
        self.fault.as_ref().map_or(message, |fault| message.with_fault(fault))
    }
}

/// The input is one message, unless its source divides it, as it does a CSV.
fn capture(
    pipeline: &Pipeline,
    source: &str,
    topic: &str,
    input: &[u8],
) -> anyhow::Result<Vec<Captured>> {
    let mut all = Vec::new();
    let mut keep = |message: Message<'_>| {
        all.push(Captured {
            topic: if topic.is_empty() { message.topic } else { topic }.to_owned(),
            payload: message.payload.to_vec(),
            fault: message.fault.map(str::to_owned),
        });
    };
    let index = pipeline.storage.sources.iter().position(|label| label.id == source);
    let divided =
        index.map_or(Ok(false), |at| pipeline.sources[at].source.preview(input, &mut keep));
    if !divided.map_err(|failure| anyhow::anyhow!("cannot read it: {failure}"))? {
        let is_binary = topic.starts_with("spBv1.0/");
        keep(Message::new(topic, if is_binary { input } else { without_line_ending(input) }));
    }
    anyhow::ensure!(!all.is_empty(), "nothing would be sent: it has no rows");
    Ok(all)
}

/// `echo` and editors end text with a newline that is no part of the message.
fn without_line_ending(payload: &[u8]) -> &[u8] {
    let line = std::str::from_utf8(payload).ok().and_then(|text| text.strip_suffix('\n'));
    line.map_or(payload, |line| line.strip_suffix('\r').unwrap_or(line).as_bytes())
}

/// In the order of the events. A stage adds to `results`, and tells only of what it does not take.
fn preview_sink(
    pipeline: &mut Pipeline,
    index: usize,
    source: &str,
    messages: &[Message<'_>],
    results: &mut Vec<BodyWriter>,
) -> Vec<Previewed> {
    let mut batch = pipeline.batch_for(index);
    batch.add(source, messages.iter().copied());
    let built = &mut pipeline.sinks[index];
    for result in results.iter().flat_map(BodyWriter::messages) {
        if built.datasets.iter().any(|dataset| dataset.source() == result.source) {
            batch.push(&result, None);
        }
    }
    let mut all = Vec::new();
    if let Some(derived) = &built.stage {
        let (stored, rejections) = preview_stage(derived, &mut batch);
        results.push(stored);
        all.extend(
            rejections
                .into_iter()
                .map(|it| (it.event, Disposition::Quarantined(it.reason), Vec::new())),
        );
    } else {
        let mut events = batch.events();
        while let Some(event) = events.read() {
            let disposition =
                built.sink.preview(&event).map_or_else(Disposition::Quarantined, Disposition::Sent);
            all.push((event.key, disposition, event.missing_fields()));
        }
    }
    for Filtered { key, filter, .. } in batch.filtered() {
        let expression = Dataset::of(key, &built.datasets).and_then(|it| it.filter(filter));
        all.push((
            key,
            Disposition::Filtered(filter, expression.unwrap_or_default().to_owned()),
            Vec::new(),
        ));
    }
    all.extend(
        batch
            .undecodable()
            .iter()
            .map(|fault| (fault.event, Disposition::Quarantined(fault.reason.clone()), Vec::new())),
    );
    all.sort_by_key(|(key, ..)| *key);
    let previewed = |(key, disposition, missing)| Previewed {
        role: if built.stage.is_some() { "stage" } else { "sink" },
        sink: pipeline.storage.sinks[index].id.clone(),
        dataset: Dataset::of(key, &built.datasets).map_or("", Dataset::id).to_owned(),
        disposition,
        missing,
    };
    all.into_iter().map(previewed).collect()
}

fn why_nothing(pipeline: &Pipeline, source: &str, topic: &str) -> String {
    let matching = with_match(pipeline).filter(|dataset| takes(dataset, source, topic));
    let is_sent = |id| pipeline.sinks.iter().flat_map(|sink| &sink.datasets).any(|d| d.id() == id);
    let is_stepped =
        |id| pipeline.datasets.iter().any(|it| it.steps() > 0 && it.origin().id() == id);
    let mut reasons: Vec<String> = matching
        .map(|dataset| match dataset.id() {
            id if is_stepped(id) => {
                format!("dataset `{id}` matches, but no step gives a sink an event for it")
            }
            id if is_sent(id) => {
                format!("dataset `{id}` finds no record in it, or explodes an array that is empty")
            }
            id => format!("dataset `{id}` matches, but no sink has it in its `datasets`"),
        })
        .collect();
    if reasons.is_empty() {
        reasons.push(match topic {
            "" => format!("no dataset matches a message of `{source}` with no topic; give --topic"),
            _ => format!("no dataset matches the topic `{topic}` of the source `{source}`"),
        });
        reasons.extend(with_match(pipeline).map(|dataset| {
            let topics = dataset.topic().map_or("every topic".to_owned(), |f| format!("`{f}`"));
            format!("  dataset `{}` takes {topics} of `{}`", dataset.id(), dataset.source())
        }));
    }
    format!("nothing would be sent: {}", reasons.join("\n"))
}

fn print(
    Previewed { role, sink, dataset, disposition, missing }: &Previewed,
    out: &mut impl Write,
) -> io::Result<()> {
    writeln!(out, "{role} {sink}, dataset {dataset}")?;
    for MissingField { name, from, .. } in missing {
        writeln!(out, "  not found: field `{}`, at `{}`", printable(name), printable(from))?;
    }
    let preview = match disposition {
        Disposition::Sent(preview) => preview,
        Disposition::Filtered(filter, expression) => {
            return writeln!(out, "  filtered by `{}`: {}", filter.key(), printable(expression));
        }
        Disposition::Quarantined(reason) => {
            return writeln!(out, "  quarantined: {}", printable(reason));
        }
    };
    for (name, value) in &preview.attributes {
        writeln!(out, "  {name}: {}", printable(value))?;
    }
    match std::str::from_utf8(&preview.body) {
        Ok(text) => writeln!(out, "  {}", printable(text)),
        Err(_) => writeln!(out, "  {}", preview.body.escape_ascii()),
    }
}

fn print_json(
    Previewed { role, sink, dataset, disposition, missing }: &Previewed,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut line = json!({ *role: sink, "dataset": dataset });
    if !missing.is_empty() {
        line["not_found"] = missing.iter().map(|field| field.name.as_str()).collect();
    }
    match disposition {
        Disposition::Sent(Preview { attributes, body }) => {
            for (name, value) in attributes {
                line[name] = json!(value);
            }
            match std::str::from_utf8(body) {
                Ok(text) => line["payload"] = json!(text),
                Err(_) => line["payload_base64"] = json!(BASE64_STANDARD.encode(body)),
            }
        }
        Disposition::Filtered(filter, _) => line["filtered"] = json!(filter.key()),
        Disposition::Quarantined(reason) => line["reason"] = json!(reason),
    }
    write_json(out, &line)
}
