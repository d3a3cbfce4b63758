-- Views of Oracle's data dictionary, under the names that its Database Reference gives their columns.
CREATE TABLE dual (dummy DEFAULT 'X');
CREATE TABLE user_users (username);
CREATE TABLE session_privs (privilege);
CREATE TABLE all_objects (object_type, object_name, subobject_name, temporary DEFAULT 'N', secondary DEFAULT 'N', owner DEFAULT 'HR');
CREATE TABLE all_tables (table_name, partitioned DEFAULT 'NO', iot_name, nested DEFAULT 'NO', read_only DEFAULT 'NO', owner DEFAULT 'HR');
CREATE TABLE all_external_tables (table_name, owner DEFAULT 'HR');
CREATE TABLE all_tab_comments (table_name, comments, owner DEFAULT 'HR');
CREATE TABLE all_col_comments (table_name, column_name, comments, owner DEFAULT 'HR');
CREATE TABLE all_tab_cols (
    table_name, column_name, data_type, data_precision, data_scale, char_length, nullable, data_default,
    data_length DEFAULT 22, char_used, column_id, internal_column_id, hidden_column DEFAULT 'NO', virtual_column DEFAULT 'NO',
    user_generated DEFAULT 'YES', default_on_null DEFAULT 'NO', collation, owner DEFAULT 'HR');
CREATE TABLE all_tab_identity_cols (table_name, column_name, generation_type, sequence_name, owner DEFAULT 'HR');
CREATE TABLE all_sequences (
    sequence_name, last_number, increment_by, min_value DEFAULT 1, max_value DEFAULT 9999, cycle_flag DEFAULT 'N', sequence_owner DEFAULT 'HR');
CREATE TABLE all_constraints (
    table_name, constraint_name, constraint_type, search_condition, r_owner, r_constraint_name, delete_rule, status DEFAULT 'ENABLED',
    validated DEFAULT 'VALIDATED', "deferrable" DEFAULT 'NOT DEFERRABLE', deferred DEFAULT 'IMMEDIATE', owner DEFAULT 'HR');
CREATE TABLE all_cons_columns (table_name, constraint_name, column_name, position, owner DEFAULT 'HR');
CREATE TABLE all_indexes (table_name, index_name, index_type, uniqueness, join_index DEFAULT 'NO', table_owner DEFAULT 'HR', owner DEFAULT 'HR');
CREATE TABLE all_ind_columns (index_name, column_name, column_position, descend, index_owner DEFAULT 'HR');
CREATE TABLE all_ind_expressions (index_name, column_expression, column_position, index_owner DEFAULT 'HR');
CREATE TABLE all_views (view_name, text, owner DEFAULT 'HR');
CREATE TABLE all_mviews (mview_name, container_name, query, owner DEFAULT 'HR');
CREATE TABLE all_mview_logs (master, log_table, log_owner DEFAULT 'HR');
CREATE TABLE all_triggers (
    table_name, trigger_name, description, when_clause, trigger_body, status DEFAULT 'ENABLED',
    base_object_type DEFAULT 'TABLE', table_owner DEFAULT 'HR', owner DEFAULT 'HR');
CREATE TABLE all_source (type, name, line, text, owner DEFAULT 'HR');
CREATE TABLE all_synonyms (synonym_name, table_owner, table_name, db_link, owner DEFAULT 'HR');
CREATE TABLE all_db_links (db_link, owner DEFAULT 'HR');
CREATE TABLE all_policies (object_name, policy_name, object_owner DEFAULT 'HR');

INSERT INTO dual DEFAULT VALUES;
INSERT INTO user_users VALUES ('HR');
INSERT INTO all_objects (object_type, object_name) VALUES
    ('TABLE', 'DEPT'), ('TABLE', 'EMP'), ('TABLE', 'BIN$x==$0'), ('TABLE', 'TOTALS'), ('MATERIALIZED VIEW', 'TOTALS'),
    ('TABLE', 'MLOG$_EMP'), ('TABLE', 'FEED'), ('VIEW', 'RICH'), ('VIEW', 'TREE'), ('INDEX', 'EMP_PK'), ('LOB', 'SYS_LOB1$$'),
    ('SEQUENCE', 'ISEQ$$_1'), ('SEQUENCE', 'TICKETS'), ('PACKAGE', 'PAY'), ('PACKAGE BODY', 'PAY'), ('TRIGGER', 'AUDITED'),
    ('SYNONYM', 'STAFF'), ('JOB', 'NIGHTLY'), ('KIND OF THE FUTURE', 'NOVEL');
