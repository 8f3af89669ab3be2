//! Expressions, with the `cel` crate as the oracle.
//!
//! These keep to where the two agree by design: no null, no integer beside a float in arithmetic, no
//! `/` of integers, and no wrong type. Brackets are mostly left out, so that precedence is tested.

use std::sync::Arc;

use cel::{Context, Env};
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::{member, oracle};

type Text = BoxedStrategy<String>;

fn one_of(texts: &'static [&'static str]) -> Text {
    select(texts).prop_map(str::to_owned).boxed()
}

fn joined(left: &Text, operators: &'static [&'static str], right: &Text) -> Text {
    let parts = (left.clone(), select(operators), right.clone());
    parts.prop_map(|(left, operator, right)| format!("{left} {operator} {right}")).boxed()
}

/// Leaves with operators between them, of which some are in brackets after one of the `prefixes`.
fn nested(
    leaf: Text,
    prefixes: &'static [&'static str],
    operators: &'static [&'static str],
) -> Text {
    let deeper = move |inner: Text| {
        let bracketed =
            (select(prefixes), inner.clone()).prop_map(|(prefix, it)| format!("{prefix}({it})"));
        prop_oneof![3 => joined(&inner, operators, &inner), 1 => bracketed]
    };
    leaf.prop_recursive(3, 8, 2, deeper).boxed()
}

fn integer() -> Text {
    nested(
        one_of(&["i", "k", "0", "3", "-7", "0x1f", "i % 5", "k % -3"]),
        &["", "-"],
        &["+", "-", "*"],
    )
}

fn float() -> Text {
    nested(
        one_of(&["x", "0.1", "-2.5", "1e2", "x / 3.0", "7.0 / 2.0"]),
        &["", "-"],
        &["+", "-", "*"],
    )
}

fn text() -> Text {
    one_of(&["s", "t", "''", "'a'", r#""ab""#, r"'\u00e9'", r"'a\n'", r#"'"'"#])
}

fn condition() -> Text {
    const ORDERS: &[&str] = &["==", "!=", "<", "<=", ">", ">="];
    let number = prop_oneof![integer(), float()].boxed();
    let method = (text(), select(&["startsWith", "endsWith", "contains"][..]), text());
    let leaf = prop_oneof![
        one_of(&["b", "!b", "true", "false", "i in [1, k, -2]", "s in ['a', t]", "i in []"]),
        joined(&number, ORDERS, &number),
        joined(&text(), ORDERS, &text()),
        method.prop_map(|(all, method, part)| format!("{all}.{method}({part})")),
    ];
    nested(leaf.boxed(), &["", "!"], &["&&", "||"])
}

fn expression() -> Text {
    let value = prop_oneof![integer(), float(), text(), condition()].boxed();
    let choice = |then: Text, otherwise: Text| {
        joined(&joined(&condition(), &["?"], &then), &[":"], &otherwise)
    };
    let chained = choice(value.clone(), choice(value.clone(), value.clone()));
    prop_oneof![3 => value, 1 => chained].boxed()
}

proptest! {
    #![proptest_config(oracle::seeded())]

    #[test]
    fn an_expression_has_the_value_that_cel_gives_it(
        expr in expression(),
        (i, k, x, b) in (-9..9_i64, -9..9_i64, -9.0..9.0_f64, any::<bool>()),
        (s, t) in ("[abé\n\"]{0,3}", "[abé\n\"]{0,2}"),
    ) {
        let env = Arc::new(Env::stdlib());
        let program = env.compile(&expr).unwrap();
        let mut context = Context::with_env(env);
        context.add_variable_from_value("i", i);
        context.add_variable_from_value("k", k);
        context.add_variable_from_value("x", x);
        context.add_variable_from_value("b", b);
        context.add_variable_from_value("s", s.clone());
        context.add_variable_from_value("t", t.clone());
        let expected: Value = match program.execute(&context).unwrap() {
            cel::Value::Int(integer) => integer.into(),
            cel::Value::Float(float) => float.into(),
            cel::Value::Bool(holds) => holds.into(),
            cel::Value::String(text) => text.as_str().into(),
            other => panic!("{expr} gave {other:?}"),
        };

        let fields = ["i", "k", "x", "b", "s", "t"].map(|name| format!("{{ name: {name}, type: json }}"));
        let keys = format!("fields: [{}, {{ name: v, type: json, expr: {} }}]", fields.join(", "), json!(expr));
        let payload = json!({ "i": i, "k": k, "x": x, "b": b, "s": s, "t": t });
        prop_assert_eq!(member(&keys, payload.to_string(), "v"), expected, "{}", expr);
    }
}
