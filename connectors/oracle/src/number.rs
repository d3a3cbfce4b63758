//! Text as a `NUMBER`, exactly.

use oracledb::OracleNumber;

/// It holds 20 pairs of digits, which are counted from the point.
const MOST_DIGITS: i64 = 40;

/// The driver takes no exponent, and does not check the limits. `None` if the number is beyond them.
pub(super) fn parse(text: &str, plain: &mut String) -> Option<OracleNumber> {
    let text = text.trim();
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let unsigned = mantissa.strip_prefix(['+', '-']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let all = || whole.bytes().chain(fraction.bytes());
    let exponent = exponent.parse::<i32>().ok()?;
    if all().next().is_none() || !all().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let Some(leading) = all().position(|digit| digit != b'0') else {
        return Some(OracleNumber::default());
    };
    let trailing = all().rev().position(|digit| digit != b'0').unwrap_or_default();
    let count = whole.len() + fraction.len() - leading - trailing;
    // The number is 0.DIGITS times ten to this power.
    let point = whole.len() as i64 - leading as i64 + i64::from(exponent);
    if !(-129..=126).contains(&point) || count as i64 + point.rem_euclid(2) > MOST_DIGITS {
        return None;
    }
    plain.clear();
    plain.push_str(if text.starts_with('-') { "-0" } else { "0" });
    let digit = |at: i64| match usize::try_from(at) {
        Ok(at) if at < count => char::from(
            *whole
                .as_bytes()
                .get(leading + at)
                .unwrap_or_else(|| &fraction.as_bytes()[leading + at - whole.len()]),
        ),
        _ => '0',
    };
    plain.extend((0..point).map(digit));
    if point < count as i64 {
        plain.push('.');
        plain.extend((point..count as i64).map(digit));
    }
    plain.parse().ok()
}

#[cfg(test)]
mod tests {
    fn through_driver(text: &str) -> Option<String> {
        super::parse(text, &mut String::new()).map(|number| number.to_string())
    }

    #[test]
    fn the_limits_are_those_of_a_number() {
        let third = format!("0.{}", "3".repeat(40));
        assert_eq!(through_driver(&third), Some(third));
        assert_eq!(through_driver("9.9e125").unwrap().len(), 126);
        assert_eq!(through_driver("1e-130").unwrap().len(), 132);
        assert_eq!(through_driver("-0.00").unwrap(), "0");
        for beyond in [
            "1e126",
            "9e-131",
            &format!("3.{}", "3".repeat(39)),
            "NaN",
            "-Infinity",
            "",
            ".",
            "1e99999999999",
        ] {
            assert_eq!(through_driver(beyond), None, "{beyond}");
        }
    }

    #[test]
    fn any_spelling_keeps_its_worth() {
        let mut random = fastrand::Rng::with_seed(10);
        for _ in 0..5000 {
            let (whole, fraction, exponent) =
                (random.i32(-9999..9999), random.u32(..9999), random.i32(-40..40));
            let text = format!("{whole:03}.{fraction:05}0E{exponent:+}");
            assert_eq!(through_driver(&text).unwrap().parse::<f64>(), text.parse(), "{text}");
        }
    }
}
