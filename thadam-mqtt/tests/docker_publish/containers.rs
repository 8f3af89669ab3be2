//! What the containers themselves promise.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;

use conformance::{Container, Output};

fn docker(args: &[&str]) -> String {
    Output::of(Command::new("docker").args(args), "").expect_code(0).stdout
}

fn labelled() -> String {
    docker(&["ps", "-aq", "--no-trunc", "--filter", &format!("label={}", Container::LABEL)])
}

#[test]
#[ignore = "needs Docker"]
fn a_container_is_labelled_and_published_on_loopback_only() {
    let container = Container::mosquitto();
    assert!(labelled().contains(container.id()));
    assert_eq!(docker(&["port", container.id()]), format!("1883/tcp -> {}\n", container.address()));
}

#[test]
#[ignore = "needs Docker"]
fn a_container_is_removed_after_a_panic() {
    let container = Container::mosquitto();
    let id = container.id().to_owned();
    assert!(labelled().contains(&id));
    let failing_test = move || panic!("on purpose, while holding {}", container.id());
    catch_unwind::<_, ()>(AssertUnwindSafe(failing_test)).unwrap_err();
    assert!(!labelled().contains(&id));
}
