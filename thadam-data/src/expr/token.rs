//! Cuts an expression into its names, literals and symbols.

/// The longer ones first, so that `<=` is not read as `<`.
const SYMBOLS: [&str; 22] = [
    "||", "&&", "==", "!=", "<=", ">=", "<", ">", "+", "-", "*", "/", "%", "!", "?", ":", ".", ",",
    "(", ")", "[", "]",
];

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token<'a> {
    Name(&'a str),
    Integer(i128),
    Float(f64),
    Text(String),
    /// Or one of the words `in`, `true`, `false` and `null`.
    Symbol(&'a str),
    End,
}

/// The token that `text` starts with, and the text after it.
pub(super) fn next(text: &str) -> Result<(Token<'_>, &str), &'static str> {
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
    match text.as_bytes() {
        [] => Ok((Token::End, text)),
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => number(text),
        [quote @ (b'"' | b'\''), ..] => string(&text[1..], char::from(*quote)),
        [b'`', ..] => {
            let (name, rest) = text[1..].split_once('`').ok_or("this backtick is never closed")?;
            Ok((Token::Name(name), rest))
        }
        _ if text.starts_with(is_in_word) => {
            let (word, rest) = text.split_at(text.find(|c| !is_in_word(c)).unwrap_or(text.len()));
            let is_symbol = matches!(word, "in" | "true" | "false" | "null");
            Ok((if is_symbol { Token::Symbol(word) } else { Token::Name(word) }, rest))
        }
        [first, ..] => match SYMBOLS.into_iter().find(|symbol| text.starts_with(symbol)) {
            Some(symbol) => Ok((Token::Symbol(symbol), &text[symbol.len()..])),
            None if *first == b'=' => Err("compare with `==`"),
            None if matches!(first, b'&' | b'|') => Err("write `&&`, `||`, or `bit(x, n)`"),
            None => Err("no expression has this character"),
        },
    }
}

fn number(text: &str) -> Result<(Token<'_>, &str), &'static str> {
    let bytes = text.as_bytes();
    let is_hex = text.starts_with("0x");
    let goes_on = |at: usize| match bytes[at] {
        b'+' | b'-' => !is_hex && matches!(bytes[at - 1], b'e' | b'E'),
        byte => byte == b'.' || byte.is_ascii_alphanumeric(),
    };
    let (digits, rest) =
        text.split_at((1..text.len()).find(|&at| !goes_on(at)).unwrap_or(text.len()));
    let integer = if is_hex { i128::from_str_radix(&digits[2..], 16) } else { digits.parse() };
    let float = || digits.parse().ok().filter(|float: &f64| float.is_finite()).map(Token::Float);
    Ok((integer.ok().map(Token::Integer).or_else(float).ok_or("this is not a number")?, rest))
}

fn string(text: &str, quote: char) -> Result<(Token<'_>, &str), &'static str> {
    const BAD_ESCAPE: &str = r#"the escapes are \\, \", \', \n, \r, \t and \u with four digits"#;
    let (mut string, mut characters) = (String::new(), text.chars());
    loop {
        let character = match characters.next().ok_or("this text is never closed")? {
            end if end == quote => return Ok((Token::Text(string), characters.as_str())),
            '\\' => match characters.next() {
                Some(same @ ('\\' | '"' | '\'')) => same,
                Some('n') => '\n',
                Some('r') => '\r',
                Some('t') => '\t',
                Some('u') => {
                    let code = (0..4)
                        .try_fold(0, |code, _| Some(code * 16 + characters.next()?.to_digit(16)?));
                    code.and_then(char::from_u32).ok_or(BAD_ESCAPE)?
                }
                _ => return Err(BAD_ESCAPE),
            },
            other => other,
        };
        string.push(character);
    }
}
