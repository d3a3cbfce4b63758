SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES';
CREATE TABLE account (
    id int unsigned AUTO_INCREMENT PRIMARY KEY, login varchar(20) CHARACTER SET latin1 NOT NULL DEFAULT 'a\\b''c' COMMENT 'who, (really)',
    kind enum('a', 'it''s'), flags set('x', 'y'), age tinyint CHECK (age >= 0), twice int AS (age * 2) VIRTUAL, thrice int AS (age * 3) STORED,
    hidden int INVISIBLE DEFAULT 3, born date, seen datetime(3) NOT NULL DEFAULT '0000-00-00 00:00:00', spot point, body text, bits bit(3) DEFAULT b'101',
    at timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP, since timestamp NULL DEFAULT '2001-02-03 04:05:06',
    UNIQUE KEY by_login (login(5)), KEY by_age (age DESC, kind), KEY by_born (born), FULLTEXT KEY by_body (body), CONSTRAINT sane CHECK (age < 120)
) ROW_FORMAT = DYNAMIC COMMENT 'people';
INSERT INTO account (id, login, kind, flags, age, born, seen, spot, at) VALUES
    (0, 'zero', 'a', 'x,y', 1, '0000-00-00', '0000-00-00 00:00:00', point(1, 2), '0000-00-00 00:00:00'),
    (2, 'é', 'it''s', '', 2, '2031-00-00', '2031-02-30 01:02:03.456', NULL, '2005-01-01 00:00:00'), (900, 'gone', NULL, NULL, 3, NULL, now(), NULL, now());
DELETE FROM account WHERE id = 900;
CREATE TABLE `a log` (account int unsigned, note text, CONSTRAINT of_account FOREIGN KEY (account) REFERENCES account (id) ON DELETE SET NULL ON UPDATE RESTRICT);
INSERT INTO `a log` VALUES (2, 'first');
CREATE TABLE old (n int, id int AUTO_INCREMENT, KEY (id)) ENGINE = MyISAM ROW_FORMAT = FIXED DEFAULT CHARSET = latin1; INSERT INTO old (n) VALUES (1), (2);
CREATE TABLE parted (id int PRIMARY KEY, v int, KEY (v)) PARTITION BY RANGE (id) (PARTITION low VALUES LESS THAN (5), PARTITION high VALUES LESS THAN MAXVALUE);
INSERT INTO parted VALUES (1, 1), (9, 9);
SET sql_mode = 'PIPES_AS_CONCAT';
DELIMITER //
CREATE FUNCTION label(n int) RETURNS text DETERMINISTIC BEGIN DECLARE t text DEFAULT 'n'; RETURN t || n; END//
CREATE PROCEDURE tidy() COMMENT 'nothing' BEGIN DELETE FROM old WHERE n < 0; END//
CREATE TRIGGER second AFTER INSERT ON account FOR EACH ROW BEGIN INSERT INTO `a log` VALUES (NEW.id, 'é' || 2); END//
CREATE TRIGGER first AFTER INSERT ON account FOR EACH ROW PRECEDES second INSERT INTO `a log` VALUES (NEW.id, label(1))//
DELIMITER ;
CREATE VIEW z_adults AS SELECT id, age, label(id) AS label FROM account WHERE age > 1;
CREATE ALGORITHM = MERGE SQL SECURITY INVOKER VIEW a_few AS SELECT id FROM z_adults WHERE id < 5;
CREATE EVENT nightly ON SCHEDULE EVERY 1 DAY STARTS '2037-01-01 00:00:00' DISABLE DO CALL tidy();
