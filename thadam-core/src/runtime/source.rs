//! Keeps one source running.

use tokio::time::{Instant, timeout};

use super::backoff::Backoff;
use super::layout::Plugin;
use super::shared::{CLOSE_WITHIN, Shared};
use super::status::State;
use thadam_plugin::Capture;
use thadam_plugin::{Failure, Severity, Source};

/// Returns when the source's input has ended, or it is stopped, or with a final failure.
pub async fn drive(
    mut source: Box<dyn Source>,
    mut capture: Capture,
    shared: &Shared,
    own: &Plugin,
) -> Result<(), Failure> {
    let health = &own.health;
    let mut backoff = Backoff::for_source();
    loop {
        let (began, captured_before) = (Instant::now(), health.total());
        let attempt = async {
            source.open(&mut capture).await?;
            health.running();
            source.run(&mut capture).await?;
            capture.commit().await;
            tracing::info!("the input has ended");
            Ok(())
        };
        let ending = tokio::select! {
            biased;
            () = own.stop.cancelled() => Ok(()),
            ending = attempt => ending,
        };
        timeout(CLOSE_WITHIN, source.close(&mut capture)).await.ok();
        capture.reset();

        let Some(failure) = ending.err().filter(|failure| !shared.stops_on(failure)) else { break };
        if failure.severity == Severity::Final {
            health.held(State::Failed, failure.message.clone());
            return Err(failure);
        }
        health.failed(&failure);
        shared.make_room_for(&failure);
        let pause =
            backoff.pause(failure.severity, health.total() > captured_before, began.elapsed());
        if own.stop.run_until_cancelled(shared.pause(pause)).await.is_none() {
            break;
        }
    }
    health.stopped();
    Ok(())
}
