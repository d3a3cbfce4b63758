//! DataX's `dx_*` transformers, each against a plain model of one row.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{Fate, assert_as_model, job, random_text, refusal, transformed};
use crate::support::{Sandbox, plugin};

const LETTERS: &str = "ab 9é杭，😀";

fn dx(name: &str, paras: Value) -> Value {
    plugin(name, json!({"columnIndex": 0, "paras": paras}))
}

/// Before, in and after a span of Java's positions, or of characters if those would cut one.
fn cut(text: &str, start: usize, length: usize) -> Option<[String; 3]> {
    fn thirds<T>(all: &[T], start: usize, length: usize) -> Option<[&[T]; 3]> {
        let end = all.len().min(start + length);
        Some([all.get(..start)?, &all[start..end], &all[end..]])
    }
    let units: Vec<u16> = text.encode_utf16().collect();
    if let [Ok(before), Ok(span), Ok(after)] =
        thirds(&units, start, length)?.map(String::from_utf16)
    {
        return Some([before, span, after]);
    }
    Some(thirds(&text.chars().collect::<Vec<_>>(), start, length)?.map(String::from_iter))
}

#[test]
fn substr_and_replace_follow_the_model() {
    let mut random = Rng::with_seed(1);
    for (start, length) in [(0, 0), (0, 2), (1, 3), (2, 1), (4, 100)] {
        let model = |join: fn([String; 3]) -> String| {
            move |text: Option<&str>| match text.map(|text| cut(text, start, length)) {
                Some(None) => Fate::Dirty,
                parts => Fate::Becomes(parts.flatten().map(join)),
            }
        };
        let mut text = || random_text(&mut random, LETTERS);
        assert_as_model(
            dx("dx_substr", json!([start, length])),
            "string",
            &mut text,
            model(|[_, span, _]| span),
        );
        let replaced = model(|[before, _, after]| before + "*杭" + &after);
        assert_as_model(
            dx("dx_replace", json!([start, length, "*杭"])),
            "string",
            &mut text,
            replaced,
        );
    }
}

