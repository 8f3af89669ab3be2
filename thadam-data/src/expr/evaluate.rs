//! Evaluates an expression for one message or event.

use std::cmp::Ordering;

use super::operand::{Evaluated, Fault, Operand};
use super::term::{Operator, Slot, Term};
use crate::json::checked::{next_child, value_at};
use crate::json::paths::Node;
use crate::json::scanner::Scanner;
use crate::json::value::{Kind, Value};
use crate::level::LevelValues;
use crate::message::Message;

/// All that an expression can read.
pub(crate) struct Scope<'a> {
    pub message: &'a Message<'a>,
    /// What the scanner has walked for the message.
    pub json: &'a [u8],
    pub levels: &'a LevelValues,
    /// The record, as far as it is written.
    pub record: &'a [u8],
    /// The nodes within what is not JSON.
    pub unreadable: &'a [Node],
    pub scanner: &'a mut Scanner,
}

impl<'a> Scope<'a> {
    /// Most terms are names and literals, and take no call.
    #[inline(always)]
    pub(super) fn evaluate<'t>(&mut self, term: &'t Term) -> Evaluated<'t>
    where
        'a: 't,
    {
        match term {
            Term::Integer(integer) => Ok(Operand::Integer(*integer)),
            Term::Float(float) => Ok(Operand::Float(*float)),
            Term::Text(text) => Ok(Operand::Text(text.as_bytes())),
            Term::Name(slot) => self.read(*slot),
            _ => self.compute(term),
        }
    }

    fn compute<'t>(&mut self, term: &'t Term) -> Evaluated<'t>
    where
        'a: 't,
    {
        match term {
            Term::Binary(operator, operands) => self.binary(*operator, operands),
            Term::Unary(operator, operand) => self.evaluate(operand)?.unary(*operator),
            Term::Bool(value) => Ok(Operand::Bool(*value)),
            Term::IsNull(operand) => {
                Ok(Operand::Bool(matches!(self.evaluate(operand)?, Operand::Null)))
            }
            Term::Has(Slot::Member(node)) => {
                Ok(Operand::Bool(self.member(*node)?.kind != Kind::Missing))
            }
            Term::Has(slot) => Ok(Operand::Bool(!matches!(self.read(*slot)?, Operand::Null))),
            Term::InList(wanted, list) => {
                let (wanted, mut list) = (self.evaluate(wanted)?, list.iter());
                self.search(wanted, |scope| list.next().map(|term| scope.evaluate(term)))
            }
            Term::Choice(terms) => match self.evaluate(&terms[0])? {
                Operand::Bool(holds) => self.evaluate(&terms[if holds { 1 } else { 2 }]),
                Operand::Null => Ok(Operand::Null),
                other => Err(Fault::NotACondition(other.class())),
            },
            Term::Null => Ok(Operand::Null),
            Term::Integer(_) | Term::Float(_) | Term::Text(_) | Term::Name(_) => {
                self.evaluate(term)
            }
        }
    }

    fn read(&self, slot: Slot) -> Evaluated<'a> {
        let text = |text: &'a str| Operand::Text(text.as_bytes());
        Ok(match slot {
            Slot::Topic => text(self.message.topic),
            Slot::Payload => Operand::Text(self.message.payload),
            Slot::Level(index) => self.levels.get(index).map_or(Operand::Null, text),
            Slot::Member(node) => Operand::of(self.member(node)?, self.json),
            Slot::Value { member, whole } => {
                let (member, whole) = (self.member(member)?, self.scanner.found[whole]);
                let is_member = whole.kind == Kind::Object || member.kind != Kind::Missing;
                Operand::of(if is_member { member } else { whole }, self.json)
            }
            Slot::Field(node) => Operand::of(self.scanner.found[node], self.record),
        })
    }

    #[inline]
    fn member(&self, node: Node) -> Result<Value, Fault> {
        if self.unreadable.contains(&node) {
            Err(Fault::Unreadable)
        } else {
            Ok(self.scanner.found[node])
        }
    }

    fn binary<'t>(&mut self, operator: Operator, [left, right]: &'t [Term; 2]) -> Evaluated<'t>
    where
        'a: 't,
    {
        let left = self.evaluate(left);
        match (operator, left) {
            (Operator::And, Ok(Operand::Bool(false))) | (Operator::Or, Ok(Operand::Bool(true))) => {
                left
            }
            (Operator::And | Operator::Or, _) => logic(operator, left, self.evaluate(right)),
            (Operator::Coalesce, Ok(Operand::Null)) => self.evaluate(right),
            (Operator::Coalesce, _) | (_, Err(_)) => left,
            (_, Ok(left)) => {
                let right = self.evaluate(right)?;
                self.apply(operator, left, right)
            }
        }
    }

    #[inline]
    fn apply<'t>(
        &mut self,
        operator: Operator,
        left: Operand<'t>,
        right: Operand<'t>,
    ) -> Evaluated<'t> {
        let holds = match (operator, left, right) {
            (_, Operand::Null, _) | (_, _, Operand::Null) => return Ok(Operand::Null),
            (Operator::Equal, ..) => self.compare(left, right).map(Ordering::is_eq),
            (Operator::NotEqual, ..) => self.compare(left, right).map(Ordering::is_ne),
            (Operator::Less, ..) => self.compare(left, right).map(Ordering::is_lt),
            (Operator::AtMost, ..) => self.compare(left, right).map(Ordering::is_le),
            (Operator::Greater, ..) => self.compare(left, right).map(Ordering::is_gt),
            (Operator::AtLeast, ..) => self.compare(left, right).map(Ordering::is_ge),
            (Operator::StartsWith, ..) => {
                self.texts(left, right).map(|(all, part)| all.starts_with(part))
            }
            (Operator::EndsWith, ..) => {
                self.texts(left, right).map(|(all, part)| all.ends_with(part))
            }
            (Operator::Contains, ..) => {
                self.texts(left, right).map(|(all, part)| memchr::memmem::find(all, part).is_some())
            }
            (Operator::In, _, Operand::Container(json)) => return self.search_json(left, json),
            _ => return left.arithmetic(operator, right),
        };
        holds
            .map(Operand::Bool)
            .ok_or_else(|| Fault::WrongTypes(operator, left.class(), right.class()))
    }

    /// `None` if they are of different types.
    #[inline]
    fn compare(&mut self, left: Operand<'_>, right: Operand<'_>) -> Option<Ordering> {
        match (left, right) {
            (Operand::Integer(_) | Operand::Float(_), _) => left.compare_numbers(right),
            (Operand::Bool(left), Operand::Bool(right)) => Some(left.cmp(&right)),
            _ => self.texts(left, right).map(|(left, right)| left.cmp(right)),
        }
    }

    #[inline]
    fn texts<'t>(
        &'t mut self,
        left: Operand<'t>,
        right: Operand<'t>,
    ) -> Option<(&'t [u8], &'t [u8])> {
        let Scanner { buffer, second_buffer, .. } = &mut *self.scanner;
        left.text(buffer).zip(right.text(second_buffer))
    }

    /// `in` the elements of an array, or the keys of an object.
    fn search_json<'t>(&mut self, wanted: Operand<'t>, json: &'t [u8]) -> Evaluated<'t> {
        let mut at = 1;
        self.search(wanted, |_| {
            let (key, start) = next_child(json, at, json.starts_with(b"{"))?;
            let value = value_at(json, start);
            at = value.end;
            Some(Ok(Operand::of(key.unwrap_or(value), json)))
        })
    }

    /// The candidates may be of mixed types, so a type is wrong only if none of them has it.
    fn search<'t>(
        &mut self,
        wanted: Operand<'t>,
        mut next: impl FnMut(&mut Self) -> Option<Evaluated<'t>>,
    ) -> Evaluated<'t> {
        if matches!(wanted, Operand::Null) {
            return Ok(Operand::Null);
        }
        let (mut compared, mut other_class) = (false, None);
        while let Some(candidate) = next(self).transpose()? {
            match self.compare(wanted, candidate) {
                Some(Ordering::Equal) => return Ok(Operand::Bool(true)),
                Some(_) => compared = true,
                None if matches!(candidate, Operand::Null) => {}
                None => other_class = Some(candidate.class()),
            }
        }
        match other_class.filter(|_| !compared) {
            Some(class) => Err(Fault::WrongTypes(Operator::In, wanted.class(), class)),
            None => Ok(Operand::Bool(false)),
        }
    }
}

/// `&&` or `||`, when the left side has not settled it. The right side still may, as in CEL.
#[inline]
fn logic<'t>(operator: Operator, left: Evaluated<'t>, right: Evaluated<'t>) -> Evaluated<'t> {
    if matches!(right, Ok(Operand::Bool(value)) if value == (operator == Operator::Or)) {
        return right;
    }
    match (left?, right?) {
        (Operand::Bool(_), Operand::Bool(_)) => right,
        (Operand::Bool(_) | Operand::Null, Operand::Bool(_) | Operand::Null) => Ok(Operand::Null),
        (left, right) => Err(Fault::WrongTypes(operator, left.class(), right.class())),
    }
}
