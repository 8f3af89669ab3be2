//! The tasks that serve all connections: accepting, acknowledging, sweeping and saving.

use std::cell::{Cell, RefCell};
use std::mem;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use thadam_plugin::listen::{Acceptor, Budget, SharedCapture};
use thadam_plugin::message::nanoseconds;
use tokio::sync::{Notify, Semaphore};
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep, timeout};

use super::access::Access;
use super::broker::{Broker, Settings};
use super::connection::{self, READ_BYTES, Shared};
use super::recorder::Recorder;
use super::retained::Retained;
use crate::rebirth::RebirthCommands;

const SWEEP_EVERY: Duration = Duration::from_secs(1);

/// With the time that a save takes, a change is on disk within five seconds.
const SAVE_EVERY: Duration = Duration::from_secs(4);

/// A wait for room that is longer than this is not just a sync in progress.
const BLOCKED_AFTER: Duration = Duration::from_millis(250);

/// At a stop, how long clients have to take their last acknowledgements.
const FAREWELL: Duration = Duration::from_millis(300);

fn clocks() -> (Instant, u64) {
    (Instant::now(), nanoseconds(SystemTime::now()).unsigned_abs() / 1_000_000)
}

pub async fn serve(
    mut acceptor: Acceptor,
    capture: SharedCapture,
    settings: Settings,
    access: Access,
    retained: Retained,
) {
    let recorder = Recorder::new(capture.clone(), settings.client_events, clocks());
    let budget = Budget::new(settings.largest_payload);
    let rebirth = settings.rebirth.clone();
    let broker = Broker::new(settings, recorder, retained, acceptor.log(), Instant::now());
    let shared = Rc::new(Shared {
        broker: RefCell::new(broker),
        capture: capture.clone(),
        access: RefCell::new(access),
        budget,
        log: acceptor.log(),
        buffer: RefCell::new(vec![0; READ_BYTES].into()),
        password_check: Semaphore::new(1),
        waiting: RefCell::default(),
        wants_room: Notify::new(),
        is_blocked: Cell::new(false),
        last_client_left: Notify::new(),
    });
    spawn_local(acknowledge(Rc::clone(&shared)));
    spawn_local(hand_out_room(Rc::clone(&shared)));
    spawn_local(sweep(Rc::clone(&shared)));
    spawn_local(keep_saving(Rc::clone(&shared)));
    if let Some(commands) = rebirth {
        spawn_local(ask_for_births(Rc::clone(&shared), commands));
    }
    while let Some(accepted) = capture.until_stopping(acceptor.accept()).await {
        spawn_local(connection::run(Rc::clone(&shared), Box::new(accepted)));
    }

    shared.broker.borrow_mut().shut_down(Instant::now());
    capture.synced(capture.ticket()).await;
    shared.broker.borrow_mut().synced(Instant::now());
    save(&shared).await;
    if !shared.broker.borrow().clients.is_empty() {
        timeout(FAREWELL, shared.last_client_left.notified()).await.ok();
    }
}

async fn acknowledge(shared: Rc<Shared>) {
    loop {
        shared.broker.borrow_mut().synced(Instant::now());
        shared.capture.next_sync().await;
    }
}

async fn ask_for_births(shared: Rc<Shared>, commands: RebirthCommands) {
    loop {
        let command = commands.next().await;
        shared.broker.borrow_mut().publish_own(command.publication(), Instant::now());
    }
}

async fn hand_out_room(shared: Rc<Shared>) {
    loop {
        shared.wants_room.notified().await;
        if timeout(BLOCKED_AFTER, shared.capture.room()).await.is_err() {
            shared.is_blocked.set(true);
            shared.wake_waiting();
            shared.capture.room().await;
            shared.is_blocked.set(false);
        }
        shared.wake_waiting();
    }
}

async fn sweep(shared: Rc<Shared>) {
    loop {
        let clocks = clocks();
        shared.broker.borrow_mut().recorder.set_clocks(clocks);
        shared.reload_access(clocks.0);
        shared.broker.borrow_mut().sweep(clocks.0);
        sleep(SWEEP_EVERY).await;
    }
}

async fn keep_saving(shared: Rc<Shared>) {
    while shared.capture.until_stopping(sleep(SAVE_EVERY)).await.is_some() {
        save(&shared).await;
    }
}

async fn save(shared: &Shared) {
    if !mem::take(&mut shared.broker.borrow_mut().retained.has_changed) {
        return;
    }
    let saved = shared.broker.borrow().retained.save();
    if let Err(failure) = shared.capture.remember(saved).await {
        shared
            .log
            .warn("save_errors", format_args!("cannot save the retained messages: {failure}"));
        shared.broker.borrow_mut().retained.has_changed = true;
    }
}
