//! The in-flight window, against a plain model of it.

use std::collections::{BTreeMap, VecDeque};

use proptest::prelude::*;
use proptest::sample::Index;
use thadam_mqtt::window::Window;

use crate::support::seeded;

#[derive(Clone, Debug)]
enum Step {
    Queue,
    Send,
    Unqueue,
    /// Any of the ids given out so far: in flight, still queued, or acknowledged before.
    AcknowledgeKnown(Index),
    AcknowledgeOldest,
    AcknowledgeAny(u16),
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        4 => Just(Step::Queue),
        4 => Just(Step::Send),
        1 => Just(Step::Unqueue),
        3 => any::<Index>().prop_map(Step::AcknowledgeKnown),
        2 => Just(Step::AcknowledgeOldest),
        1 => prop_oneof![Just(0), Just(u16::MAX), any::<u16>()].prop_map(Step::AcknowledgeAny),
    ]
}

fn pass_through(window: &mut Window<usize>) -> Option<u16> {
    let id = window.queue(0)?;
    window.send().unwrap();
    window.acknowledge(id).unwrap();
    Some(id)
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn an_acknowledgement_settles_only_the_item_in_flight_under_its_id(
        limit in 1..12u16,
        used_before in prop_oneof![0..5usize, 65_500..65_535usize],
        steps in prop::collection::vec(step(), 0..400),
    ) {
        let mut window = Window::new(limit);
        (0..used_before).for_each(|_| _ = pass_through(&mut window));
        let (mut queued, mut in_flight, mut given) = (VecDeque::new(), BTreeMap::new(), vec![0]);
        for (item, step) in steps.into_iter().enumerate() {
            let acknowledged = match step {
                Step::Queue => {
                    let id = window.queue(item);
                    prop_assert_eq!(id.is_some(), queued.len() < limit.into());
                    prop_assert!(id.is_none_or(|id| !given.contains(&id)));
                    given.extend(id);
                    queued.extend(id.map(|id| (item, id)));
                    None
                }
                Step::Send => {
                    let next = queued.pop_front_if(|_| in_flight.len() < limit.into());
                    prop_assert_eq!(window.send().copied(), next.map(|(item, _)| item));
                    in_flight.extend(next);
                    None
                }
                Step::Unqueue => {
                    window.unqueue();
                    given.truncate(given.len() - queued.drain(..).count());
                    None
                }
                Step::AcknowledgeKnown(index) => Some(*index.get(&given)),
                Step::AcknowledgeOldest => in_flight.values().next().copied(),
                Step::AcknowledgeAny(id) => Some(id),
            };
            if let Some(id) = acknowledged {
                let expected = in_flight.extract_if(.., |_, held| *held == id).next();
                prop_assert_eq!(window.acknowledge(id), expected.map(|(item, _)| item));
            }
            prop_assert!(window.in_flight().eq(in_flight.iter().map(|(item, id)| (*id, item))));
            prop_assert_eq!(window.in_flight_count(), in_flight.len());
            prop_assert_eq!(window.is_empty(), queued.is_empty() && in_flight.is_empty());
        }
    }
}

#[test]
fn ids_wrap_up_to_an_outstanding_one_and_wait_for_it() {
    let mut window = Window::new(2);
    (0..100).for_each(|_| _ = pass_through(&mut window));
    let withheld = window.queue(7).unwrap();
    window.send().unwrap();

    let others: Vec<u16> = std::iter::from_fn(|| pass_through(&mut window)).collect();
    assert!(others.into_iter().eq((withheld + 1..=u16::MAX).chain(1..withheld)));
    assert_eq!(window.acknowledge(withheld), Some(7));
    assert_eq!(window.queue(8), Some(withheld));
}
