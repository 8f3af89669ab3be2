//! Expressions, in a subset of CEL's syntax.
//!
//! One is parsed once, into a tree of `term`s in which each name has become a [`Slot`]. Evaluating
//! it only borrows from the message and the record, so it allocates nothing.

mod evaluate;
mod operand;
mod parse;
mod term;
mod token;

pub(crate) use self::evaluate::Scope;
use self::operand::{Fault, Operand};
pub(crate) use self::term::Slot;
use self::term::{Resolve, Term};

#[derive(Debug)]
pub(crate) struct Expression {
    /// As it was written.
    pub text: String,
    root: Term,
}

impl Expression {
    pub fn compile(text: &str, resolve: &mut Resolve<'_>) -> Result<Self, String> {
        Ok(Self { text: text.to_owned(), root: parse::parse(text, resolve)? })
    }

    /// Whether it is true. Null is not. An error is in words that follow the expression's key.
    #[inline]
    pub fn holds(&self, scope: &mut Scope<'_>) -> Result<bool, String> {
        match scope.evaluate(&self.root) {
            Ok(Operand::Bool(holds)) => Ok(holds),
            Ok(Operand::Null) => Ok(false),
            Ok(other) => Err(Fault::NotACondition(other.class()).to_string()),
            Err(fault) => Err(fault.to_string()),
        }
    }

    /// Appends its value as JSON. An error is as for [`holds`](Self::holds).
    #[inline]
    pub fn write(&self, scope: &mut Scope<'_>, out: &mut Vec<u8>) -> Result<(), String> {
        scope.evaluate(&self.root).map_err(|fault| fault.to_string())?.write(out);
        Ok(())
    }
}
