//! Exact arithmetic on decimal text, as devices write it: with any sign, zeros and exponent.

/// The value of at most 19 digits.
#[inline]
pub(crate) fn natural(digits: &[u8]) -> u64 {
    let (words, rest) = digits.as_chunks();
    let sum = words.iter().fold(0, |sum, word| sum * 100_000_000 + eight_digits(*word));
    rest.iter().fold(sum, |sum, digit| sum * 10 + u64::from(digit - b'0'))
}

/// Joins the digits into pairs, those into fours, and those into one.
fn eight_digits(digits: [u8; 8]) -> u64 {
    let ones = u64::from_le_bytes(digits) & 0x0f0f_0f0f_0f0f_0f0f;
    let pairs = (ones * 10 + (ones >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    (fours & 0xffff) * 10_000 + (fours >> 32)
}

/// A whole number, and what was cut off to make it whole.
pub(crate) struct Scaled {
    pub floor: i128,
    pub exact: bool,
}

pub(crate) enum NotScaled {
    NotANumber,
    TooLarge,
}

/// The number in `text`, times ten to the power of `shift`.
pub(crate) fn scale(text: &str, shift: i64) -> Result<Scaled, NotScaled> {
    if shift == 0
        && let Ok(floor) = text.parse()
    {
        return Ok(Scaled { floor, exact: true });
    }
    let (negative, unsigned) = split_sign(text);
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let (exponent_negative, exponent) = split_sign(exponent);
    let all_digits = [whole, fraction, exponent].iter().all(|part| is_digits(part));
    if !all_digits || exponent.is_empty() || whole.len() + fraction.len() == 0 {
        return Err(NotScaled::NotANumber);
    }
    let exponent = i64::from(exponent.parse().unwrap_or(u32::MAX));
    let exponent = if exponent_negative { -exponent } else { exponent };

    let mut before_point = whole.len() as i64 + exponent + shift;
    let (mut magnitude, mut exact) = (0_i128, true);
    for digit in whole.bytes().chain(fraction.bytes()).map(|digit| i128::from(digit - b'0')) {
        if before_point > 0 {
            let grown = magnitude.checked_mul(10).and_then(|tens| tens.checked_add(digit));
            magnitude = grown.ok_or(NotScaled::TooLarge)?;
        } else {
            exact &= digit == 0;
        }
        before_point -= 1;
    }
    if before_point > 0 && magnitude != 0 {
        let zeros = u32::try_from(before_point).ok().and_then(|zeros| 10_i128.checked_pow(zeros));
        magnitude = zeros.and_then(|z| magnitude.checked_mul(z)).ok_or(NotScaled::TooLarge)?;
    }
    let floor = if negative { -magnitude - i128::from(!exact) } else { magnitude };
    Ok(Scaled { floor, exact })
}

/// Whether the text is negative, and the text without its sign.
pub(crate) fn split_sign(text: &str) -> (bool, &str) {
    (text.starts_with('-'), text.strip_prefix(['-', '+']).unwrap_or(text))
}

pub(crate) fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// A limit, or a value to hold against one. Integers compare exactly.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Number {
    Integer(i128),
    Float(f64),
}

impl Number {
    pub fn parse(text: &str) -> Option<Self> {
        let float = || text.parse().ok().filter(|float: &f64| float.is_finite()).map(Self::Float);
        text.parse().ok().map(Self::Integer).or_else(float)
    }

    pub fn is_below(self, other: Self) -> bool {
        match (self, other) {
            (Self::Integer(left), Self::Integer(right)) => left < right,
            _ => self.float() < other.float(),
        }
    }

    fn float(self) -> f64 {
        match self {
            Self::Integer(integer) => integer as f64,
            Self::Float(float) => float,
        }
    }
}
