//! `scale` and `offset`, in decimal, so that a result has no digit that its inputs do not imply.

use super::number::{is_digits, natural, scale, split_sign};

/// A number with more than these is taken as a float.
const MAX_DECIMALS: u32 = 30;
const MAX_BYTES: usize = 64;

/// `digits` times ten to the power of minus `decimals`.
#[derive(Clone, Copy, Debug)]
struct Decimal {
    digits: i128,
    decimals: u32,
}

impl Decimal {
    #[inline]
    fn parse(text: &str) -> Option<Self> {
        let (negative, unsigned) = split_sign(text);
        let (whole, fraction) =
            unsigned.split_at(unsigned.bytes().take_while(u8::is_ascii_digit).count());
        let fraction = fraction.strip_prefix('.').unwrap_or(fraction);
        if (1..=19).contains(&(whole.len() + fraction.len())) && is_digits(fraction) {
            let decimals = fraction.len() as u32;
            let size =
                natural(whole.as_bytes()) * 10_u64.pow(decimals) + natural(fraction.as_bytes());
            return Some(Self {
                digits: if negative { -i128::from(size) } else { size.into() },
                decimals,
            });
        }
        (0..=MAX_DECIMALS).take_while(|_| text.len() <= MAX_BYTES).find_map(|decimals| {
            let scaled = scale(text, decimals.into()).ok().filter(|scaled| scaled.exact)?;
            Some(Self { digits: scaled.floor, decimals })
        })
    }

    #[inline]
    fn times_plus(self, factor: Self, addend: Self) -> Option<Self> {
        let product = Self {
            digits: self.digits.checked_mul(factor.digits)?,
            decimals: self.decimals + factor.decimals,
        };
        let decimals = product.decimals.max(addend.decimals);
        let widen = |it: Self| it.digits.checked_mul(10_i128.checked_pow(decimals - it.decimals)?);
        Some(Self { digits: widen(product)?.checked_add(widen(addend)?)?, decimals })
    }

    #[inline]
    fn write(self, out: &mut Vec<u8>) {
        let mut buffer = itoa::Buffer::new();
        let digits = match u64::try_from(self.digits.unsigned_abs()) {
            Ok(short) => buffer.format(short),
            Err(_) => buffer.format(self.digits.unsigned_abs()),
        };
        let decimals = self.decimals as usize;
        let (whole, fraction) = digits.as_bytes().split_at(digits.len().saturating_sub(decimals));
        out.extend((self.digits < 0).then_some(b'-'));
        out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
        if decimals > 0 {
            out.push(b'.');
            out.resize(out.len() + decimals - fraction.len(), b'0');
            out.extend_from_slice(fraction);
        }
    }
}

/// A field's `scale` and `offset`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scale {
    exact: Option<(Decimal, Decimal)>,
    floats: (f64, f64),
}

impl Scale {
    pub fn new(scale: &str, offset: &str) -> Option<Self> {
        let exact = Decimal::parse(scale).zip(Decimal::parse(offset));
        Some(Self { exact, floats: scale.parse().ok().zip(offset.parse().ok())? })
    }

    /// Appends the result as JSON, or returns false if `text` is not a finite number.
    #[inline]
    pub fn apply(&self, text: &str, out: &mut Vec<u8>) -> Result<bool, &'static str> {
        let exact = |(scale, offset)| Decimal::parse(text)?.times_plus(scale, offset);
        if let Some(result) = self.exact.and_then(exact) {
            result.write(out);
            return Ok(true);
        }
        let Some(float) = text.parse().ok().filter(|float: &f64| float.is_finite()) else {
            return Ok(false);
        };
        let result = float * self.floats.0 + self.floats.1;
        if !result.is_finite() {
            return Err("is too large for its `scale`");
        }
        out.extend_from_slice(zmij::Buffer::new().format_finite(result).as_bytes());
        Ok(true)
    }
}
