//! Which datasets a message goes to.

use std::sync::Arc;

use proptest::prelude::*;
use serde_json::json;
use thadam_data::dataset::Dataset;
use thadam_data::filter::TopicFilter;
use thadam_data::message::Message;
use thadam_plugin::Batch;

use crate::{assert_has, oracle};

/// The indexes of the datasets, each a source and a filter, that take `topic` of the source `s`.
fn takers(datasets: &[(&str, Option<&str>)], topic: &str) -> Vec<usize> {
    let compile = |(index, (source, filter)): (usize, _)| {
        let config =
            json!({ "id": index.to_string(), "match": { "source": source, "topic": filter } });
        Arc::new(Dataset::compile(serde_json::from_value(config).unwrap()).unwrap())
    };
    let datasets: Vec<_> = datasets.iter().copied().enumerate().map(compile).collect();
    let mut batch = Batch::new(&["other".to_owned(), "s".to_owned()], &datasets);
    batch.add("s", [Message::new(topic, b"{}")]);
    let (mut events, mut takers) = (batch.events(), Vec::new());
    while let Some(event) = events.read() {
        takers.push(event.dataset.id().parse().unwrap());
    }
    takers
}

#[test]
fn a_message_goes_to_every_dataset_that_it_matches_in_their_order() {
    let filters = ["a/b", "a/+", "#", "a/b/#", "+", "$sys/#"].map(|filter| ("s", Some(filter)));
    let datasets = [&filters[..], &[("s", None), ("other", None)]].concat();
    assert_eq!(takers(&datasets, "a/b"), [0, 1, 2, 3, 6]);
    assert_eq!(takers(&datasets, "a/b/c"), [2, 3, 6]);
    assert_eq!(takers(&datasets, "a/"), [1, 2, 6]);
    assert_eq!(takers(&datasets, "$sys"), [5, 6]);
}

#[test]
fn a_filter_is_checked() {
    for filter in ["", "a/#/b", "a#", "a/b+", "a\0"] {
        assert!(TopicFilter::try_from(filter.to_owned()).is_err(), "{filter}");
    }
}

#[test]
fn a_filter_has_at_most_256_levels_and_a_topic_any_number() {
    let levels = |count: usize| vec!["+"; count].join("/");
    for count in [257, 30_000] {
        assert_has(&TopicFilter::try_from(levels(count)).unwrap_err(), "at most 256 levels");
    }
    let open_ended = levels(255) + "/#";
    let deepest = levels(256);
    let datasets = [("s", Some(&*deepest)), ("s", Some(&*open_ended))];
    assert_eq!(takers(&datasets, &"/".repeat(255)), [0, 1]);
    assert_eq!(takers(&datasets, &"/".repeat(30_000)), [1]);
}

proptest! {
    #![proptest_config(oracle::seeded())]

    #[test]
    fn many_filters_match_as_each_does_alone(
        filters in prop::collection::vec(r"#|(a|\+|\$a)(/(a|b|\+|)){0,3}(/#)?", 1..20),
        topic in r"(a|é|\$a|)(/(a|b|\$a|)){0,3}",
    ) {
        let matches = |index: &usize| TopicFilter::try_from(filters[*index].clone()).unwrap().matches(&topic);
        let datasets: Vec<_> = filters.iter().map(|filter| ("s", Some(filter.as_str()))).collect();
        prop_assert_eq!(takers(&datasets, &topic), (0..filters.len()).filter(matches).collect::<Vec<_>>());
    }
}