INSERT INTO all_objects (object_type, object_name, subobject_name) VALUES ('TABLE PARTITION', 'EMP', 'P1');
INSERT INTO all_objects (object_type, object_name, owner) VALUES ('TABLE', 'THEIRS', 'SALES');
INSERT INTO all_tables (table_name, partitioned) VALUES
    ('DEPT', 'NO'), ('EMP', 'YES'), ('TOTALS', 'NO'), ('MLOG$_EMP', 'NO'), ('FEED', 'NO');
INSERT INTO all_external_tables (table_name) VALUES ('FEED');
INSERT INTO all_tab_comments (table_name, comments) VALUES ('EMP', 'Who works here');
INSERT INTO all_col_comments (table_name, column_name, comments) VALUES ('EMP', 'PAY', 'A month''s');
INSERT INTO all_tab_cols (table_name, column_name, data_type, data_precision, data_scale, char_length, nullable, data_default) VALUES
    ('DEPT', 'ID', 'NUMBER', 9, 0, 0, 'N', '"HR"."TICKETS"."NEXTVAL"'),
    ('DEPT', 'CODE', 'CHAR', NULL, NULL, 3, 'Y', NULL),
    ('EMP', 'ID', 'NUMBER', 9, 0, 0, 'N', '"HR"."ISEQ$$_1".nextval'),
    ('EMP', 'DEPT', 'NUMBER', 9, 0, 0, 'N', NULL),
    ('EMP', 'NAME', 'VARCHAR2', NULL, NULL, 20, 'N', '''it''''s'' '),
    ('EMP', 'NICK', 'VARCHAR2', NULL, NULL, 20, 'Y', ''''''),
    ('EMP', 'PAY', 'NUMBER', 9, 2, 0, 'Y', '1 '),
    ('EMP', 'HIRED', 'DATE', NULL, NULL, 0, 'Y', 'SYSDATE'),
    ('EMP', 'LABEL', 'VARCHAR2', NULL, NULL, 40, 'Y', '"NAME"||"NICK"'),
    ('EMP', 'SYS_NC00008$', 'VARCHAR2', NULL, NULL, 20, 'Y', 'UPPER("NAME")'),
    ('RICH', 'WHO', 'VARCHAR2', NULL, NULL, 20, 'N', NULL),
    ('RICH', 'CODE', 'CHAR', NULL, NULL, 3, 'Y', NULL);
UPDATE all_tab_cols SET column_id = rowid, internal_column_id = rowid;
UPDATE all_tab_cols SET virtual_column = 'YES' WHERE column_name IN ('LABEL', 'SYS_NC00008$');
UPDATE all_tab_cols SET hidden_column = 'YES', user_generated = 'NO', column_id = NULL WHERE column_name = 'SYS_NC00008$';
INSERT INTO all_tab_identity_cols (table_name, column_name, generation_type, sequence_name) VALUES ('EMP', 'ID', 'BY DEFAULT', 'ISEQ$$_1');
INSERT INTO all_sequences (sequence_name, last_number, increment_by) VALUES ('ISEQ$$_1', 21, 1), ('TICKETS', 500, 10);
INSERT INTO all_constraints (table_name, constraint_name, constraint_type, search_condition) VALUES
    ('DEPT', 'DEPT_PK', 'P', NULL), ('DEPT', 'KNOWN_CODE', 'C', 'code IN (''IT'', ''OPS'')'),
    ('EMP', 'EMP_PK', 'P', NULL), ('EMP', 'ONE_NICK', 'U', NULL), ('EMP', 'SYS_C001', 'C', '"NAME" IS NOT NULL'),
    ('EMP', 'PAID', 'C', 'pay > 0'), ('EMP', 'NAMED', 'C', 'TRIM(name) IS NOT NULL'), ('EMP', 'OLD_RULE', 'C', 'pay < 5'),
    ('EMP', 'SOUNDS', 'C', 'SOUNDEX(name) <> ''X''');
