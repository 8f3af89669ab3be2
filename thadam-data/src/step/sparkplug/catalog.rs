//! The metrics that one birth declares: what later messages may leave out.

use serde::{Deserialize, Serialize};

use super::datatype;
use super::payload::{Metric, Value, metrics_in};
use super::protobuf::Broken;
use crate::json::value::excerpt;

/// How deep templates and property sets may nest.
pub(super) const DEEPEST: usize = 16;

const LONGEST_NAME: usize = 1024;

/// It bounds what one birth takes before its size is known.
const MOST_METRICS: usize = 500_000;

/// What an allocation takes beyond its bytes, roughly.
const OVERHEAD: usize = 16;

/// Why a metric gives no event, in words that follow its name.
pub(super) enum Problem {
    Broken(Broken),
    /// Only a birth could say what it is.
    Undeclared(&'static str),
}

impl From<Broken> for Problem {
    fn from(broken: Broken) -> Self {
        Self::Broken(broken)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Catalog {
    /// In the order of their names, each once.
    metrics: Box<[Declared]>,
    /// Each alias with the index of its metric, in order.
    aliases: Box<[(u64, u32)]>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Declared {
    pub name: Box<str>,
    pub datatype: u64,
    /// Those of a template.
    members: Option<Box<Catalog>>,
}

/// A metric's name and datatype, from its message or from its birth.
pub(super) struct Resolved<'a> {
    pub name: &'a str,
    /// 0 if nothing tells it.
    pub datatype: u64,
    pub members: Option<&'a Catalog>,
    /// Whether another birth could have it read otherwise.
    pub rests_on_birth: bool,
    /// Whether it gives itself another name or datatype than the birth does.
    pub contradicts_birth: bool,
}

impl Catalog {
    pub fn of<'a>(
        metrics: impl Iterator<Item = Result<Metric<'a>, Broken>>,
    ) -> Result<Self, Broken> {
        let mut room = MOST_METRICS;
        Self::nested(metrics, 0, &mut room)
    }

    fn nested<'a>(
        metrics: impl Iterator<Item = Result<Metric<'a>, Broken>>,
        depth: usize,
        room: &mut usize,
    ) -> Result<Self, Broken> {
        let mut all = Vec::new();
        for metric in metrics {
            let metric = metric?;
            let Some(name) = name_of(&metric).ok().flatten().filter(|_| !metric.is_definition())
            else {
                continue;
            };
            *room = room.checked_sub(1).ok_or("it declares over 500,000 metrics")?;
            let members = match metric.value {
                // A broken member costs its own metric alone, when that is read.
                Value::Template(template) if depth < DEEPEST => {
                    Self::nested(metrics_in(template), depth + 1, room).ok().map(Box::new)
                }
                _ => None,
            };
            let declared = Declared { name: name.into(), datatype: metric.datatype, members };
            all.push((declared, metric.alias));
        }
        all.sort_by(|(a, _), (b, _)| a.name.cmp(&b.name));
        let (mut metrics, mut aliases) = (Vec::<Declared>::new(), Vec::new());
        for (declared, alias) in all {
            if metrics.last().is_none_or(|last| last.name != declared.name) {
                metrics.push(declared);
            }
            aliases.extend(alias.map(|alias| (alias, metrics.len() as u32 - 1)));
        }
        aliases.sort_unstable();
        aliases.dedup();
        // An alias that two metrics share names neither.
        let sole = aliases.chunk_by(|a, b| a.0 == b.0).filter(|same| same.len() == 1);
        Ok(Self { metrics: metrics.into(), aliases: sole.flatten().copied().collect() })
    }

    pub fn metrics(&self) -> &[Declared] {
        &self.metrics
    }

    /// About the memory that it takes.
    pub fn bytes(&self) -> usize {
        let own = |it: &Declared| it.name.len() + it.members.as_deref().map_or(0, Self::bytes);
        size_of::<Self>()
            + size_of_val(&*self.metrics)
            + size_of_val(&*self.aliases)
            + self.metrics.iter().map(|it| own(it) + OVERHEAD).sum::<usize>()
    }

    #[inline]
    fn by_alias(&self, alias: u64) -> Option<&Declared> {
        let at = self.aliases.binary_search_by_key(&alias, |(alias, _)| *alias).ok()?;
        self.metrics.get(self.aliases[at].1 as usize)
    }

    fn by_name(&self, name: &str) -> Option<&Declared> {
        let at = self.metrics.binary_search_by(|declared| (*declared.name).cmp(name)).ok()?;
        Some(&self.metrics[at])
    }
}

/// What a metric says of itself comes before what its birth said.
#[inline]
pub(super) fn resolve<'a>(
    metric: &Metric<'a>,
    catalog: Option<&'a Catalog>,
) -> Result<Resolved<'a>, Problem> {
    let (name, declared) = match (name_of(metric)?, metric.alias) {
        (Some(name), _) => (name, catalog.and_then(|catalog| catalog.by_name(name))),
        (None, Some(alias)) => {
            let declared = catalog.and_then(|catalog| catalog.by_alias(alias));
            (&*declared.ok_or(Problem::Undeclared("is unknown"))?.name, declared)
        }
        (None, None) => return Err("it has neither a name nor an alias".into()),
    };
    let datatype = match (metric.datatype, declared.map_or(0, |it| it.datatype)) {
        (0, 0) => datatype::implied_by(metric.value),
        (0, datatype) | (datatype, _) => datatype,
    };
    let members = declared.and_then(|it| it.members.as_deref());
    let is_named = !metric.name.is_empty();
    let is_typed = || metric.datatype != 0 || datatype::implied_by(metric.value) != 0;
    let is_renamed = || {
        let of_alias = catalog.zip(metric.alias).and_then(|(it, alias)| it.by_alias(alias));
        of_alias.is_some_and(|it| *it.name != *name)
    };
    Ok(Resolved {
        name,
        datatype,
        members,
        rests_on_birth: !is_named || !is_typed() || members.is_some(),
        contradicts_birth: declared.is_some_and(|it| it.datatype != 0 && it.datatype != datatype)
            || (is_named && is_renamed()),
    })
}

#[inline]
fn name_of<'a>(metric: &Metric<'a>) -> Result<Option<&'a str>, Broken> {
    match metric.name.len() {
        0 => Ok(None),
        1..=LONGEST_NAME => str::from_utf8(metric.name).map(Some).or(Err("its name is not UTF-8")),
        _ => Err("its name takes over 1,024 bytes"),
    }
}

/// How a reason names a metric.
pub(super) fn describe(metric: &Metric<'_>) -> String {
    match (metric.name, metric.alias) {
        ([], Some(alias)) => format!("the alias {alias}"),
        ([], None) => "a metric".to_owned(),
        (name, _) => format!("the metric `{}`", excerpt(name)),
    }
}
