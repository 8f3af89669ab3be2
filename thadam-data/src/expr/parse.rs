//! Parses an expression, with CEL's precedence.

use super::term::{FUNCTIONS, INFIX, Operator, Resolve, Term};
use super::token::{self, Token};
use crate::json::value::excerpt;
use crate::suggest;

/// These bound the work for each event, and the recursion of parsing and evaluating.
const MAX_BYTES: usize = 4096;
const MAX_OPERATORS: usize = 256;
const MAX_NESTING: usize = 32;

type Parsed<T = Term> = Result<T, String>;

pub(super) fn parse(text: &str, resolve: &mut Resolve<'_>) -> Parsed {
    if text.len() > MAX_BYTES {
        return Err(format!("an expression has at most {MAX_BYTES} bytes; shorten it"));
    }
    let mut parser =
        Parser { token: Token::End, here: text, rest: text, nesting: 0, operators: 0, resolve };
    parser.advance()?;
    let root = parser.expression()?;
    match parser.token {
        Token::End => Ok(root),
        Token::Name("and" | "or" | "AND" | "OR") => parser.expected("`&&` or `||`"),
        _ => parser.expected("an operator"),
    }
}

struct Parser<'a> {
    token: Token<'a>,
    /// The text from the token on, and the text after it.
    here: &'a str,
    rest: &'a str,
    nesting: usize,
    operators: usize,
    resolve: &'a mut Resolve<'a>,
}

impl<'a> Parser<'a> {
    fn expression(&mut self) -> Parsed {
        if self.nesting > MAX_NESTING {
            return Err(format!("an expression nests at most {MAX_NESTING} deep; simplify it"));
        }
        self.nesting += 1;
        let mut term = self.infix(0)?;
        if self.take("?")? {
            let then = self.expression()?;
            self.require(":")?;
            let otherwise = self.expression()?;
            term = self.counted(Term::Choice(Box::new([term, then, otherwise])))?;
        }
        self.nesting -= 1;
        Ok(term)
    }

    /// Operands with operators of this precedence between them.
    fn infix(&mut self, precedence: usize) -> Parsed {
        let Some(operators) = INFIX.get(precedence) else { return self.prefixed() };
        let mut left = self.infix(precedence + 1)?;
        while let Some(&operator) =
            operators.iter().find(|it| self.token == Token::Symbol(it.name()))
        {
            self.advance()?;
            let term = if operator == Operator::In && self.take("[")? {
                Term::InList(Box::new(left), self.list("]")?)
            } else {
                binary(operator, left, self.infix(precedence + 1)?)
            };
            left = self.counted(term)?;
        }
        Ok(left)
    }

    fn prefixed(&mut self) -> Parsed {
        let mut prefixes = Vec::new();
        while let Token::Symbol(symbol @ ("!" | "-")) = self.token {
            prefixes.push(if symbol == "!" { Operator::Not } else { Operator::Subtract });
            self.advance()?;
        }
        let mut term = self.primary()?;
        while self.take(".")? {
            let function = self.name()?;
            self.require("(")?;
            term = self.call(function, Some(term))?;
        }
        let apply = |term, operator| self.counted(Term::Unary(operator, Box::new(term)));
        prefixes.into_iter().rev().try_fold(term, apply)
    }

    fn primary(&mut self) -> Parsed {
        let literal = match self.token {
            Token::Name(_) => return self.name_or_call(),
            Token::Symbol("(") => {
                self.advance()?;
                let inner = self.expression()?;
                return self.require(")").map(|()| inner);
            }
            Token::Symbol("[") => return Err("a list can only follow `in`".to_owned()),
            Token::Symbol("null") => Term::Null,
            Token::Symbol(word @ ("true" | "false")) => Term::Bool(word == "true"),
            Token::Integer(integer) => Term::Integer(integer),
            Token::Float(float) => Term::Float(float),
            Token::Text(ref text) => Term::Text(text.clone()),
            Token::Symbol(_) | Token::End => return self.expected("a name or a value"),
        };
        self.advance().map(|()| literal)
    }

