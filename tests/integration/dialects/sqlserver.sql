-- SQL Server's catalogue views, under the names that its reference gives their columns. `sys_` stands for `sys.`.
CREATE TABLE my_permissions (permission_name);
CREATE TABLE sys_schemas (schema_id, name);
CREATE TABLE sys_objects (object_id, name, type, type_desc, parent_object_id, schema_id DEFAULT 1, is_ms_shipped DEFAULT 0);
CREATE TABLE sys_types (user_type_id, name, is_user_defined, schema_id DEFAULT 1);
CREATE TABLE sys_columns (
    object_id, column_id, name, system_type_id, max_length, precision, scale, is_nullable, default_object_id, user_type_id,
    collation_name, is_identity DEFAULT 0, is_computed DEFAULT 0, rule_object_id DEFAULT 0, is_masked DEFAULT 0,
    encryption_type, generated_always_type DEFAULT 0);
CREATE TABLE sys_computed_columns (object_id, column_id, definition);
CREATE TABLE sys_identity_columns (object_id, column_id, name, seed_value, increment_value, last_value);
CREATE TABLE sys_default_constraints (object_id, definition);
CREATE TABLE sys_check_constraints (parent_object_id, name, definition, is_disabled, is_not_trusted);
CREATE TABLE sys_extended_properties (class, major_id, minor_id, name, value);
CREATE TABLE sys_partitions (object_id, partition_number);
CREATE TABLE sys_indexes (
    object_id, index_id, name, type_desc, is_unique, is_primary_key, has_filter, filter_definition,
    ignore_dup_key DEFAULT 0, is_disabled DEFAULT 0, is_hypothetical DEFAULT 0);
CREATE TABLE sys_index_columns (object_id, index_id, column_id, key_ordinal, is_descending_key, is_included_column);
CREATE TABLE sys_foreign_keys (
    object_id, name, parent_object_id, referenced_object_id, delete_referential_action_desc, update_referential_action_desc, is_disabled);
CREATE TABLE sys_foreign_key_columns (
    constraint_object_id, constraint_column_id, parent_object_id, parent_column_id, referenced_object_id, referenced_column_id);
CREATE TABLE sys_triggers (object_id, name, parent_class, parent_id, is_disabled DEFAULT 0, is_ms_shipped DEFAULT 0);
CREATE TABLE sys_sql_modules (object_id, definition);
CREATE TABLE sys_synonyms (object_id, base_object_name);
CREATE TABLE sys_sequences (object_id, current_value, increment);
CREATE TABLE sys_fulltext_indexes (object_id);

INSERT INTO my_permissions VALUES ('SELECT'), ('VIEW DEFINITION');
INSERT INTO sys_schemas VALUES (1, 'dbo'), (5, 'sales');
INSERT INTO sys_objects (object_id, name, type, type_desc, parent_object_id) VALUES
    (1, 'Users', 'U', 'USER_TABLE', 0), (2, 'Orders', 'U', 'USER_TABLE', 0), (3, 'Active', 'V', 'VIEW', 0), (4, 'Top3', 'V', 'VIEW', 0),
    (5, 'Stamp', 'TR', 'SQL_TRIGGER', 2), (6, 'Pay', 'P', 'SQL_STORED_PROCEDURE', 0), (7, 'Tickets', 'SO', 'SEQUENCE_OBJECT', 0),
    (8, 'People', 'SN', 'SYNONYM', 0), (9, 'OwnRows', 'SP', 'SECURITY_POLICY', 0), (10, 'Placed', 'F', 'FOREIGN_KEY_CONSTRAINT', 2),
    (11, 'DF_1', 'D', 'DEFAULT_CONSTRAINT', 1), (20, 'spt_values', 'U', 'USER_TABLE', 0);
UPDATE sys_objects SET schema_id = 5 WHERE object_id IN (2, 5, 10);
UPDATE sys_objects SET is_ms_shipped = 1 WHERE object_id = 20;
INSERT INTO sys_types (user_type_id, name, is_user_defined) VALUES
    (56, 'int', 0), (61, 'datetime', 0), (104, 'bit', 0), (106, 'decimal', 0), (231, 'nvarchar', 0), (257, 'Email', 1);
INSERT INTO sys_columns (object_id, column_id, name, system_type_id, max_length, precision, scale, is_nullable, default_object_id) VALUES
    (1, 1, 'Id', 56, 4, 10, 0, 0, 0), (1, 2, 'Login', 231, 20, 0, 0, 0, 11), (1, 3, 'Mail', 231, 80, 0, 0, 1, 0),
    (1, 4, 'IsActive', 104, 1, 1, 0, 0, 12), (1, 5, 'Greeting', 231, 26, 0, 0, 0, 0),
    (2, 1, 'Id', 56, 4, 10, 0, 0, 13), (2, 2, 'UserId', 56, 4, 10, 0, 1, 0), (2, 3, 'Price', 106, 5, 9, 2, 1, 0),
    (2, 4, 'At', 61, 8, 23, 3, 1, 14), (3, 1, 'Who', 231, 20, 0, 0, 0, 0), (3, 2, 'Price', 106, 5, 9, 2, 1, 0);