#[test]
fn pad_follows_the_model() {
    let mut random = Rng::with_seed(2);
    for (side, length, padding) in
        [("l", 0, "0"), ("L", 5, "0"), ("r", 9, "x杭"), ("l", 4, "abcde")]
    {
        let model = |text: Option<&str>| {
            let text = text.unwrap_or_default();
            let fill: String = padding
                .chars()
                .cycle()
                .take(usize::saturating_sub(length, text.encode_utf16().count()))
                .collect();
            let [_, kept, _] = cut(text, 0, length).unwrap();
            Fate::Becomes(Some(if side == "r" { kept + &fill } else { fill + &kept }))
        };
        assert_as_model(
            dx("dx_pad", json!([side, length, padding])),
            "string",
            || random_text(&mut random, LETTERS),
            model,
        );
    }
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn digest_agrees_with_hashlib_needs_python() {
    let mut random = Rng::with_seed(3);
    let texts: Vec<String> =
        (0..100).map(|_| random_text(&mut random, LETTERS).repeat(random.usize(..20))).collect();
    let sandbox = Sandbox::new();
    sandbox.write("texts", texts.join("\n"));
    let input = texts.iter().map(|text| format!("\"{text}\"\n")).collect::<String>() + super::NULL;
    for (algorithm, case, method) in
        [("MD5", "toLowerCase", "lower"), ("sha1", "touppercase", "upper")]
    {
        let script = format!(
            "import hashlib\nfor text in [*open('texts', 'rb').read().split(b'\\n'), b'']:\n    \
             print(hashlib.new('{algorithm}', text).hexdigest().{method}())"
        );
        let (digests, _) =
            transformed("v string", &input, dx("dx_digest", json!([algorithm, case])));
        assert_eq!(digests.join("\n"), sandbox.python(&script));
    }
}

#[test]
fn map_follows_a_model_in_whole_cents() {
    let mut random = Rng::with_seed(4);
    let spelt = |units: i128, scale: usize| {
        let digits = format!("{:01$}", units.abs(), scale + 1);
        let (whole, fraction) = digits.split_at(digits.len() - scale);
        format!("{}{whole}.{fraction}", if units < 0 { "-" } else { "" })
    };
    type Model = fn(i128) -> (i128, usize);
    let cases: [(&str, &str, Model); 6] = [
        ("+", "0.005", |cents| (cents * 10 + 5, 3)),
        ("-", "1e2", |cents| (cents - 10_000, 2)),
        ("*", "-1.5", |cents| (cents * -15, 3)),
        ("/", "8", |cents| ((cents + 4 * cents.signum()) / 8, 2)),
        ("%", "7", |cents| (cents % 700, 2)),
        ("^", "3", |cents| (cents.pow(3), 6)),
    ];
    for (operator, operand, model) in cases {
        let value = || {
            if random.u8(..9) == 0 {
                "十".to_owned()
            } else {
                spelt((random.i32(..) >> random.u32(..32)).into(), 2)
            }
        };
        assert_as_model(
            dx("dx_map", json!([operator, operand])),
            "string",
            value,
            |text| match text.map(|text| text.replace('.', "").parse().map(model)) {
                Some(Err(_)) => Fate::Dirty,
                result => Fate::Becomes(
                    result.map(|result| result.map(|(units, scale)| spelt(units, scale)).unwrap()),
                ),
            },
        );
    }
    assert_eq!(transformed("v long", "10\n", dx("dx_map", json!(["/", "3"]))).0, ["3.33"]);
}

#[test]
fn filter_follows_the_model_for_each_type() {
    let mut random = Rng::with_seed(5);
    let columns: [(&str, &str, &[&str]); 5] = [
        ("long", "10", &["9", "10", "11", "100", "-20"]),
        ("double", "1.5", &["1.50", "1.499", "2e0", "-0.0", "NaN"]),
        ("decimal(6,2)", "1.505", &["1.50", "1.51", "-3.00"]),
        ("string", "10", &["9", "10", "100", "", "杭"]),
        ("string", "，", &["😀", "，", "杭", "a"]),
    ];
    for (declared, operand, values) in columns {
        for operator in [">", "<", ">=", "<=", "==", "!="] {
            let drops = |text: &str| {
                let order = match declared {
                    "string" => text.encode_utf16().partial_cmp(operand.encode_utf16()),
                    _ => text.parse::<f64>().unwrap().partial_cmp(&operand.parse().unwrap()),
                };
                let sign = order.map(|order| ["<", "=", ">"][(order as isize + 1) as usize]);
                if operator == "!=" {
                    sign != Some("=")
                } else {
                    sign.is_some_and(|sign| operator.contains(sign))
                }
            };
            let value = || values[random.usize(..values.len())].to_owned();
            assert_as_model(dx("dx_filter", json!([operator, operand])), declared, value, |text| {
                if text.map_or(operator == "!=", drops) {
                    Fate::Dropped
                } else {
                    Fate::Becomes(text.map(str::to_owned))
                }
            });
        }
    }
    for operator in ["like", "NOT LIKE"] {
        assert_as_model(
            dx("dx_filter", json!([operator, "a.*\\d"])),
            "string",
            || random_text(&mut random, "a9９杭"),
            |text| {
                let matches = text.is_some_and(|text| text.starts_with('a') && text.ends_with('9'));
                if matches == (operator == "like") {
                    Fate::Dropped
                } else {
                    Fate::Becomes(text.map(str::to_owned))
                }
            },
        );
    }
}

#[test]
fn a_filtered_double_reaches_a_decimal_with_all_its_digits() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "8888888888888888.01,1\n-1,2\n");
    let column = json!([{"name": "m", "type": "decimal(18,2)"}, {"name": "n", "type": "int"}]);
    let job = job("m double; n long", dx("dx_filter", json!(["<", "0"])));
    sandbox
        .run_job(&job.set(
            "job.content.0.writer",
            plugin("parquetwriter", json!({"path": "out", "column": column})),
        ))
        .success();
    let counts = json!({"read": 2, "written": 1, "dirty": 0, "filtered": 1, "committed": 1});
    assert_eq!(sandbox.report()["records"], counts);
    sandbox.run(["copy", "out/", "back.csv"]).success();
    assert_eq!(sandbox.text("back.csv"), "m,n\n8888888888888888.01,1\n");
}

#[test]
fn a_wrong_parameter_is_refused_with_its_remedy() {
    for (transformer, message) in [
        (dx("dx_substring", json!([0, 1])), "did you mean `dx_substr`?"),
        (dx("dx_substr", json!([0])), "write them as [start, length]"),
        (dx("dx_substr", json!([-1, 1])), "`-1` is not a whole number from 0 up"),
        (dx("dx_pad", json!(["l", 5, ""])), "the padding is empty"),
        (dx("dx_digest", json!(["sha256", "toLowerCase"])), "neither `md5` nor `sha1`"),
        (dx("dx_map", json!(["/", "0.0"])), "divides by zero"),
        (dx("dx_filter", json!(["liek", "a"])), "did you mean `like`?"),
        (dx("dx_filter", json!([">", "ten"])), "compared with a number, which `ten` is not"),
        (
            plugin("dx_substr", json!({"columnIndex": 1, "paras": [0, 1]})),
            "parameter.columnIndex: there is no column 1",
        ),
    ] {
        let said = refusal("v long", transformer);
        assert!(said.contains(message), "{said}");
    }
}
