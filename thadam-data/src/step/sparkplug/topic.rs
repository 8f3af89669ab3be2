//! What a Sparkplug topic says: `spBv1.0/GROUP/TYPE/NODE`, and `/DEVICE` for a device's messages.

/// Every event repeats its topic, and every node's state is kept under it.
const LONGEST_TOPIC: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Birth,
    Data,
    Death,
}

#[derive(Clone, Copy)]
pub(super) struct Topic<'a> {
    pub kind: Kind,
    pub group: &'a str,
    pub node: &'a str,
    /// Empty for a message of the node itself.
    pub device: &'a str,
}

impl<'a> Topic<'a> {
    pub fn parse(topic: &'a str) -> Result<Self, String> {
        if topic.len() > LONGEST_TOPIC {
            return Err(format!("a Sparkplug topic may take at most {LONGEST_TOPIC} bytes"));
        }
        Self::read(topic).ok_or_else(|| {
            "the topic is not `spBv1.0/GROUP/TYPE/NODE`, with `/DEVICE` for the types DBIRTH, DDATA \
             and DDEATH; mend its sender, or narrow `match.topic`"
                .to_owned()
        })
    }

    fn read(topic: &'a str) -> Option<Self> {
        let mut levels = topic.strip_prefix("spBv1.0/")?.split('/');
        let mut level = || levels.next().filter(|level| !level.is_empty());
        let (group, (sender, kind), node) = (level()?, level()?.split_at_checked(1)?, level()?);
        let device = match sender {
            "N" => "",
            "D" => level()?,
            _ => return None,
        };
        let kind = match kind {
            "BIRTH" => Kind::Birth,
            "DATA" => Kind::Data,
            "DEATH" => Kind::Death,
            _ => return None,
        };
        levels.next().is_none().then_some(Self { kind, group, node, device })
    }

    pub fn is_of_node(&self) -> bool {
        self.device.is_empty()
    }
}
