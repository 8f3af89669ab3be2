//! Decides what an event is made of: `explode`, `time`, `quality` and `fields`.

use super::clock::{Rank, TimeGuess, rank};
use super::item::{Item, Line, mapping, pointer, scalar};
use super::shape::{Leaf, Shape};
use super::types::{self, Member};

const MOST_FIELDS: usize = 1000;

/// An array is the message's readings if the message has at most this many more fields than each
/// element. With more, it is a detail of one reading, as the gateways that heard it are.
const HEADER_FIELDS: usize = 2;

pub fn fill(item: &mut Item, root: &Shape) {
    let (mut members, series) = explode(item, root);
    let is_whole =
        |member: &Member<'_>| member.leaf.path.is_empty() && member.leaf.shape.objects > 0;
    if members.len() > MOST_FIELDS || (item.explode.is_none() && members.iter().any(is_whole)) {
        return item.notes.push("They have no fixed keys, so the members pass through.".to_owned());
    }
    let has_own_time = item.format.iter().any(|line| line.value == "envelope");
    if !has_own_time {
        let time = series.map(|it| ("#".to_owned(), it)).or_else(|| take_time(&mut members));
        item.time = time.map(|(field, TimeGuess { keys, note, .. })| {
            let keys = [vec![("field", scalar(&field))], keys].concat();
            Line::new("time", mapping(&keys), format!("guess: {note}"))
        });
    }
    item.quality = members.iter().find_map(quality);
    item.fields = types::fields(&members);
}

/// Sets `explode`, through two arrays at most. Gives the members of an event, the innermost first,
/// and how to read its key if that is a time.
fn explode<'a>(item: &mut Item, root: &'a Shape) -> (Vec<Member<'a>>, Option<TimeGuess>) {
    let (mut shape, mut around) = (root, Vec::new());
    let (mut paths, mut series) = (Vec::new(), None);
    for start in ["^", ".."] {
        let Some((leaf, elements)) = readings(shape).filter(|_| series.is_none()) else { break };
        let mut beside = Member::all_of(shape, start);
        beside.retain(|member| member.leaf.path != leaf.path);
        around.splice(..0, beside);
        paths.push(pointer(&leaf.path));
        series = leaf.shape.keys.time_guess("", elements.values() + elements.nulls);
        shape = elements;
    }
    if !paths.is_empty() {
        let keys = mapping(&[("path", scalar(&paths.join("/*")))]);
        item.explode = Some(Line::new("explode", keys, "guess: each element is a reading"));
    }
    let mut members = Member::all_of(shape, "");
    members.extend(around);
    (members, series)
}

/// The array in `shape` whose elements should be events, and their shape.
fn readings(shape: &Shape) -> Option<(Leaf<'_>, &Shape)> {
    let leaves = shape.leaves();
    let is_time = |leaf: &Leaf<'_>| time_of(leaf).is_some();
    leaves.iter().find_map(|leaf| {
        let (own, everywhere) = (leaf.shape, shape.values() + shape.nulls);
        let elements = own.elements.as_deref().filter(|_| !leaf.path.contains(&"*"))?;
        let inside = elements.leaves();
        // An empty array gives no event, which would lose the values beside it.
        let loses_values = own.empty_arrays > 0
            && leaves.iter().any(|it| it.path != leaf.path && it.shape.texts == 0 && !is_time(it));
        let is_main = leaves.len() - 1 <= inside.len() + HEADER_FIELDS
            || (leaf.path.len() == 1 && inside.iter().any(is_time));
        let is_list = own.arrays == everywhere && elements.is_record() && elements.nulls == 0;
        (own.series == everywhere || (is_list && is_main && !loses_values))
            .then(|| (leaf.clone(), elements))
    })
}

fn time_of(leaf: &Leaf<'_>) -> Option<(Rank, TimeGuess)> {
    let rank = rank(leaf.key()).unwrap_or(Rank::Unnamed);
    let time_guess = leaf.shape.clock.time_guess(leaf.key(), leaf.shape.values())?;
    (rank != Rank::AnotherTime).then_some((rank, time_guess))
}

/// Finds the member that is the event's time. It is then no field too, unless there is no other.
fn take_time(members: &mut Vec<Member<'_>>) -> Option<(String, TimeGuess)> {
    let times = members.iter().enumerate().filter_map(|(at, member)| {
        let (rank, time_guess) = time_of(&member.leaf)?;
        let absent = member.chances.saturating_sub(member.leaf.shape.values());
        let is_outer = !member.start.is_empty();
        Some((
            (time_guess.may_be_counter, is_outer, rank, absent, time_guess.distance as u64),
            at,
            time_guess,
        ))
    });
    let (_, at, time_guess) = times.min_by_key(|(order, ..)| *order)?;
    let field = members[at].pointer();
    if members.len() > 1 {
        members.remove(at);
    }
    Some((field, time_guess))
}

fn quality(member: &Member<'_>) -> Option<Line> {
    let shape = member.leaf.shape;
    let is_among =
        |text: &str, words: &[&str]| words.iter().any(|it| it.eq_ignore_ascii_case(text));
    let are_verdicts = shape.texts == shape.values()
        && !shape.has_other_words
        && shape.words.iter().all(|word| is_among(word, &["good", "uncertain", "bad"]));
    if shape.values() == 0 || !is_among(member.leaf.key(), &["q", "quality"]) {
        return None;
    }
    let mut keys = vec![("field", scalar(&member.pointer()))];
    if shape.bools == shape.values() {
        keys.push(("map", r#"{ "true": good, "false": bad }"#.to_owned()));
    } else if !are_verdicts {
        return None;
    }
    Some(Line::new("quality", mapping(&keys), "guess: by its name"))
}
