//! What every store promises, tested against each one's real server.

use std::io::{Read, Write};

use datax_arrow_engine::JobContext;

use super::*;

/// A folder that does not exist yet, below the URL that `tests/run` gives in `TEST_{name}_URL`.
fn on_server(name: &str) -> Address {
    let provided = |what| {
        std::env::var(format!("TEST_{name}_{what}"))
            .expect("this test needs a server: use tests/run")
    };
    let storage = serde_json::from_str(&provided("STORAGE")).unwrap();
    let url = format!("{}/{}", provided("URL"), uuid::Uuid::new_v4());
    Stores::new(&storage, &JobContext::default()).address(&url).unwrap()
}

struct Folder<'a>(&'a dyn Store, String);

impl Folder<'_> {
    fn path(&self, name: &str) -> String {
        join(&self.1, name)
    }

    fn stage(&self, name: &str, bytes: &[u8]) -> Staged {
        let mut file = self.0.stage(&self.1, &self.path(name)).unwrap();
        file.write_all(bytes).unwrap();
        file.finish().unwrap()
    }

    fn put(&self, name: &str, bytes: &[u8]) -> Entry {
        self.0.publish(&[self.stage(name, bytes)]).unwrap();
        self.0.stat(&self.path(name)).unwrap().unwrap()
    }

    fn all_names(&self) -> Vec<String> {
        let entries = self.0.list(&[&self.1]).unwrap();
        let mut names: Vec<_> = entries.iter().map(|entry| entry.name().to_owned()).collect();
        names.sort();
        names
    }

    fn visible_names(&self) -> Vec<String> {
        self.all_names().into_iter().filter(|name| !name.starts_with('.')).collect()
    }

    fn content(&self, name: &str) -> Bytes {
        let file = self.0.stat(&self.path(name)).unwrap().unwrap();
        self.0.fetch(&file, 0..file.size)().unwrap()
    }
}

fn keeps_the_contract(Address { store, path }: Address) {
    let folder = |name| Folder(store.as_ref(), join(&path, name));
    assert_eq!(store.stat(&path).unwrap(), None);
    assert_eq!(store.list(&[&path]).unwrap(), []);
    store.check_writable(&path).unwrap();
    staged_files_are_unseen_and_a_replayed_publish_finishes_the_rest(&folder("replay"));
    a_lost_file_is_not_taken_for_a_published_one(&folder("lost"));
    a_file_replaces_its_namesake(&folder("replace"));
    only_what_is_named_is_deleted(&folder("delete"));
    any_name_comes_back(&folder("names"));

    let bytes: Vec<u8> = {
        let mut random = fastrand::Rng::with_seed(5);
        (0..(17 << 20) / 8 + 3).flat_map(|_| random.u64(..).to_le_bytes()).collect()
    };
    let entry = folder("large").put("file", &bytes);
    any_range_gives_its_bytes(store.as_ref(), &entry, &bytes);
}

fn staged_files_are_unseen_and_a_replayed_publish_finishes_the_rest(folder: &Folder<'_>) {
    let files =
        [folder.stage("a", b"rows"), folder.stage("k=1/b", b"more"), folder.stage("c", b"")];
    let mut abandoned = folder.0.stage(&folder.1, &folder.path("abandoned")).unwrap();
    abandoned.write_all(&[0; 3 << 19]).unwrap();
    drop(abandoned);
    assert_eq!(folder.visible_names(), [""; 0]);

    // Another process may do the publishing.
    let files: Vec<Staged> = serde_json::from_value(serde_json::json!(files)).unwrap();
    folder.0.publish(&files[..1]).unwrap();
    folder.0.publish(&files).unwrap();
    folder.0.publish(&files).unwrap();
    folder.0.discard(&files).unwrap();
    assert_eq!(folder.all_names(), ["a", "c", "k=1"]);
    assert_eq!(
        [folder.content("a"), folder.content("k=1/b"), folder.content("c")],
        ["rows", "more", ""]
    );
    assert!(folder.0.stat(&folder.path("k=1")).unwrap().unwrap().is_folder);
}

