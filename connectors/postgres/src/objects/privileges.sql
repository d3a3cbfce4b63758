-- More branches for statements.sql: the owner and the grants of each object that has them.
UNION ALL SELECT class, id, 'privileges', 'privilege', 0, concat_ws('; ',
    CASE WHEN NOT EXISTS (SELECT FROM sequences WHERE class = 'pg_class'::regclass AND seqrelid = id AND owner_table IS NOT NULL)
        THEN format('ALTER %s %s OWNER TO %s', kind, name, owner::regrole) END,
    CASE WHEN acl IS NOT NULL THEN format('REVOKE ALL ON %s %s FROM PUBLIC, %s', kind, name, owner::regrole) END,
    (SELECT string_agg(format('GRANT %s%s ON %s %s TO %s%s', privilege_type, ' (' || attribute || ')', kind, name,
        coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'), CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END), '; ')
     FROM (SELECT NULL, acl UNION ALL SELECT quote_ident(attname), attacl FROM pg_attribute
           WHERE class = 'pg_class'::regclass AND attrelid = id AND NOT attisdropped) lists (attribute, list), aclexplode(list)))
FROM (
    SELECT class, oid, CASE relkind WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END, oid::regclass::text, relowner, relacl
    FROM relations WHERE relkind IN ('r', 'p', 'f', 'v', 'm', 'S')
    UNION ALL SELECT tableoid, oid, 'ROUTINE', oid::regprocedure::text, proowner, proacl FROM pg_proc
    UNION ALL SELECT tableoid, oid, 'TYPE', oid::regtype::text, typowner, typacl FROM pg_type
    UNION ALL SELECT tableoid, oid, 'SCHEMA', quote_ident(nspname), nspowner, nspacl FROM pg_namespace WHERE nspname !~ '^pg_'
) owned (class, id, kind, name, owner, acl)
