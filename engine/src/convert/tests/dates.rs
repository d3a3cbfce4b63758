use arrow::array::{Date32Array, DurationMicrosecondArray, TimestampMicrosecondArray};
use arrow::datatypes::TimeUnit;
use chrono::DateTime;
use fastrand::Rng;

use super::*;

fn timestamps(rng: &mut Rng) -> TimestampMicrosecondArray {
    let years_0_to_9999 = -62_167_219_200_000_000..253_402_300_800_000_000;
    (0..5_000).map(|_| Some(rng.i64(years_0_to_9999.clone()))).collect()
}

#[test]
fn patterns_print_as_chrono_does_and_read_back() {
    let array = timestamps(&mut Rng::with_seed(1));
    for (java, c) in [
        ("yyyy-MM-dd HH:mm:ss.SSSSSS", "%Y-%m-%d %H:%M:%S%.6f"),
        ("yyyyMMddHHmmssSSSSSS", "%Y%m%d%H%M%S%6f"),
        ("EEE, d MMMM yyyy h:mm:ss.SSSSSSSSS a", "%a, %-d %B %Y %-I:%M:%S%.9f %p"),
        ("yyyy年DDD'd''s' H.m.s,SSSSSS u", "%Y年%jd's %-H.%-M.%-S,%6f %u"),
    ] {
        let texts = rendered(&array, Some(java));
        for (text, micros) in texts.iter().zip(array.values()) {
            assert_eq!(
                *text,
                DateTime::from_timestamp_micros(*micros).unwrap().format(c).to_string()
            );
        }
        assert_eq!(
            &*run(&parser("timestamp", Some(java), Want::Any), &texts).0,
            &array as &dyn Array
        );
    }
    let instants = array.slice(0, 500).with_timezone("UTC");
    for zone in ["X", "XX", "XXX", "Z", "z"] {
        let pattern = format!("yyyy-MM-dd kk:mm:ss.SSSSSS {zone}");
        let texts = rendered(&instants, Some(&pattern));
        let (back, _) = run(&parser("date", Some(&pattern), Want::Any), &texts);
        assert_eq!(&*back, &instants as &dyn Array);
    }
}

#[test]
fn fast_paths_agree_with_the_patterns() {
    let rng = &mut Rng::with_seed(2);
    let mut texts =
        renderer::texts(&timestamps(rng), &shanghai()).into_iter().flatten().collect::<Vec<_>>();
    for text in &mut texts {
        text.truncate(rng.choice([10, 10, 19, 19, 21, 26, 9, 13]).unwrap());
        let at = rng.usize(..text.len());
        if rng.bool() {
            text.replace_range(
                at..=at,
                rng.choice(["0", "2", "3", "9", ":", "/", "T", "é"]).unwrap(),
            );
        }
    }
    for (fast, slow) in
        [("yyyy-MM-dd", "yyyy'-'MM-dd"), ("yyyy-MM-dd HH:mm:ss", "yyyy'-'MM-dd HH:mm:ss")]
    {
        for want in [Want::Any, Want::Text, Want::Type(crate::instant_type())] {
            let outcome = |format| shown(run(&parser("date", Some(format), want.clone()), &texts));
            assert_eq!(outcome(fast), outcome(slow));
        }
    }
    let settings = ColumnSettings {
        date_format: "yyyy'-'MM-dd".into(),
        time_zone: Some("PRC".into()),
        ..Default::default()
    };
    let conventions = Arc::new(Conventions::new(&settings).unwrap());
    let slow = TextParser::new("c", &DeclaredType::Date, None, &Want::Any, &conventions).unwrap();
    assert_eq!(shown(run(&parser("date", None, Want::Any), &texts)), shown(run(&slow, &texts)));
}

#[test]
fn without_a_format_any_year_first_spelling_is_read() {
    let cases = [
        ("20240229", "2024-02-29 00:00:00"),
        ("2024/2/29 7:05", "2024-02-29 07:05:00"),
        ("2024年2月9日", "2024-02-09 00:00:00"),
        ("20240229131415", "2024-02-29 13:14:15"),
        ("13:14:15", "1970-01-01 13:14:15"),
        ("1969-12-31 23:59:59.5", "1969-12-31 23:59:59.5"),
        ("2024-01-02T03:04:05.678000000Z", "2024-01-02 11:04:05.678"),
        ("2024-01-02 03:04:05 -05:00", "2024-01-02 16:04:05"),
        ("1989-04-16 02:30:00", "1989-04-16 02:30:00"),
        ("2024-01-02 03:04:05.0000001", "!"),
        ("2023-02-29", "!"),
        ("1900-02-29", "!"),
        ("2024-13-01", "!"),
        ("2024111", "!"),
        ("24-01-02", "!"),
        ("2024-01-02 soon", "!"),
    ];
    assert_parses(&parser("date", None, Want::Any), &cases);
    let nanos = parser("date", None, Want::Type(DataType::Timestamp(TimeUnit::Nanosecond, None)));
    assert_parses(&nanos, &[("2024-01-02 03:04:05.0000001", "2024-01-02 03:04:05.0000001")]);
}

