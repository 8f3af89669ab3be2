use thadam_core::config::{Pipeline, Strictness};
use thadam_core::file::FileSourceConfig;
use thadam_core::plugin::Registry;
use thadam_core::runtime::Running;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let config = std::env::args_os().nth(1).ok_or("usage: spool-plugin CONFIG")?;
    let registry = Registry::default().source::<FileSourceConfig>().sink::<spool_plugin::Spool>();
    let pipeline = Pipeline::load(config.as_ref(), &registry, Strictness::Run);
    let running = Running::start(pipeline.map_err(|problems| problems.to_string())?)?;
    Ok(running.until(async { _ = tokio::signal::ctrl_c().await }).await?)
}
