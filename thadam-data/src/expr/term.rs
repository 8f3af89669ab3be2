//! An expression, once it is parsed.

use crate::json::paths::Node;

/// Where the value of a name is.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Slot {
    Topic,
    Payload,
    Level(usize),
    /// In the payload.
    Member(Node),
    /// The member `value`, which is the `whole` itself if that is not an object.
    Value {
        member: Node,
        whole: Node,
    },
    /// In the record that is being written.
    Field(Node),
}

/// Takes a name and the keys after it, and may say why nothing is called so.
pub(crate) type Resolve<'a> = dyn FnMut(&str, &[String]) -> Result<Slot, String> + 'a;

#[derive(Debug)]
pub(super) enum Term {
    Null,
    Bool(bool),
    Integer(i128),
    Float(f64),
    Text(String),
    Name(Slot),
    Has(Slot),
    /// `== null`.
    IsNull(Box<Term>),
    Unary(Operator, Box<Term>),
    Binary(Operator, Box<[Term; 2]>),
    /// `in` a list that is written out.
    InList(Box<Term>, Vec<Term>),
    /// `?:`.
    Choice(Box<[Term; 3]>),
}

/// An operator or a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operator {
    Or,
    And,
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
    In,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Not,
    Abs,
    Round,
    Min,
    Max,
    Coalesce,
    Bit,
    StartsWith,
    EndsWith,
    Contains,
}

/// Those that stand between their operands, from the loosest to the tightest.
pub(super) const INFIX: [&[Operator]; 5] = {
    use Operator::*;
    [
        &[Or],
        &[And],
        &[Equal, NotEqual, Less, AtMost, Greater, AtLeast, In],
        &[Add, Subtract],
        &[Multiply, Divide, Remainder],
    ]
};

pub(super) const FUNCTIONS: [Operator; 9] = {
    use Operator::*;
    [Abs, Round, Min, Max, Coalesce, Bit, StartsWith, EndsWith, Contains]
};

impl Operator {
    pub fn name(self) -> &'static str {
        match self {
            Self::Or => "||",
            Self::And => "&&",
            Self::Equal => "==",
            Self::NotEqual => "!=",
            Self::Less => "<",
            Self::AtMost => "<=",
            Self::Greater => ">",
            Self::AtLeast => ">=",
            Self::In => "in",
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Remainder => "%",
            Self::Not => "!",
            Self::Abs => "abs",
            Self::Round => "round",
            Self::Min => "min",
            Self::Max => "max",
            Self::Coalesce => "coalesce",
            Self::Bit => "bit",
            Self::StartsWith => "startsWith",
            Self::EndsWith => "endsWith",
            Self::Contains => "contains",
        }
    }
}
