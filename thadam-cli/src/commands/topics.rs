//! `thadam topics`

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use console::{Alignment, measure_text_width, pad_str, style};
use jiff::Timestamp;
use thadam_core::config::{Pipeline, Registry, Strictness};
use thadam_data::filter::TopicFilter;
use thadam_data::message::OWN_TOPICS;

use crate::figures::{age, compact, counted, messages, rate};
use crate::pipeline::Target;
use crate::progress;
use crate::recent::ReadLimit;
use crate::terminal::{self, printable, shortened, write_json};
use crate::topics::{self, Query, Topic, Topics};

const READ_LIMIT: ReadLimit = ReadLimit { messages: 10_000_000, time: Duration::from_secs(3) };
const MOST_TOPICS: usize = 10_000;
const MOST_ROWS: usize = 100;
const LONGEST_TOPIC: usize = 200;

/// A longer topic gets a line of its own, so that it does not push the others' figures away.
const WIDEST_COLUMN: usize = 60;

#[derive(clap::Args)]
#[command(after_help = "\
It reads the newest messages in the WAL, whether or not the pipeline runs.
A topic is silent once it has been quiet for three times its longest recent
pause, and for five seconds at least.

Examples:
  thadam topics thadam.yaml
  thadam topics thadam.yaml --topic 'robots/#' --json")]
