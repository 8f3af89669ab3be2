//! Finds the plugins that a reload could not open, before it closes those that work.

use std::io::ErrorKind;
use std::net::{SocketAddr, TcpListener};

use super::plan::Plan;
use crate::config::{Pipeline, Problem};

/// One line for each credential file or address that a plugin which `plan` opens cannot use.
pub fn unmet(pipeline: &Pipeline, plan: &Plan) -> Vec<String> {
    let (mut unusable, mut unbound) = (Vec::new(), Vec::new());
    // Kept to the end, since two new addresses may exclude each other.
    let mut bound = Vec::new();
    let sources = pipeline.storage.sources.iter().zip(&pipeline.sources);
    for (label, built) in sources.filter(|(label, _)| !plan.keeps_source(&label.id)) {
        unusable.extend(&built.prerequisites.unusable);
        let Some(address) = built.prerequisites.address else { continue };
        let is_freed = plan.freed.iter().any(|freed| overlap(*freed, address));
        match TcpListener::bind(address) {
            Ok(listener) => bound.push(listener),
            Err(error) if error.kind() == ErrorKind::AddrInUse && is_freed => {}
            Err(error) => unbound.push(format!(
                "source `{}` cannot listen on {address}: {error}; change `listen`, or stop what \
                 else listens there",
                label.id
            )),
        }
    }
    let sinks = pipeline.storage.sinks.iter().zip(&pipeline.sinks);
    for (_, built) in sinks.filter(|(label, _)| !plan.keeps_sink(&label.id)) {
        unusable.extend(&built.prerequisites.unusable);
    }
    unusable.into_iter().map(Problem::without_severity).chain(unbound).collect()
}

fn overlap(one: SocketAddr, other: SocketAddr) -> bool {
    let (ip, other_ip) = (one.ip().to_canonical(), other.ip().to_canonical());
    one.port() == other.port()
        && (ip == other_ip || ip.is_unspecified() || other_ip.is_unspecified())
}