    fn name_or_call(&mut self) -> Parsed {
        let name = self.name()?;
        if self.take("(")? {
            return self.call(name, None);
        }
        let (mut keys, mut method) = (Vec::new(), None);
        while method.is_none() {
            if self.take("[")? {
                keys.push(match &self.token {
                    Token::Text(key) => key.clone(),
                    Token::Integer(index) => index.to_string(),
                    _ => return self.expected("a key in quotes, or an index"),
                });
                self.advance()?;
                self.require("]")?;
            } else if self.take(".")? {
                let key = self.name()?;
                if self.take("(")? { method = Some(key) } else { keys.push(key.to_owned()) }
            } else {
                break;
            }
        }
        let value = Term::Name((self.resolve)(name, &keys)?);
        match method {
            Some(function) => self.call(function, Some(value)),
            None => Ok(value),
        }
    }

    /// After the `(`. `x.f(y)` is `f(x, y)`.
    fn call(&mut self, name: &str, receiver: Option<Term>) -> Parsed {
        use Operator::{Abs, Coalesce, Max, Min, Round};
        let mut arguments = Vec::from_iter(receiver.into_iter().chain(self.list(")")?));
        if name == "has" {
            let [Term::Name(slot)] = arguments[..] else {
                return Err("`has` takes one name, as in `has(params.events)`".to_owned());
            };
            return Ok(Term::Has(slot));
        }
        let Some(function) = FUNCTIONS.into_iter().find(|function| function.name() == name) else {
            let known = [&["has"][..], &FUNCTIONS.map(Operator::name)].concat();
            return Err(suggest::unknown("function", name, &known));
        };
        let (counts, wanted) = match function {
            Abs => (1..=1, "one value"),
            Round => (1..=2, "one value, and perhaps a number of decimals"),
            Min | Max | Coalesce => (2..=usize::MAX, "two values or more"),
            _ => (2..=2, "two values"),
        };
        if !counts.contains(&arguments.len()) {
            return Err(format!("`{name}` takes {wanted}"));
        }
        let first = arguments.remove(0);
        if arguments.is_empty() {
            return self.counted(Term::Unary(function, Box::new(first)));
        }
        arguments
            .into_iter()
            .try_fold(first, |left, right| self.counted(binary(function, left, right)))
    }

    /// Expressions with commas between them, and then `close`.
    fn list(&mut self, close: &str) -> Parsed<Vec<Term>> {
        let mut terms = Vec::new();
        while !self.take(close)? {
            terms.push(self.expression()?);
            if !self.take(",")? {
                self.require(close)?;
                break;
            }
        }
        Ok(terms)
    }

    fn counted(&mut self, term: Term) -> Parsed {
        self.operators += 1;
        if self.operators > MAX_OPERATORS {
            return Err(format!("an expression has at most {MAX_OPERATORS} operators; shorten it"));
        }
        Ok(term)
    }

    fn name(&mut self) -> Parsed<&'a str> {
        let Token::Name(name) = self.token else { return self.expected("a name") };
        self.advance().map(|()| name)
    }

    fn take(&mut self, symbol: &str) -> Parsed<bool> {
        let is_there = self.token == Token::Symbol(symbol);
        if is_there {
            self.advance()?;
        }
        Ok(is_there)
    }

    fn require(&mut self, symbol: &str) -> Parsed<()> {
        if self.take(symbol)? { Ok(()) } else { self.expected(&format!("`{symbol}`")) }
    }

    fn advance(&mut self) -> Parsed<()> {
        self.here = self.rest.trim_start();
        (self.token, self.rest) =
            token::next(self.here).map_err(|problem| self.at_token(problem))?;
        Ok(())
    }

    fn expected<T>(&self, what: &str) -> Parsed<T> {
        Err(self.at_token(&format!("expected {what}")))
    }

    fn at_token(&self, problem: &str) -> String {
        match self.here {
            "" => format!("at the end: {problem}"),
            here => format!("at `{}`: {problem}", excerpt(here.as_bytes())),
        }
    }
}

/// Null spreads through any comparison but one with the literal `null`.
fn binary(operator: Operator, left: Term, right: Term) -> Term {
    let is_null = |term| Term::IsNull(Box::new(term));
    match (operator, left, right) {
        (Operator::Equal, Term::Null, other) | (Operator::Equal, other, Term::Null) => {
            is_null(other)
        }
        (Operator::NotEqual, Term::Null, other) | (Operator::NotEqual, other, Term::Null) => {
            Term::Unary(Operator::Not, Box::new(is_null(other)))
        }
        (_, left, right) => Term::Binary(operator, Box::new([left, right])),
    }
}