pub struct Args {
    /// The pipeline's config file
    config: PathBuf,
    /// Only the topics that match this MQTT filter
    #[arg(long, value_name = "FILTER")]
    topic: Option<TopicFilter>,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, registry: &Registry) -> anyhow::Result<ExitCode> {
    let target = Target::open(&args.config)?;
    let pipeline = Pipeline::load(&args.config, registry, Strictness::AllowUnresolved)?;
    target.operator.require_data()?;
    let (is_running, now) = (target.operator.is_running(), Timestamp::now());
    let filter = args.topic.as_ref();
    let query = Query { read_limit: READ_LIMIT, most_topics: MOST_TOPICS, filter, is_running };
    let found = progress::during("Reading the WAL", || {
        topics::recent(&pipeline.storage.data_dir, &pipeline.datasets, query)
    })?;

    let mut out = BufWriter::new(io::stdout().lock());
    if args.json {
        found.topics.iter().try_for_each(|topic| write_json(&mut out, topic))?;
        out.flush()?;
        left_out(&found).iter().try_for_each(|note| writeln!(io::stderr(), "{note}"))?;
        return Ok(ExitCode::SUCCESS);
    }
    if !found.topics.is_empty() {
        let shown = &found.topics[..found.topics.len().min(MOST_ROWS)];
        write_table(&mut out, shown, pipeline.storage.sources.len() > 1, now)?;
        writeln!(out)?;
    }
    let mut notes = vec![verdict(&found, filter, now)];
    notes.extend((!is_running).then(|| "The pipeline is not running.".to_owned()));
    if found.topics.len() > MOST_ROWS {
        notes.push(format!("The first {MOST_ROWS} are shown; use --topic or --json for others."));
    }
    notes.extend(left_out(&found));
    let is_untaken = |it: &&Topic| it.datasets.is_empty() && !it.topic.starts_with(OWN_TOPICS);
    let untaken = Vec::from_iter(found.topics.iter().filter(is_untaken));
    if let Some(busiest) = untaken.iter().rev().max_by_key(|topic| topic.count) {
        let option = match filter_for(&busiest.topic, &untaken).parse::<TopicFilter>() {
            Ok(filter) if filter.as_str().len() <= LONGEST_TOPIC => {
                format!(" --topic {}", terminal::argument(filter.as_str().as_ref()))
            }
            _ => String::new(),
        };
        notes.push(format!("Draft a dataset: {}{option}", target.command("draft")));
    }
    notes.iter().try_for_each(|note| writeln!(out, "{note}"))?;
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

/// `topic`, with a `+` for each level in which one of the `others` differs from it alone. The last
/// level tends to say what is measured, so it counts only if it is numbered.
fn filter_for(topic: &str, others: &[&Topic]) -> String {
    let own = Vec::from_iter(topic.split('/'));
    let mut filter = own.clone();
    for other in others.iter().filter(|other| other.topic.split('/').count() == own.len()) {
        let levels = other.topic.split('/').enumerate();
        let mut different = levels.filter(|&(at, level)| level != own[at]);
        if let (Some((at @ 1.., level)), None) = (different.next(), different.next())
            && (at + 1 < own.len() || level.contains(|it: char| it.is_ascii_digit()))
        {
            filter[at] = "+";
        }
    }
    filter.join("/")
}

fn verdict(found: &Topics, filter: Option<&TopicFilter>, now: Timestamp) -> String {
    let Some(first) = found.topics.iter().map(|topic| topic.first_seen).min() else {
        return match (filter, found.coverage.messages) {
            (Some(filter), read @ 1..) => {
                printable(&format!("No topic matches `{filter}` in the last {}.", messages(read)))
            }
            _ => "The WAL holds no message yet.".to_owned(),
        };
    };
    let topics = counted(found.topics.len() as u64, "topic", "topics");
    let count = messages(found.topics.iter().map(|topic| topic.count).sum());
    let verdict = format!("{topics}, with {count} in the last {}.", age(first, now));
    match found.topics.iter().filter(|topic| topic.silent).count() as u64 {
        0 => verdict,
        silent => {
            let silent = format!("{} silent.", counted(silent, "is", "are"));
            format!("{verdict} {}", style(silent).red().bold())
        }
    }
}

fn left_out(found: &Topics) -> Vec<String> {
    let Topics { coverage, on_other_topics, .. } = *found;
    let notes = [
        (on_other_topics, "", "on further topics; narrow it with --topic"),
        (coverage.older, "up to ", "from before those that were read"),
        (coverage.unreadable, "", "that cannot be read; see `wal verify`"),
    ];
    let notes = notes.into_iter().filter(|(count, ..)| *count > 0);
    notes
        .map(|(count, about, why)| format!("Left out: {about}{} {why}.", messages(count)))
        .collect()
}

/// In a unit in which a slow sensor's rate is not zero.
fn pace(topic: &Topic) -> String {
    match topic.rate {
        _ if topic.silent => "silent".to_owned(),
        0.0 => "-".to_owned(),
        0.5.. => rate(topic.rate),
        slow if slow * 60.0 >= 0.5 => rate(slow * 60.0).replace("/s", "/min"),
        slow => rate(slow * 3600.0).replace("/s", "/h"),
    }
}

fn write_table(
    out: &mut impl Write,
    topics: &[Topic],
    with_source: bool,
    now: Timestamp,
) -> io::Result<()> {
    let or = |text: String, other: &str| if text.is_empty() { other.to_owned() } else { text };
    let heading = ["TOPIC", "SOURCE", "COUNT", "RATE", "QOS", "LAST SEEN", "DATASETS"];
    let mut rows = vec![heading.map(str::to_owned)];
    rows.extend(topics.iter().map(|topic| {
        [
            or(printable(&shortened(&topic.topic, LONGEST_TOPIC)), "(no topic)"),
            printable(&topic.source),
            compact(topic.count),
            pace(topic),
            topic.qos.map_or("-".to_owned(), |qos| qos.to_string()),
            format!("{} ago", age(topic.last_seen, now)),
            or(topic.datasets.join(", "), "-"),
        ]
    }));
    let widths = |column: usize| rows.iter().map(move |row| measure_text_width(&row[column]));
    let figures = |row: &[String; 7]| {
        let cells = (if with_source { 1 } else { 2 }..6).map(|column| {
            let alignment = if column == 1 { Alignment::Left } else { Alignment::Right };
            pad_str(&row[column], widths(column).max().unwrap_or(0), alignment, None) + "  "
        });
        cells.collect::<String>() + &row[6]
    };
    let figures = Vec::from_iter(rows.iter().map(figures));
    let room = terminal::columns().saturating_sub(measure_text_width(&figures[0]) + 2);
    let fitting = Vec::from_iter(widths(0).filter(|&width| width <= room.min(WIDEST_COLUMN)));
    // Where most need a line of their own, all get one.
    let width =
        fitting.iter().copied().max().filter(|_| fitting.len() * 2 > rows.len()).unwrap_or(0);

    let silent = [false].into_iter().chain(topics.iter().map(|topic| topic.silent));
    for ((row, figures), is_silent) in rows.iter().zip(figures).zip(silent) {
        let line = match measure_text_width(&row[0]) <= width {
            true => format!("{}  {figures}", pad_str(&row[0], width, Alignment::Left, None)),
            false => format!("{}\n{:width$}  {figures}", row[0], ""),
        };
        writeln!(out, "{}", if is_silent { style(line).red() } else { style(line) })?;
    }
    Ok(())
}
