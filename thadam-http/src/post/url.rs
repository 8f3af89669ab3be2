//! Makes an event's URL. Whatever a device wrote stays one value in it.

use thadam_plugin::Setup;
use thadam_plugin::event::Event;
use thadam_plugin::template::{Origin, Piece, Template};

use crate::client::target::{check_config_text, push_config, push_path, push_value};
use crate::client::{Endpoint, Redaction, split_origin, without_references};

/// The most that hyper sends.
const LONGEST_TARGET: usize = u16::MAX as usize - 1;

pub struct UrlTemplate {
    /// What follows the host.
    target: Template,
    /// The start of the URL and the rest, with stars for what references gave.
    shown: (String, Template),
    /// Whether one device or dataset can have a URL that others do not.
    varies: bool,
}

impl UrlTemplate {
    pub fn check(url: &str, setup: &mut Setup<'_>) -> Option<(Endpoint, Self)> {
        let (endpoint, target) = setup.checked("url", parse(url))?;
        setup.check_levels("url", &target);
        let shown = setup.as_written(url).map_or_else(|| url.to_owned(), without_references);
        let (origin, rest) = split_origin(&shown);
        let shown = (origin.to_owned(), setup.checked("url", rest.to_owned().try_into())?);
        let varies = target.pieces().iter().any(|piece| match piece {
            Piece::Level(_) | Piece::Topic => true,
            Piece::Dataset => setup.datasets().len() > 1,
            Piece::Text(_) | Piece::EventId => false,
        });
        Some((endpoint, Self { target, shown, varies }))
    }

    pub fn varies(&self) -> bool {
        self.varies
    }

    pub fn names_event(&self) -> bool {
        self.target.pieces().contains(&Piece::EventId)
    }

    /// A webhook's key is often in its path.
    pub fn hide_in(&self, redaction: &mut Redaction) {
        texts(&self.target).for_each(|text| redaction.hide_parts(text));
    }

    /// Writes the path and the query into an empty string, or gives the reason to reject the event.
    #[inline]
    pub fn render(&self, event: &Event<'_>, target: &mut String) -> Result<(), String> {
        // It is the same for every event, and was checked once.
        if let [Piece::Text(text)] = self.target.pieces() {
            target.push_str(text);
            return Ok(());
        }
        render(&self.target, event, target)?;
        if target.len() > LONGEST_TARGET {
            return Err(format!("its URL would have {} bytes, which is too long", target.len()));
        }
        if has_dot_segment(target) {
            return Err("a level or its topic puts `.` or `..` into the URL's path, which a \
                        server would take for another path"
                .to_owned());
        }
        Ok(())
    }

    /// The whole URL, for a person to read.
    pub fn show(&self, event: &Event<'_>) -> Result<String, String> {
        let mut target = String::new();
        self.render(event, &mut target)?;
        target.clear();
        render(&self.shown.1, event, &mut target)?;
        Ok(format!("{}{target}", self.shown.0))
    }
}

fn parse(url: &str) -> Result<(Endpoint, Template), String> {
    if split_origin(url).0.contains(['{', '}']) {
        return Err(
            "a sink has one server, so a placeholder can only follow the host and a `/`".into()
        );
    }
    let (endpoint, rest) = Endpoint::parse(url)?;
    check_config_text(rest)?;
    if has_dot_segment(rest) {
        return Err("the URL's path cannot have `.` or `..` in it".into());
    }
    // Its own text is encoded here, once.
    let mut target = String::from(if rest.starts_with('/') { "" } else { "/" });
    for piece in Template::try_from(rest.to_owned())?.pieces() {
        match piece {
            Piece::Text(text) => push_config(text, &mut target),
            Piece::Dataset => target += "{dataset}",
            Piece::Level(name) => target += &format!("{{{name}}}"),
            Piece::Topic => target += "{_topic}",
            Piece::EventId => target += "{_event_id}",
        }
    }
    Ok((endpoint, target.try_into()?))
}

fn texts(template: &Template) -> impl Iterator<Item = &str> {
    template.pieces().iter().filter_map(|piece| match piece {
        Piece::Text(text) => Some(text.as_str()),
        _ => None,
    })
}

#[inline]
fn render(template: &Template, event: &Event<'_>, target: &mut String) -> Result<(), String> {
    let rendered = template.render_spans(event, |origin, text| match origin {
        Origin::Config => push_config(text, target),
        Origin::Payload => push_value(text, target),
        Origin::Topic | Origin::Separator => push_path(text, target),
    });
    rendered.map_err(|error| format!("cannot render the URL: {error}"))
}

/// No encoding helps against these, since servers decode a path before they resolve it.
#[inline]
fn has_dot_segment(target: &str) -> bool {
    let path = target.split('?').next().unwrap_or_default();
    path.contains('.')
        && path.split('/').flat_map(|it| it.split("%2F")).any(|it| matches!(it, "." | ".."))
}
