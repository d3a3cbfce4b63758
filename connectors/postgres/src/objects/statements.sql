-- Every object that users have made, with the statements that make it.
--
-- Each branch gives: its catalogue and OID, an aspect where one object has several entries, its role,
-- the relation that it belongs to, and its SQL. A column that not all versions have is read from JSON.
WITH relations AS (
    SELECT c.tableoid AS class, c.* FROM pg_class c WHERE c.oid >= 16384
), sequences AS (
    SELECT seqrelid, seqtypid, owner.refobjid AS owner_table, owner.refobjsubid AS owner_column, owner.deptype,
        format('START WITH %s INCREMENT BY %s MINVALUE %s MAXVALUE %s CACHE %s', seqstart, seqincrement, seqmin, seqmax, seqcache)
            || CASE WHEN seqcycle THEN ' CYCLE' ELSE '' END AS options
    FROM pg_sequence LEFT JOIN pg_depend owner ON owner.classid = 'pg_class'::regclass AND owner.objid = seqrelid
        AND owner.refclassid = 'pg_class'::regclass AND owner.deptype IN ('a', 'i')
), named_sequences AS (
    -- A default that names its sequence as text does not depend on it.
    SELECT to_regclass(substring(pg_get_expr(adbin, adrelid) FROM '^nextval[(][(]''(\w+)''::text[)]::regclass[)]$')) AS sequence
    FROM pg_attrdef
), columns AS (
    SELECT attrelid, attnum, attname, attislocal, attnotnull, attgenerated, expression,
        concat_ws(' ', quote_ident(attname), format_type(atttypid, atttypmod),
            (SELECT format('COLLATE %I.%I', nspname, collname) FROM pg_collation l JOIN pg_namespace n ON n.oid = collnamespace
             WHERE l.oid = attcollation AND attcollation <> typcollation AND nspname <> coalesce(current_schema(), '')),
            (SELECT format('COLLATE %I', collname) FROM pg_collation l JOIN pg_namespace n ON n.oid = collnamespace
             WHERE l.oid = attcollation AND attcollation <> typcollation AND nspname = current_schema())) AS typed,
        array_remove(ARRAY[
            CASE WHEN attstorage <> typstorage THEN 'SET STORAGE '
                || CASE attstorage WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL' WHEN 'm' THEN 'MAIN' ELSE 'EXTENDED' END END,
            CASE WHEN attstattarget >= 0 THEN 'SET STATISTICS ' || attstattarget END,
            'SET (' || array_to_string(attoptions, ', ') || ')',
            'SET COMPRESSION ' || CASE json ->> 'attcompression' WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' END
        ], NULL) AS settings,
        attfdwoptions
    FROM pg_attribute a JOIN pg_type t ON t.oid = atttypid, to_jsonb(a) json,
        LATERAL (SELECT (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = attrelid AND adnum = attnum) AS expression) d
    WHERE attrelid >= 16384 AND attnum > 0 AND NOT attisdropped
), column_lists AS (
    SELECT attrelid,
        string_agg(typed, E',\n  ' ORDER BY attnum) AS attributes,
        string_agg(concat_ws(' ', typed,
            (SELECT ' OPTIONS (' || string_agg(format('%I %L', option_name, option_value), ', ') || ')' FROM pg_options_to_table(attfdwoptions)),
            CASE attgenerated WHEN '' THEN 'DEFAULT ' || expression
                ELSE format('GENERATED ALWAYS AS (%s) %s', expression, CASE attgenerated WHEN 's' THEN 'STORED' ELSE 'VIRTUAL' END) END,
            (SELECT format('GENERATED %s AS IDENTITY (SEQUENCE NAME %s %s)',
                 CASE attidentity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END, seqrelid::regclass, options)
             FROM pg_attribute own WHERE own.attrelid = columns.attrelid AND own.attnum = columns.attnum AND deptype = 'i'),
            CASE WHEN attnotnull THEN 'NOT NULL' END), E',\n  ' ORDER BY attnum) FILTER (WHERE attislocal OR relispartition) AS declarations,
        string_agg((SELECT string_agg(format('; ALTER TABLE ONLY %s ALTER %I %s', attrelid::regclass, attname, change), '')
            FROM unnest(settings || CASE WHEN relkind = 'v' THEN ARRAY['SET DEFAULT ' || expression]
                WHEN NOT (attislocal OR relispartition) AND attgenerated = '' THEN
                    ARRAY[coalesce('SET DEFAULT ' || expression, 'DROP DEFAULT'), CASE WHEN attnotnull THEN 'SET NOT NULL' END] END) change
            WHERE change IS NOT NULL), '' ORDER BY attnum) AS changes
    FROM columns JOIN relations c ON c.oid = attrelid AND relkind IN ('r', 'p', 'f', 'v', 'm', 'c')
    LEFT JOIN sequences ON owner_table = attrelid AND owner_column = attnum AND deptype = 'i'
    GROUP BY attrelid
), storage AS (
    SELECT c.oid, ' WITH (' || string_agg(setting, ', ') || ')' AS clause
    FROM relations c, LATERAL (
        SELECT format('%I=%L', option_name, option_value) FROM pg_options_to_table(c.reloptions)
        UNION ALL SELECT format('toast.%I=%L', option_name, option_value)
        FROM pg_class toast, pg_options_to_table(toast.reloptions) WHERE toast.oid = c.reltoastrelid) s (setting)
    GROUP BY c.oid
), index_endings AS (
    SELECT indexrelid, indrelid, indisvalid OR c.relkind = 'I' AS is_usable, c.reloptions, concat(
        (SELECT format('; ALTER INDEX %s ATTACH PARTITION %s', inhparent::regclass, inhrelid::regclass) FROM pg_inherits WHERE inhrelid = indexrelid),
        CASE WHEN indisclustered THEN format('; ALTER TABLE %s CLUSTER ON %I', indrelid::regclass, relname) END,
        CASE WHEN indisreplident THEN format('; ALTER TABLE %s REPLICA IDENTITY USING INDEX %I', indrelid::regclass, relname) END) AS ending
    FROM pg_index JOIN relations c ON c.oid = indexrelid
), objects (class, id, aspect, role, relation, sql) AS (
    SELECT tableoid, oid, '', 'prerequisite', 0::oid, format('CREATE SCHEMA IF NOT EXISTS %I', nspname)
    FROM pg_namespace WHERE nspname !~ '^pg_' AND nspname <> coalesce(current_schema(), '')

    UNION ALL SELECT e.tableoid, e.oid, '', 'prerequisite', 0, format('CREATE EXTENSION IF NOT EXISTS %I', extname)
        || CASE WHEN nspname = current_schema() THEN '' ELSE format(' WITH SCHEMA %I', nspname) END
    FROM pg_extension e JOIN pg_namespace n ON n.oid = extnamespace

    UNION ALL SELECT l.tableoid, l.oid, '', 'support', 0, format('CREATE COLLATION {name} (%s)', concat_ws(', ',
        'PROVIDER = ' || CASE collprovider WHEN 'i' THEN 'icu' WHEN 'b' THEN 'builtin' ELSE 'libc' END,
        coalesce('LOCALE = ' || quote_literal(coalesce(json ->> 'colllocale', json ->> 'colliculocale', CASE collprovider WHEN 'i' THEN collcollate END)),
            format('LC_COLLATE = %L, LC_CTYPE = %L', collcollate, collctype)),
        'RULES = ' || quote_literal(json ->> 'collicurules'), 'DETERMINISTIC = ' || collisdeterministic))
    FROM pg_collation l, to_jsonb(l) json WHERE l.oid >= 16384

    UNION ALL SELECT tableoid, oid, '', 'support', 0, CASE typtype
        WHEN 'e' THEN format('CREATE TYPE %s AS ENUM (%s)', oid::regtype,
            (SELECT string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = t.oid))
        WHEN 'c' THEN format(E'CREATE TYPE %s AS (\n  %s\n)', oid::regtype, (SELECT attributes FROM column_lists WHERE attrelid = typrelid))
        WHEN 'd' THEN concat_ws(' ', 'CREATE DOMAIN', oid::regtype, 'AS', format_type(typbasetype, typtypmod),
            (SELECT 'COLLATE ' || quote_ident(collname) FROM pg_collation l, pg_type base
             WHERE l.oid = t.typcollation AND base.oid = t.typbasetype AND base.typcollation <> l.oid),
            CASE WHEN typnotnull THEN 'NOT NULL' END, 'DEFAULT ' || pg_get_expr(typdefaultbin, 0),
            (SELECT string_agg(format('CONSTRAINT %I %s', conname, pg_get_constraintdef(oid)), ' ' ORDER BY conname)
             FROM pg_constraint WHERE contypid = t.oid AND contype = 'c' AND convalidated))
        WHEN 'r' THEN (SELECT format('CREATE TYPE %s AS RANGE (%s)', rngtypid::regtype, concat_ws(', ',
                'SUBTYPE = ' || rngsubtype::regtype, 'SUBTYPE_DIFF = ' || nullif(rngsubdiff, 0)::regproc,
                'MULTIRANGE_TYPE_NAME = ' || (to_jsonb(r) ->> 'rngmultitypid')::oid::regtype,
                (SELECT 'SUBTYPE_OPCLASS = ' || quote_ident(opcname) FROM pg_opclass WHERE oid = rngsubopc AND NOT opcdefault),
                (SELECT 'COLLATION = ' || quote_ident(collname) FROM pg_collation WHERE oid = rngcollation AND collname <> 'default')))
            FROM pg_range r WHERE rngtypid = t.oid AND rngcanonical = 0) END
    FROM pg_type t

    UNION ALL SELECT tableoid, oid, '', 'routine', 0, pg_get_functiondef(oid) FROM pg_proc WHERE prokind <> 'a'

    UNION ALL SELECT p.tableoid, p.oid, '', 'routine', 0, format('CREATE AGGREGATE %s (%s) (%s)',
        regexp_replace(p.oid::regprocedure::text, '\(([^"(]|"[^"]*")*$', ''),
        coalesce(nullif(pg_get_function_arguments(p.oid), ''), '*'), concat_ws(', ',
        'SFUNC = ' || function[1], 'STYPE = ' || aggtranstype::regtype, 'SSPACE = ' || nullif(aggtransspace, 0),
        'FINALFUNC = ' || function[2], CASE WHEN aggfinalextra THEN 'FINALFUNC_EXTRA' END,
        'FINALFUNC_MODIFY = ' || CASE aggfinalmodify WHEN 'r' THEN 'READ_ONLY' WHEN 's' THEN 'SHAREABLE' ELSE 'READ_WRITE' END,
        'COMBINEFUNC = ' || function[3], 'SERIALFUNC = ' || function[4], 'DESERIALFUNC = ' || function[5],
        'INITCOND = ' || quote_literal(agginitval), 'MSFUNC = ' || function[6], 'MINVFUNC = ' || function[7],
        'MSTYPE = ' || nullif(aggmtranstype, 0)::regtype, 'MSSPACE = ' || nullif(aggmtransspace, 0),
        'MFINALFUNC = ' || function[8], CASE WHEN aggmfinalextra THEN 'MFINALFUNC_EXTRA' END,
        'MINITCOND = ' || quote_literal(aggminitval),
        (SELECT format('SORTOP = OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname) FROM pg_operator WHERE oid = aggsortop),
        CASE proparallel WHEN 's' THEN 'PARALLEL = SAFE' WHEN 'r' THEN 'PARALLEL = RESTRICTED' END,
        CASE aggkind WHEN 'h' THEN 'HYPOTHETICAL' END))
    FROM pg_proc p JOIN pg_aggregate ON aggfnoid = p.oid, LATERAL (SELECT ARRAY(
        SELECT nullif(f::oid, 0)::regproc::text FROM unnest(ARRAY[aggtransfn, aggfinalfn, aggcombinefn, aggserialfn,
            aggdeserialfn, aggmtransfn, aggminvtransfn, aggmfinalfn]) f) AS function) functions

    UNION ALL SELECT tableoid, oid, '', 'routine', 0, format('CREATE OPERATOR %s (%s)', split_part(oid::regoperator::text, '(', 1),
        concat_ws(', ', 'FUNCTION = ' || oprcode, 'LEFTARG = ' || nullif(oprleft, 0)::regtype, 'RIGHTARG = ' || nullif(oprright, 0)::regtype,
            'COMMUTATOR = OPERATOR(' || split_part(nullif(oprcom, 0)::regoperator::text, '(', 1) || ')',
            'NEGATOR = OPERATOR(' || split_part(nullif(oprnegate, 0)::regoperator::text, '(', 1) || ')',
            'RESTRICT = ' || nullif(oprrest::oid, 0)::regproc, 'JOIN = ' || nullif(oprjoin::oid, 0)::regproc,
            CASE WHEN oprcanhash THEN 'HASHES' END, CASE WHEN oprcanmerge THEN 'MERGES' END))
    FROM pg_operator WHERE oprcode <> 0

    UNION ALL SELECT tableoid, oid, '', 'routine', 0, format('CREATE CAST (%s AS %s) %s%s', castsource::regtype, casttarget::regtype,
        CASE castmethod WHEN 'f' THEN 'WITH FUNCTION ' || castfunc::regprocedure WHEN 'i' THEN 'WITH INOUT' ELSE 'WITHOUT FUNCTION' END,
        CASE castcontext WHEN 'a' THEN ' AS ASSIGNMENT' WHEN 'i' THEN ' AS IMPLICIT' END)
    FROM pg_cast

    UNION ALL SELECT d.tableoid, d.oid, '', 'routine', 0, format('CREATE TEXT SEARCH DICTIONARY %s (TEMPLATE = %s.%I%s)',
        d.oid::regdictionary, tmplnamespace::regnamespace, tmplname, ', ' || dictinitoption)
    FROM pg_ts_dict d JOIN pg_ts_template t ON t.oid = dicttemplate

    UNION ALL SELECT c.tableoid, c.oid, '', 'routine', 0, format('CREATE TEXT SEARCH CONFIGURATION %s (PARSER = %s.%I)%s',
        c.oid::regconfig, prsnamespace::regnamespace, prsname, (SELECT string_agg(
            '; ALTER TEXT SEARCH CONFIGURATION ' || c.oid::regconfig || ' ADD MAPPING FOR ' || quote_ident(alias) || ' WITH ' || (
                SELECT string_agg(mapdict::regdictionary::text, ', ' ORDER BY mapseqno) FROM pg_ts_config_map
                WHERE mapcfg = c.oid AND maptokentype = tokid), '') FROM ts_token_type(cfgparser)))
    FROM pg_ts_config c JOIN pg_ts_parser p ON p.oid = cfgparser

    UNION ALL SELECT s.tableoid, s.oid, '', 'routine', 0, format('CREATE SERVER %I%s%s FOREIGN DATA WRAPPER %I%s',
        srvname, ' TYPE ' || quote_literal(srvtype), ' VERSION ' || quote_literal(srvversion), fdwname,
        (SELECT ' OPTIONS (' || string_agg(format('%I %L', option_name, option_value), ', ') || ')' FROM pg_options_to_table(srvoptions)))
    FROM pg_foreign_server s JOIN pg_foreign_data_wrapper w ON w.oid = srvfdw

    -- One column's counter is no more than that, even if the column does not own it.
    UNION ALL SELECT class, oid, '', CASE WHEN 1 = (
            SELECT count(*) FROM pg_depend JOIN pg_attrdef d ON d.oid = objid JOIN pg_attribute ON attrelid = adrelid AND attnum = adnum
            WHERE classid = 'pg_attrdef'::regclass AND refclassid = 'pg_class'::regclass AND refobjid = seqrelid AND attislocal
        ) + (
            SELECT count(*) FROM named_sequences WHERE sequence = seqrelid
        ) THEN 'support' ELSE 'sequence' END, coalesce(owner_table, 0),
        format('CREATE %sSEQUENCE %s AS %s %s', CASE relpersistence WHEN 'u' THEN 'UNLOGGED ' END, oid::regclass, seqtypid::regtype, options)
    FROM relations JOIN sequences ON seqrelid = oid

    UNION ALL SELECT class, c.oid, '', CASE relkind WHEN 'f' THEN 'rule' ELSE 'table' END, c.oid,
        CASE WHEN relkind <> 'f' OR parents IS NULL THEN concat(
            'CREATE ', CASE WHEN relkind = 'f' THEN 'FOREIGN ' WHEN relpersistence = 'u' THEN 'UNLOGGED ' END, 'TABLE ', c.oid::regclass, E' (\n  ',
            concat_ws(E',\n  ', declarations, (
                SELECT string_agg(format('CONSTRAINT %I %s', conname, pg_get_constraintdef(oid)), E',\n  ' ORDER BY conname) FROM pg_constraint
                WHERE conrelid = c.oid AND contype = 'c' AND convalidated AND (conislocal OR relispartition))), E'\n)',
            CASE WHEN NOT relispartition THEN ' INHERITS (' || parents || ')' END,
            ' PARTITION BY ' || pg_get_partkeydef(c.oid),
            (SELECT ' USING ' || quote_ident(amname) FROM pg_am WHERE oid = relam AND amname <> 'heap'), clause,
            (SELECT format(' SERVER %I%s', srvname, (SELECT ' OPTIONS (' || string_agg(format('%I %L', option_name, option_value), ', ') || ')'
                FROM pg_options_to_table(ftoptions))) FROM pg_foreign_table JOIN pg_foreign_server s ON s.oid = ftserver WHERE ftrelid = c.oid),
            changes,
            '; ALTER TABLE ' || parents || ' ATTACH PARTITION ' || c.oid::regclass || ' ' || pg_get_expr(relpartbound, c.oid),
            '; ALTER TABLE ' || c.oid::regclass || ' OF ' || nullif(reloftype, 0)::regtype,
            CASE WHEN relkind <> 'f' THEN '; ALTER TABLE ' || c.oid::regclass || ' REPLICA IDENTITY '
                || CASE relreplident WHEN 'f' THEN 'FULL' WHEN 'n' THEN 'NOTHING' END END,
            (SELECT string_agg(format('; ALTER SEQUENCE %s OWNED BY %s.%I', seqrelid::regclass, c.oid::regclass, attname), '' ORDER BY attnum)
             FROM pg_attribute, pg_depend, pg_sequence WHERE attrelid = c.oid AND refclassid = class AND refobjid = c.oid
                 AND refobjsubid = attnum AND deptype = 'a' AND classid = class AND objid = seqrelid)) END
    FROM relations c LEFT JOIN column_lists ON attrelid = c.oid LEFT JOIN storage ON storage.oid = c.oid,
        LATERAL (SELECT string_agg(inhparent::regclass::text, ', ' ORDER BY inhseqno) AS parents FROM pg_inherits WHERE inhrelid = c.oid) i
    WHERE relkind IN ('r', 'p', 'f')

    UNION ALL SELECT class, c.oid, '', CASE relkind WHEN 'v' THEN 'view' ELSE 'rule' END, c.oid, concat(
        'CREATE ', CASE relkind WHEN 'm' THEN 'MATERIALIZED ' END, 'VIEW ', c.oid::regclass, clause, E' AS\n',
        rtrim(pg_get_viewdef(c.oid), ';'), CASE relkind WHEN 'm' THEN ' WITH NO DATA' END, changes)
    FROM relations c LEFT JOIN column_lists ON attrelid = c.oid LEFT JOIN storage ON storage.oid = c.oid WHERE relkind IN ('v', 'm')

    UNION ALL SELECT class, oid, 'rows', 'state', 0, 'REFRESH MATERIALIZED VIEW ' || oid::regclass
    FROM relations WHERE relkind = 'm' AND relispopulated

    UNION ALL SELECT 'pg_class'::regclass, indexrelid, '', CASE WHEN is_usable THEN 'index' ELSE 'nothing' END, indrelid,
        pg_get_indexdef(indexrelid) || ending
    FROM index_endings

    UNION ALL SELECT k.tableoid, k.oid, '', CASE WHEN contype IN ('p', 'u', 'x') THEN 'index' ELSE 'constraint' END, conrelid, concat(
        CASE WHEN conrelid = 0 THEN 'ALTER DOMAIN ' || contypid::regtype
            WHEN contype IN ('p', 'u', 'x') THEN 'ALTER TABLE ONLY ' || conrelid::regclass ELSE 'ALTER TABLE ' || conrelid::regclass END,
        format(' ADD CONSTRAINT %I %s', conname, pg_get_constraintdef(k.oid)),
        '; ALTER INDEX ' || indexrelid::regclass || ' SET (' || array_to_string(reloptions, ', ') || ')', ending)
    FROM pg_constraint k LEFT JOIN index_endings ON indexrelid = conindid AND contype <> 'f'
    WHERE contype IN ('p', 'u', 'x') OR (contype = 'f' AND conparentid = 0) OR (contype = 'c' AND NOT convalidated AND conislocal)

    UNION ALL SELECT tableoid, oid, '', 'rule', tgrelid, concat(pg_get_triggerdef(oid), '; ALTER TABLE ' || tgrelid::regclass
        || CASE tgenabled WHEN 'D' THEN ' DISABLE' WHEN 'R' THEN ' ENABLE REPLICA' WHEN 'A' THEN ' ENABLE ALWAYS' END || ' TRIGGER ' || quote_ident(tgname))
    FROM pg_trigger t WHERE NOT tgisinternal AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = t.tableoid AND objid = t.oid AND deptype = 'P')

    UNION ALL SELECT tableoid, oid, '', 'rule', ev_class, concat(rtrim(pg_get_ruledef(oid), ';'), '; ALTER TABLE ' || ev_class::regclass
        || CASE ev_enabled WHEN 'D' THEN ' DISABLE' WHEN 'R' THEN ' ENABLE REPLICA' WHEN 'A' THEN ' ENABLE ALWAYS' END || ' RULE ' || quote_ident(rulename))
    FROM pg_rewrite

    UNION ALL SELECT tableoid, oid, '', 'rule', polrelid, format('CREATE POLICY %I ON %s AS %s FOR %s TO %s%s%s', polname, polrelid::regclass,
        CASE WHEN polpermissive THEN 'PERMISSIVE' ELSE 'RESTRICTIVE' END,
        CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE' WHEN 'd' THEN 'DELETE' ELSE 'ALL' END,
        (SELECT string_agg(coalesce(nullif(role, 0)::regrole::text, 'PUBLIC'), ', ') FROM unnest(polroles) role),
        ' USING (' || pg_get_expr(polqual, polrelid) || ')', ' WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')')
    FROM pg_policy

    UNION ALL SELECT class, oid, 'row-level security', 'rule', oid, format('ALTER TABLE %s %s', oid::regclass, concat_ws(', ',
        CASE WHEN relrowsecurity THEN 'ENABLE ROW LEVEL SECURITY' END, CASE WHEN relforcerowsecurity THEN 'FORCE ROW LEVEL SECURITY' END))
    FROM relations WHERE relrowsecurity OR relforcerowsecurity

    UNION ALL SELECT tableoid, oid, '', 'convenience', stxrelid, pg_get_statisticsobjdef(oid) FROM pg_statistic_ext

    UNION ALL SELECT p.tableoid, p.oid, '', 'convenience', 0, format('CREATE PUBLICATION %I%s WITH (publish = %L%s)', pubname,
        CASE WHEN puballtables THEN ' FOR ALL TABLES' END,
        concat_ws(', ', CASE WHEN pubinsert THEN 'insert' END, CASE WHEN pubupdate THEN 'update' END,
            CASE WHEN pubdelete THEN 'delete' END, CASE WHEN pubtruncate THEN 'truncate' END),
        ', publish_via_partition_root = ' || (to_jsonb(p) ->> 'pubviaroot'))
    FROM pg_publication p

    UNION ALL SELECT r.tableoid, r.oid, '', 'convenience', prrelid,
        CASE WHEN coalesce(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') IS NULL
            THEN format('ALTER PUBLICATION %I ADD TABLE ONLY %s', pubname, prrelid::regclass) END
    FROM pg_publication_rel r JOIN pg_publication p ON p.oid = prpubid

    UNION ALL SELECT tableoid, oid, '', 'rule', 0, format('CREATE EVENT TRIGGER %I ON %I%s EXECUTE FUNCTION %s%s', evtname, evtevent,
        (SELECT ' WHEN TAG IN (' || string_agg(quote_literal(tag), ', ') || ')' FROM unnest(evttags) tag), evtfoid::regprocedure,
        '; ALTER EVENT TRIGGER ' || quote_ident(evtname) || CASE evtenabled WHEN 'D' THEN ' DISABLE' WHEN 'R' THEN ' ENABLE REPLICA' WHEN 'A' THEN ' ENABLE ALWAYS' END)
    FROM pg_event_trigger

    {more}
)
SELECT class || ':' || id, aspect, role, relation, i.type, i.identity, sql
FROM (SELECT * FROM objects WHERE id >= 16384 AND NOT EXISTS (
        SELECT FROM pg_depend WHERE classid = class AND objid = id AND objsubid = 0 AND deptype IN ('e', 'i')) OFFSET 0) own,
    pg_identify_object(class, id, 0) i
WHERE coalesce(i.schema, '') !~ '^pg_(temp|toast)'
ORDER BY role = 'unknown', class = 'pg_event_trigger'::regclass, id, aspect