fn a_lost_file_is_not_taken_for_a_published_one(folder: &Folder<'_>) {
    let old = folder.put("same", b"old!");
    let replacement = Staged { replaces: Some(old.version), ..folder.stage("same", b"new!") };
    for file in [folder.stage("a", b"rows"), replacement] {
        let files = [file];
        folder.0.discard(&files).unwrap();
        let message = folder.0.publish(&files).unwrap_err().message();
        assert!(
            message.starts_with(&format!("cannot publish {}", folder.0.display(&files[0].path)))
        );
    }
    assert_eq!(folder.all_names(), ["same"]);
}

fn a_file_replaces_its_namesake(folder: &Folder<'_>) {
    let old = folder.put("one", b"old");
    let new = folder.stage("one", b"newer");
    assert_eq!(folder.content("one"), "old");
    folder.0.publish(&[new]).unwrap();
    assert_eq!(folder.content("one"), "newer");
    assert_eq!(folder.all_names(), ["one"]);
    assert!(folder.0.fetch(&old, 0..1)().is_err() || !folder.0.was_unchanged(&old).unwrap());
}

fn only_what_is_named_is_deleted(folder: &Folder<'_>) {
    for name in ["t1/a", "t1/deep/.b", "t10/a", "t1.csv"] {
        folder.put(name, b"rows");
    }
    let doomed = [Entry::folder(folder.path("t1")), folder.put("t2", b"rows")];
    folder.0.delete(&doomed).unwrap();
    folder.0.delete(&doomed).unwrap();
    folder.0.prune(&folder.path("t10"));
    assert_eq!(folder.all_names(), ["t1.csv", "t10"]);
}

fn any_name_comes_back(folder: &Folder<'_>) {
    let names = ["-l", "a b+c", "k=a%2Fb", "q&r;#'", "杭州"];
    for name in names {
        folder.put(name, name.as_bytes());
        assert_eq!(folder.content(name), name);
    }
    assert_eq!(folder.all_names(), names);
    for listed in folder.0.list(&[&folder.1]).unwrap() {
        let asked = folder.0.stat(&listed.path).unwrap().unwrap();
        assert_eq!(listed.size, asked.size);
        assert!(listed.version.is_empty() || listed.version == asked.version);
    }
}

fn any_range_gives_its_bytes(store: &dyn Store, file: &Entry, bytes: &[u8]) {
    let Entry { path, size, .. } = file;
    let mut whole = Vec::new();
    store.read(file, 0..*size).unwrap().read_to_end(&mut whole).unwrap();
    assert!(whole == bytes);
    let beyond = store.fetch(file, size - 1..size + 1)();
    assert!(beyond.unwrap_err().message().contains(&store.display(path)));

    // A reader of columns has many requests open, waits for them in any order, and drops some.
    let ranges = [5..90_000, 90_000..90_010, 100_000..3_000_000, 17_000_000..*size];
    let fetches = ranges.clone().map(|range| store.fetch(file, range));
    drop(store.fetch(file, 3_000_000..4_000_000));
    for (range, fetch) in ranges.into_iter().zip(fetches).rev() {
        assert!(fetch().unwrap() == bytes[range.start as usize..range.end as usize]);
    }
}

#[test]
fn the_local_disk_keeps_it() {
    let temporary = tempfile::tempdir().unwrap();
    let path = join(temporary.path().to_str().unwrap(), "new");
    keeps_the_contract(Address { store: Arc::new(local::LocalStore), path });
}

macro_rules! servers {
    ($($test:ident: $name:literal,)*) => {$(
        #[test]
        #[ignore = "needs a server; run tests/run"]
        fn $test() {
            keeps_the_contract(on_server($name));
        }
    )*};
}

servers! {
    s3_keeps_it_needs_minio: "MINIO",
    hdfs_keeps_it_needs_hdfs: "HDFS",
    sftp_keeps_it_needs_sshd: "SSHD",
    sftp_with_a_password_keeps_it_needs_rclone: "RCLONE",
    ftp_keeps_it_needs_pyftpd: "PYFTPD",
    ftp_without_mlsd_keeps_it_needs_vsftpd: "VSFTPD",
}
