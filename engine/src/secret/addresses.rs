//! Finds the passwords in a value that is one address, however badly it is written.
//!
//! In running text a URL ends at a space. In a value of a job, or in an argument, it ends with the
//! value, so its password may hold anything.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::is_secret_key;

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// With `://`, or with what is typed in its place.
static SCHEME: LazyLock<Regex> = LazyLock::new(|| {
    let any = r"[\w|+.:-]*?(?::\s*[/\\]+|;?//+)";
    let without_slashes = r"(?:jdbc:)?(?:postgres(?:ql)?|mysql|mariadb):";
    regex(&format!(r#"(?i)^[\s"']*(?:{any}|{without_slashes})"#))
});
static ORACLE_LOGIN: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?is)^\s*(?:jdbc:)?oracle:[a-z]*:?[^/@\s]+/(.+)@"));
/// The same as SQL*Plus takes it. Only the port tells it from a path.
static BARE_ORACLE_LOGIN: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?s)^\w+/([^/]+)@(?://)?[\w.-]+:\d+(?:[/:][\w.]*)?$"));
/// What follows the `@` of a login. Go's drivers write `tcp(host:port)`.
static HOSTS: LazyLock<Regex> = LazyLock::new(|| regex(r"(?s)^[\w.\[\]():,%${}-]*(?:[/?;#].*)?$"));
/// What follows the colon after a host, up to an `@` that is in the path or in the query.
static PORT_AND_REST: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?is)^(?:\d*|[<\[{]?port[>\]}]?|\$[\w{}]+)(?:[/,][^@?;]*(?:@table[^@?;]*)*)?(?:[?;][^@]*=.*|[?;][^@]*)?\s*$",
    )
});
static PROPERTY: LazyLock<Regex> = LazyLock::new(|| regex(r"(?:^|[?&;\s])([\w.-]+)\s*=\s*"));
/// libpq's and ODBC's connection strings have no scheme.
static CONNECTION_STRING: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?i)^\s*(?:jdbc:|(?:host|dbname|user|server|driver|dsn|uid)=\S+.*=)"));

/// Where `value` has passwords, from left to right.
pub(super) fn passwords(value: &str) -> Vec<Range<usize>> {
    if !value.contains([':', '=']) {
        return Vec::new();
    }
    let scheme = SCHEME.find(value).map(|scheme| scheme.end());
    let mut found = Vec::from_iter(login_password(value, scheme));
    if scheme.is_some() || CONNECTION_STRING.is_match(value) {
        for property in PROPERTY.captures_iter(value) {
            let (key, start) = (&property[1], property.get_match().end());
            let is_secret = is_secret_key(key)
                || ["sig", "pass"].iter().any(|word| key.eq_ignore_ascii_case(word))
                || strsim::osa_distance(&key.to_lowercase(), "password") <= 2;
            if is_secret && found.last().is_none_or(|last| last.end <= start) {
                found.push(start..start + property_length(&value[start..]));
            }
        }
    }
    found.retain(|place| !place.is_empty());
    found
}

