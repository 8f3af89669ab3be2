//! Levels of several parts, where a level's text is from, and levels from a message's attributes.

use thadam_data::attribute::{Attribute, AttributeWriter};
use thadam_data::event::Event;
use thadam_data::message::Message;
use thadam_data::template::{Origin, Template};

use crate::{TOPIC, assert_has, batch, reason};

fn with_event<T>(identity: &str, message: Message<'_>, read: impl FnOnce(Event<'_>) -> T) -> T {
    let mut batch = batch(&format!("identity: {{ {identity} }}"));
    batch.add("s", [message]);
    read(batch.events().read().unwrap())
}

fn level(template: &str, message: Message<'_>) -> Option<String> {
    with_event(&format!("l: {template}"), message, |event| event.level("l").map(str::to_owned))
}

fn template(text: &str) -> Template {
    text.to_owned().try_into().unwrap()
}

#[test]
fn the_rest_of_a_topic_tells_devices_of_any_depth_apart() {
    let name = |topic| level("'{topic.1..}'", Message::new(topic, b"{}"));
    assert_eq!(name("zigbee2mqtt/cellar/north").unwrap(), "cellar/north");
    assert_eq!(name("zigbee2mqtt/cellar/south/wall").unwrap(), "cellar/south/wall");
    assert_eq!(name("zigbee2mqtt/a//b/").unwrap(), "a//b/");
    assert_eq!([name("zigbee2mqtt"), name("zigbee2mqtt/")], [None, None]);
}

#[test]
fn a_sink_can_tell_the_parts_of_a_level_and_where_each_is_from() {
    let identity = "plain: '{/id}', gone: '{topic.1}{/none}', robot: '{topic.1}', \
                    tag: { template: '{topic.1..}-{/id}', split: '::' }";
    let message = Message::new(TOPIC, br#"{"id":"a/b::c"}"#);
    let mut marked = String::new();
    let write = |origin, text: &str| match origin {
        Origin::Config => marked += text,
        Origin::Topic => marked += &format!("<{text}>"),
        Origin::Payload => marked += &format!("[{text}]"),
        Origin::Separator => marked += "|",
    };
    let topic = template("{dataset} {plain} {robot} {tag} {_topic}");
    with_event(identity, message, |event| topic.render_spans(&event, write)).unwrap();
    assert_eq!(marked, "d [a/b::c] <r7> <r7>|<imu>-[a/b]|[c] <robots/r7/imu>");
}

#[test]
fn a_sink_checks_each_part_of_a_path_level() {
    let render = |id: &str| {
        let payload = format!(r#"{{"id":"{id}"}}"#);
        let (message, mut out) = (Message::new(TOPIC, payload.as_bytes()), String::new());
        let check =
            |_: &_, part: &str| if part.contains('/') { Err("has a slash") } else { Ok(()) };
        let rendered = with_event("tag: { template: '{/id}', split: . }", message, |event| {
            template("plant/{tag}").render(&event, &mut out, check)
        });
        rendered.map_or_else(|error| error.to_string(), |()| out)
    };
    assert_eq!(render("L2.Press.Force"), "plant/L2/Press/Force");
    assert_eq!(render("L2.m/s.Force"), r#"`{tag}` is "m/s", which has a slash"#);
    assert_eq!(render("L2.m/s"), r#"`{tag}` is "m/s", which has a slash"#);
}

#[test]
fn a_path_level_has_a_limit_on_its_parts() {
    let payload = format!(r#"{{"id":"{}"}}"#, ".".repeat(256));
    let keys = "identity: { tag: { template: '{/id}', split: . } }";
    assert_has(&reason(keys, payload), "level `tag` has over 256 parts");
}

#[test]
fn levels_read_a_messages_attributes() {
    let mut writer = AttributeWriter::default();
    writer.push(Attribute::ClientId("plc-1"));
    writer.push(Attribute::File("a.csv"));
    writer.push(Attribute::Properties(
        b"\x01\x01\x02\0\0\0\x3c\x03\0\x04site\x26\0\x08username\0\x04root\
          \x26\0\x04site\0\x04oslo\x26\0\x04site\0\x04rome\x26\0\x03cut\0\x09short",
    ));
    let message = Message::new(TOPIC, b"{}").with_attributes(writer.attributes());
    let meta = |name: &str| level(&format!("'{{meta.{name}}}'"), message);
    assert_eq!(
        ["client_id", "file", "site"].map(|it| meta(it).unwrap()),
        ["plc-1", "a.csv", "oslo"]
    );
    assert_eq!(["username", "line", "cut"].map(meta), [None, None, None]);

    writer.push(Attribute::Login("ann"));
    let message = Message::new(TOPIC, b"{}").with_attributes(writer.attributes());
    assert_eq!(level("'{meta.username}'", message).unwrap(), "ann");
}