#[test]
fn only_a_time_of_day_may_follow_a_format() {
    let date = parser("date", Some("yyyy-MM-dd"), Want::Any);
    assert_parses(
        &date,
        &[("2024-1-2 00:00:00.0", "2024-01-02"), ("2024-01-02 03:04:05", "2024-01-02")],
    );
    assert_parses(&date, &[("2024-01-02 later", "!"), ("2024-01-02 25:00", "!")]);
    let mistaken = parser("date", Some("YYYY/MM/dd hh:mm:ss"), Want::Any);
    assert_parses(&mistaken, &[("2024/12/31 12:00:00.678", "2024-12-31 12:00:00.678")]);
    assert_parses(&parser("date", Some("dd-MMM-yy"), Want::Any), &[("09-FEB-24", "2024-02-09")]);
}

#[test]
fn patterns_in_other_notations_are_refused() {
    for pattern in ["%Y-%m-%d", "YYYY-MM-DD", "yyyy-MM-ddTHH", "yyyy'", ""] {
        assert!(pattern.parse::<DatePattern>().is_err(), "{pattern}");
    }
}

#[test]
fn zones_have_javas_names() {
    for id in ["GMT+8", "gmt+08:00", "UTC+0800", "+08:00", "PRC", "asia/shanghai", "Etc/GMT-8"] {
        assert_eq!(id.parse::<Zone>().unwrap().to_wall_clock(0), Some(8 * 3_600_000_000), "{id}");
    }
    assert!("Asia/Shangai".parse::<Zone>().unwrap_err().to_string().contains("Asia/Shanghai"));
    let (berlin, micros) = (in_zone("Europe/Berlin"), |text: &str| {
        DateTime::parse_from_rfc3339(&format!("{text}:00Z")).unwrap().timestamp_micros()
    });
    assert_eq!(berlin.zone().to_instant(micros("2024-03-31T02:30")), None);
    assert_eq!(
        berlin.zone().to_instant(micros("2024-10-27T02:30")),
        Some(micros("2024-10-27T01:30"))
    );
}

#[test]
fn default_text_keeps_fractions_and_never_wraps() {
    let clock = TimestampMicrosecondArray::from(vec![Some(-500_000), None]);
    assert_eq!(rendered(&clock, None), ["1969-12-31 23:59:59.5", "∅"]);
    assert_eq!(rendered(&clock.with_timezone("UTC"), None), ["1970-01-01 07:59:59.5", "∅"]);
    assert_eq!(
        rendered(&Date32Array::from(vec![-716_909, 2_932_897]), None),
        ["0007-03-04", "10000-01-01"]
    );
    let elapsed = DurationMicrosecondArray::from(vec![-43_200_500_000, 2_520_062_000_000]);
    assert_eq!(rendered(&elapsed, None), ["-12:00:00.5", "700:01:02"]);
    assert_parses(&exactly(elapsed.data_type()), &[("-12:00:00.5", "-12:00:00.5")]);
}

#[test]
fn summer_time_goes_on_after_2099() {
    let hours_ahead = |zone: &str, time: &str| {
        let instant = DateTime::parse_from_rfc3339(&format!("{time}:00Z")).unwrap();
        let (zone, instant) = (zone.parse::<Zone>().unwrap(), instant.timestamp_micros());
        (zone.to_wall_clock(instant).unwrap() - instant) / 3_600_000_000
    };
    for year in 2095..2900 {
        let last_sunday = |month| {
            let days = (25..=31).map(|day| calendar::days_from_date(year, month, day).unwrap());
            25 + days.into_iter().position(|day| calendar::weekday(day) == 6).unwrap()
        };
        let (spring, autumn) = (last_sunday(3), last_sunday(10));
        assert_eq!(hours_ahead("Europe/Berlin", &format!("{year}-03-{spring}T00:59")), 1);
        assert_eq!(hours_ahead("Europe/Berlin", &format!("{year}-03-{spring}T01:00")), 2);
        assert_eq!(hours_ahead("Europe/Berlin", &format!("{year}-10-{autumn}T00:59")), 2);
        assert_eq!(hours_ahead("Europe/Berlin", &format!("{year}-10-{autumn}T01:00")), 1);
        assert_eq!(hours_ahead("Australia/Sydney", &format!("{year}-02-28T23:00")), 11);
        assert_eq!(hours_ahead("Australia/Sydney", &format!("{year}-07-01T00:00")), 10);
    }
}
