PRAGMA user_version = 7;
CREATE TABLE account ( -- people, (all of them)
    id INTEGER PRIMARY KEY AUTOINCREMENT, [the mail] TEXT COLLATE NOCASE UNIQUE ON CONFLICT IGNORE,
    admin BOOLEAN DEFAULT 'f', at DATETIME, age INT CHECK (age >= 0), twice AS (age * 2), anything, body TEXT
);
INSERT INTO account ([the mail], admin, at, age, anything, body) VALUES
    ('a', 't', 1925089445678, 'many', x'00ff', 'one two'), ('b', 2, '2031-01-02T03:04:05+01:00', 1.5, '007', CAST(x'ff' AS TEXT)), ('c', 0, 0, 0, 0, '');
DELETE FROM account WHERE id = 3;
CREATE UNIQUE INDEX by_age ON account (abs(age) DESC) WHERE admin;
CREATE TABLE log (account REFERENCES account DEFERRABLE INITIALLY DEFERRED, note TEXT, PRIMARY KEY (account, note)) WITHOUT ROWID;
CREATE TABLE strict (v ANY) STRICT; INSERT INTO strict VALUES ('1'), (1), (1.0);
CREATE TRIGGER note AFTER INSERT ON account BEGIN INSERT INTO log VALUES (NEW.id, 'new'); END;
CREATE VIEW admins (number) AS SELECT id FROM account WHERE admin = 't';
CREATE TRIGGER instead INSTEAD OF DELETE ON admins BEGIN SELECT 1; END;
CREATE VIRTUAL TABLE pages USING fts5(text); INSERT INTO pages VALUES ('red fox');
CREATE VIRTUAL TABLE bodies USING fts5(body, content = 'account', content_rowid = 'id'); INSERT INTO bodies (bodies) VALUES ('rebuild');