UPDATE all_constraints SET status = 'DISABLED', validated = 'NOT VALIDATED' WHERE constraint_name = 'OLD_RULE';
INSERT INTO all_constraints (table_name, constraint_name, constraint_type, r_owner, r_constraint_name, delete_rule) VALUES
    ('EMP', 'WORKS_IN', 'R', 'HR', 'DEPT_PK', 'CASCADE');
INSERT INTO all_cons_columns (table_name, constraint_name, column_name, position) VALUES
    ('DEPT', 'DEPT_PK', 'ID', 1), ('EMP', 'EMP_PK', 'ID', 1), ('EMP', 'ONE_NICK', 'NICK', 2), ('EMP', 'ONE_NICK', 'DEPT', 1),
    ('EMP', 'SYS_C001', 'NAME', NULL), ('EMP', 'PAID', 'PAY', NULL), ('EMP', 'WORKS_IN', 'DEPT', 1);
INSERT INTO all_indexes (table_name, index_name, index_type, uniqueness) VALUES
    ('EMP', 'EMP_PK', 'NORMAL', 'UNIQUE'), ('EMP', 'BY_NAME', 'FUNCTION-BASED NORMAL', 'UNIQUE'),
    ('EMP', 'BY_PAY', 'FUNCTION-BASED NORMAL', 'NONUNIQUE'), ('EMP', 'WORDS', 'DOMAIN', 'NONUNIQUE');
INSERT INTO all_ind_columns (index_name, column_name, column_position, descend) VALUES
    ('EMP_PK', 'ID', 1, 'ASC'), ('BY_NAME', 'SYS_NC00008$', 1, 'ASC'), ('BY_PAY', 'SYS_NC00009$', 1, 'DESC'), ('WORDS', 'NAME', 1, 'ASC');
INSERT INTO all_ind_expressions (index_name, column_expression, column_position) VALUES ('BY_NAME', 'UPPER("NAME")', 1), ('BY_PAY', '"PAY"', 1);
INSERT INTO all_views (view_name, text) VALUES
    ('RICH', 'SELECT e.name, d.code FROM hr.emp e JOIN dept d ON d.id = e.dept WHERE NVL(e.pay, 0) > 100'),
    ('TREE', 'SELECT id FROM emp CONNECT BY PRIOR id = dept');
INSERT INTO all_mviews (mview_name, container_name, query) VALUES ('TOTALS', 'TOTALS', 'SELECT SUM(pay) FROM emp');
INSERT INTO all_mview_logs (master, log_table) VALUES ('EMP', 'MLOG$_EMP');
INSERT INTO all_triggers (table_name, trigger_name, description, when_clause, trigger_body) VALUES
    ('EMP', 'AUDITED', 'audited BEFORE UPDATE ON emp FOR EACH ROW', 'new.pay > 9', 'BEGIN NULL; END;');
INSERT INTO all_source (type, name, line, text) VALUES ('PACKAGE', 'PAY', 2, 'END;'), ('PACKAGE', 'PAY', 1, 'PACKAGE pay AS ');
INSERT INTO all_synonyms (synonym_name, table_owner, table_name) VALUES ('STAFF', 'HR', 'EMP');
INSERT INTO all_db_links (db_link) VALUES ('FAR');
INSERT INTO all_policies (object_name, policy_name) VALUES ('EMP', 'OWN_ROWS');

-- The rows, in the types that the driver gives for those columns.
CREATE TABLE DEPT (ID INTEGER, CODE TEXT);
CREATE TABLE EMP (ID INTEGER, DEPT INTEGER, NAME TEXT, NICK TEXT, PAY DECIMAL(9,2), HIRED DATETIME, LABEL TEXT);
INSERT INTO DEPT VALUES (1, 'IT '), (2, 'OPS');
INSERT INTO EMP VALUES (1, 1, 'Ann', NULL, 200.5, '2020-01-02 03:04:05', 'Ann'), (2, 2, 'Bo', 'b', NULL, NULL, 'Bob');