fn login_password(value: &str, scheme: Option<usize>) -> Option<Range<usize>> {
    if let Some(login) = ORACLE_LOGIN.captures(value).or_else(|| BARE_ORACLE_LOGIN.captures(value))
    {
        return Some(login.get(1)?.range());
    }
    let (before, rest) = value.split_at(scheme.unwrap_or(0));
    let (user, after) = rest.split_once(':')?;
    let names_file = ["sqlite", "file"].iter().any(|word| before.to_lowercase().contains(word));
    let is_user = match scheme {
        Some(_) => !user.contains(['/', '?', ';', '[']),
        None => user.chars().all(|c| c.is_alphanumeric() || "_.-".contains(c)) && user != "jdbc",
    };
    if names_file || !is_user || PORT_AND_REST.is_match(after) {
        return None;
    }
    let start = value.len() - after.len();
    let ends_login = |&(at, _): &(usize, &str)| {
        let place = after[..at].rsplit_once('@').map_or("", |(_, place)| place);
        let is_in_query = place.split_once('?').is_some_and(|(_, query)| query.contains('='));
        let is_placeholder = place.contains('/') && after[at..].starts_with("@table");
        !is_in_query && !is_placeholder && (scheme.is_some() || HOSTS.is_match(&after[at + 1..]))
    };
    match after.rmatch_indices('@').find(ends_login) {
        // A cast such as `a::text` starts no password.
        Some((at, _)) if scheme.is_some() || !after.starts_with(':') => Some(start..start + at),
        // What stands where a port should may be a password whose `@` is missing.
        None if before.contains("//") => {
            Some(start..start + after.find('/').unwrap_or(after.len()))
        }
        _ => None,
    }
}

/// A property's value goes on to the next `key=`, unless braces quote it.
fn property_length(rest: &str) -> usize {
    static BRACED: LazyLock<Regex> = LazyLock::new(|| regex(r"^\{(?:[^}]|\}\})*\}"));
    static NEXT: LazyLock<Regex> = LazyLock::new(|| regex(r"[&;\s][\w.-]+=|[&;]$"));
    match BRACED.find(rest) {
        Some(braced) => braced.end(),
        None => NEXT.find(rest).map_or(rest.len(), |next| next.start()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(value: &str) -> Vec<&str> {
        passwords(value).into_iter().map(|place| &value[place]).collect()
    }

    #[test]
    fn any_password_is_found_in_any_spelling_of_an_address() {
        let shapes = [
            "postgres://me:PW@db:5432/shop?table=t",
            "postgres://me@corp:PW@db/shop?user=a@b",
            "postgres:/me:PW@db/shop",
            "postgres//me:PW@db/shop",
            "postgres:me:PW@db/shop",
            "me:PW@db/shop",
            "sftp://me:PW@host/lake/@table",
            "jdbc:mysql://db:3306/shop?user=me&password=PW&useSSL=false",
            "jdbc:sqlserver://db:1433;password=PW",
            "jdbc:oracle:thin:me/PW@db:1521:ORCL",
            "host=db password=PW user=me",
            "me:PW@tcp(db:3306)/shop",
            "postgres://db/shop?pasword=PW&table=t",
        ];
        let characters: Vec<char> = "ab1 /?#@:&%'\"\\密".chars().collect();
        let mut random = fastrand::Rng::with_seed(15);
        for _ in 0..300 {
            // With `:/` in it, a login that lacks a scheme would be one.
            let middle: String = (0..5).map(|_| random.choice(&characters).unwrap()).collect();
            let password = format!("x{middle}z").replace(['/', '\\'], "-/");
            for shape in shapes {
                let value = shape.replace("PW", &password);
                assert_eq!(found(&value), [&password], "{value}");
            }
        }
        assert_eq!(found("postgres://me:hunter2/shop"), ["hunter2"]);
        assert_eq!(found("me/hunter2@db:1521/shop"), ["hunter2"]);
    }

    #[test]
    fn what_only_looks_like_a_login_is_left_alone() {
        for value in [
            "postgres://me@db:5432/shop?table=@table",
            "jdbc:mysql://a:1,b:2/shop?user=me@corp",
            "jdbc:mysql://host:port/shop",
            "jdbc:postgresql://[::1]:5432/shop",
            "jdbc:oracle:thin:@//db:1521/shop",
            "jdbc:oracle:thin:@db:1521:ORCL",
            "jdbc:sqlite::memory:",
            "hdfs://node:8020/lake/@table",
            "s3://lake/at=12:00/@table",
            "mail::text = 'a@b.c'",
            "password = 'x' and token = 5",
            "HH:mm:ss",
        ] {
            assert_eq!(found(value), [""; 0], "{value}");
        }
    }
}
