//! Random values of every type, compared by the server's own client after each way round.

use fastrand::Rng;

use super::*;

/// A type, how to show a value of it exactly, and how to make one as SQL.
type Sample = (&'static str, &'static str, fn(&mut Rng) -> String);

const SAMPLES: [Sample; 27] = [
    ("tinyint(1)", "{}", |random| random.i8(..).to_string()),
    ("tinyint unsigned", "{}", |random| random.u8(..).to_string()),
    ("smallint unsigned", "{}", |random| random.u16(..).to_string()),
    ("mediumint", "{}", |random| (random.i32(..) >> 8).to_string()),
    ("int unsigned", "{}", |random| random.u32(..).to_string()),
    ("bigint", "{}", |random| random.i64(..).to_string()),
    ("bigint unsigned", "{}", |random| random.u64(..).to_string()),
    ("bit(1)", "HEX({})", |random| random.u8(..2).to_string()),
    ("bit(12)", "HEX({})", |random| random.u16(..4096).to_string()),
    ("bit(64)", "HEX({})", |random| random.u64(..).to_string()),
    ("year", "{}", |random| if random.bool() { 0 } else { random.u16(1901..=2155) }.to_string()),
    ("decimal(18,2)", "{}", |random| decimal(random, 16, 2)),
    ("decimal(30,30)", "{}", |random| decimal(random, 0, 30)),
    ("decimal(65,30)", "{}", |random| decimal(random, 35, 30)),
    ("float", "{} + 0e0", |random| {
        format!("{:e}", f64::from(f32::from_bits(random.u32(1..0x7F80_0000))))
    }),
    ("double", "{}", |random| format!("-{:e}", f64::from_bits(random.u64(1..0x7FF0 << 48)))),
    ("date", "{}", |random| format!("'{}'", date(random))),
    ("datetime(6)", "{}", |random| format!("'{} {}'", date(random), time(random, 24))),
    ("timestamp(6)", "UNIX_TIMESTAMP({})", |random| {
        format!("FROM_UNIXTIME({}.{:06})", random.i32(1..i32::MAX), random.u32(..1_000_000))
    }),
    ("time(6)", "{}", |random| {
        format!("'{}{}'", if random.bool() { "-" } else { "" }, time(random, 838))
    }),
    ("varchar(12)", "HEX({})", text),
    ("text", "HEX({})", text),
    ("blob", "HEX({})", |random| hex((0..random.usize(..400)).map(|_| random.u8(..)))),
    ("enum('', 'a''b', '杭')", "{}", |random| random.u8(1..=3).to_string()),
    ("set('x', 'y', 'z')", "{}", |random| random.u8(..8).to_string()),
    ("json", "{}", |random| format!("JSON_ARRAY({}, {})", random.i64(..), text(random))),
    ("geometry", "HEX({})", |random| format!("POINT({}, {})", random.f64(), random.f64())),
];

fn decimal(random: &mut Rng, whole: usize, scale: usize) -> String {
    let (sign, whole) = (if random.bool() { "-" } else { "" }, random.usize(..=whole));
    let mut digits = |count| (0..count).map(|_| random.digit(10)).collect::<String>();
    format!("'{sign}0{}.{}'", digits(whole), digits(scale))
}

fn date(random: &mut Rng) -> String {
    format!("{:04}-{:02}-{:02}", random.u32(1..=9999), random.u32(1..=12), random.u32(1..=28))
}

fn time(random: &mut Rng, hours: u32) -> String {
    let (hour, minute, second) = (random.u32(..hours), random.u32(..60), random.u32(..60));
    format!("{hour:02}:{minute:02}:{second:02}.{:06}", random.u32(..1_000_000) * random.u32(..2))
}

fn text(random: &mut Rng) -> String {
    let pieces =
        ["\\", "N", "\\N", "'", "\"", "\t", "\n", "\r", "\0", "\x1a", " ", "?", "杭", "😀"];
    let text: String = (0..random.usize(..6)).filter_map(|_| random.choice(pieces)).collect();
    format!("_utf8mb4 {}", hex(text.bytes()))
}

fn hex(bytes: impl Iterator<Item = u8>) -> String {
    format!("x'{}'", bytes.map(|byte| format!("{byte:02X}")).collect::<String>())
}

fn fill(database: &MySql) {
    let mut random = Rng::with_seed(7);
    let columns: String =
        SAMPLES.iter().zip(0..).map(|((kind, ..), at)| format!(", c{at} {kind} NULL")).collect();
    let mut value = |(.., make): &Sample| {
        if random.u8(..8) == 0 { "NULL".to_owned() } else { make(&mut random) }
    };
    let rows: Vec<String> = (0..1500)
        .map(|id| format!("({id}, {})", SAMPLES.each_ref().map(&mut value).join(", ")))
        .collect();
    database.sql(&format!(
        "SET time_zone = '+00:00'; CREATE TABLE src (id int PRIMARY KEY{columns}); CREATE TABLE dst LIKE src;
         INSERT INTO src VALUES {}",
        rows.join(",\n")
    ));
}

#[track_caller]
fn assert_copied(database: &MySql) {
    let shown: Vec<String> = SAMPLES
        .iter()
        .zip(0..)
        .map(|((_, show, _), at)| show.replace("{}", &format!("c{at}")))
        .collect();
    let [source, copy] = ["src", "dst"].map(|table| {
        database.sql(&format!("SELECT id, {} FROM {table} ORDER BY id", shown.join(", ")))
    });
    source.iter().zip(&copy).for_each(|(source, copy)| assert_eq!(copy, source));
    assert_eq!(copy.len(), 1500);
    database.sql("DELETE FROM dst");
}

on_both_servers! {
    fn directly_under_any_sql_mode(database) {
        fill(database);
        let odd = ["SET sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES'", "SET NAMES gbk"];
        for writer in [
            database.writer("dst", json!({})),
            database.writer("dst", json!({"writeMode": "update"})),
            database.writer("dst", json!({"session": odd})),
            database.writer("dst", json!({"session": odd, "writeMode": "update"})),
            named(database.writer("dst", json!({})), "drdswriter"),
        ] {
            run(Job::new(database.reader("src", json!({})), writer).setting("errorLimit.record", 0));
            assert_copied(database);
        }
    }

    fn by_the_text_protocol(database) {
        fill(database);
        // In text the server shows a float to six digits.
        database.sql("UPDATE src SET c14 = 1.5");
        let reader = named(database.reader("src", json!({})), "drdsreader");
        run(Job::new(reader, database.writer("dst", json!({}))).setting("errorLimit.record", 0));
        assert_copied(database);
    }

    fn through_parquet(database) {
        fill(database);
        let sandbox = run(Job::new(
            database.reader("src", json!({})),
            plugin("parquetwriter", json!({"path": "out"})),
        ));
        let back = Job::new(
            plugin("parquetreader", json!({"path": "out"})),
            database.writer("dst", json!({})),
        );
        sandbox.run_job(&back.setting("errorLimit.record", 0)).success();
        assert_copied(database);
    }
}
