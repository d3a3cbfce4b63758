//! How often a migration waits for its servers.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;

use super::Db;
use crate::support::Sandbox;

/// The URL of `database` through a relay, which counts each turn from asking to answering.
fn counted(database: &Db, round_trips: &Arc<AtomicUsize>) -> String {
    let url = database.url();
    let server = url.rsplit('@').next().unwrap().split('/').next().unwrap().to_owned();
    let (listener, round_trips) = (TcpListener::bind("127.0.0.1:0").unwrap(), round_trips.clone());
    let url = url.replace(&server, &listener.local_addr().unwrap().to_string());
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let (server, round_trips) = (TcpStream::connect(&server).unwrap(), round_trips.clone());
            thread::spawn(move || relay(&client, &server, &round_trips));
        }
    });
    url + "?sslmode=disable"
}

fn relay(client: &TcpStream, server: &TcpStream, round_trips: &AtomicUsize) {
    let has_asked = AtomicBool::new(false);
    let carry = |mut from: &TcpStream, mut to: &TcpStream, is_question: bool| {
        let mut buffer = vec![0; 1 << 20];
        to.set_nodelay(true).unwrap();
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            if has_asked.swap(is_question, Ordering::SeqCst) && !is_question {
                round_trips.fetch_add(1, Ordering::SeqCst);
            }
            if to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Write);
    };
    thread::scope(|scope| {
        scope.spawn(|| carry(client, server, true));
        carry(server, client, false);
    });
}

/// What each further table costs the source and the target, on one channel.
fn round_trips_per_table(new_source: fn() -> Db, new_target: fn() -> Db) -> [usize; 2] {
    const MORE: usize = 40;
    let [few, many] = [1, 1 + MORE].map(|tables| {
        let (source, target, counts) =
            (new_source(), new_target(), [(); 2].map(|()| Arc::default()));
        let table = |n| {
            format!(
                "CREATE TABLE t{n} (id int PRIMARY KEY, name varchar(9)); \
                 CREATE INDEX by_name_{n} ON t{n} (name); INSERT INTO t{n} VALUES ({n}, 'a');"
            )
        };
        source.sql(&String::from_iter((1..=tables).map(table)));
        let (from, to) = (counted(&source, &counts[0]), counted(&target, &counts[1]));
        Sandbox::new().run(["copy", &from, &to, "--channels", "1"]).success();
        assert_eq!(target.sql(&format!("SELECT * FROM t{tables}")), [format!("{tables}|a")]);
        counts.map(|count| count.load(Ordering::SeqCst))
    });
    [0, 1].map(|side| (many[side] - few[side]) / MORE)
}

mod needs_postgres_needs_mariadb {
    use super::*;

    #[test]
    #[ignore = "needs PostgreSQL and MariaDB; run tests/run"]
    fn mariadbs_catalogue_is_read_for_all_tables_at_once() {
        let [source, target] = round_trips_per_table(Db::mariadb, Db::postgres);
        assert!(source <= 4 && target <= 20, "{source} and {target}");
    }

    #[test]
    #[ignore = "needs PostgreSQL and MariaDB; run tests/run"]
    fn postgresqls_catalogue_is_read_for_all_tables_at_once() {
        let [source, target] = round_trips_per_table(Db::postgres, Db::postgres);
        assert!(source <= 3 && target <= 20, "{source} and {target}");
    }
}