UPDATE sys_columns SET user_type_id = iif(name = 'Mail', 257, system_type_id), is_masked = name = 'Mail',
    is_identity = object_id = 1 AND name = 'Id', is_computed = name = 'Greeting',
    collation_name = iif(system_type_id = 231, 'SQL_Latin1_General_CP1_CI_AS', NULL);
INSERT INTO sys_computed_columns VALUES (1, 5, '(N''Hi ''+[Login])');
INSERT INTO sys_identity_columns VALUES (1, 1, 'Id', 1, 5, 96);
INSERT INTO sys_default_constraints VALUES
    (11, '(N''guest'')'), (12, '((1))'), (13, '(NEXT VALUE FOR [dbo].[Tickets])'), (14, '(getdate())');
INSERT INTO sys_check_constraints VALUES
    (1, 'Long', '(len([Login])>(1))', 0, 0), (2, 'Paid', '([Price]>(0))', 0, 0), (2, 'Cheap', '([Price]<(5))', 0, 1);
INSERT INTO sys_extended_properties VALUES (1, 1, 0, 'MS_Description', 'Who logs in');
INSERT INTO sys_partitions VALUES (1, 1), (2, 1), (2, 2);
INSERT INTO sys_indexes (object_id, index_id, name, type_desc, is_unique, is_primary_key, has_filter, filter_definition) VALUES
    (1, 1, 'PK_Users', 'CLUSTERED', 1, 1, 0, NULL), (1, 2, 'OneLogin', 'NONCLUSTERED', 1, 0, 0, NULL),
    (1, 3, 'OneMail', 'NONCLUSTERED', 1, 0, 1, '([Mail] IS NOT NULL)'), (2, 0, NULL, 'HEAP', 0, 0, 0, NULL),
    (2, 2, 'OneEach', 'NONCLUSTERED', 1, 0, 0, NULL), (2, 3, 'Columns', 'NONCLUSTERED COLUMNSTORE', 0, 0, 0, NULL);
INSERT INTO sys_index_columns VALUES
    (1, 1, 1, 1, 0, 0), (1, 2, 2, 1, 0, 0), (1, 3, 3, 1, 0, 0), (2, 2, 2, 1, 1, 0), (2, 2, 3, 0, 0, 1), (2, 3, 3, 0, 0, 1);
INSERT INTO sys_foreign_keys VALUES (10, 'Placed', 2, 1, 'SET_NULL', 'NO_ACTION', 0);
INSERT INTO sys_foreign_key_columns VALUES (10, 1, 2, 2, 1, 1);
INSERT INTO sys_triggers (object_id, name, parent_class, parent_id) VALUES (5, 'Stamp', 1, 2), (30, 'NoDrops', 0, 0);
INSERT INTO sys_sql_modules VALUES
    (3, '-- As of now
CREATE VIEW [dbo].[Active] (Who, Price) WITH SCHEMABINDING AS
SELECT u.login, o.Price FROM [dbo].[Users] AS u JOIN sales.Orders o ON o.UserId = u.Id WHERE u.IsActive = 1 AND u.Login = ''ANN'''),
    (4, 'CREATE VIEW Top3 AS SELECT TOP 3 Id FROM dbo.Users'),
    (5, 'CREATE TRIGGER sales.Stamp ON sales.Orders AFTER UPDATE AS RETURN'), (6, 'CREATE PROCEDURE Pay AS RETURN');
INSERT INTO sys_synonyms VALUES (8, '[dbo].[Users]');
INSERT INTO sys_sequences VALUES (7, 500, 10);
INSERT INTO sys_fulltext_indexes VALUES (1);

-- The rows, in the types that the driver gives for those columns.
CREATE TABLE Users (Id INTEGER, Login TEXT, Mail TEXT, IsActive BOOLEAN, Greeting TEXT);
CREATE TABLE sales_Orders (Id INTEGER, UserId INTEGER, Price DECIMAL(9,2), At DATETIME);
INSERT INTO Users VALUES (1, 'Ann', NULL, 1, 'Hi Ann'), (6, 'Bo', NULL, 0, 'Hi Bo');
INSERT INTO sales_Orders VALUES (10, 1, 9.5, '2020-01-02 03:04:05.003'), (20, NULL, NULL, NULL);
