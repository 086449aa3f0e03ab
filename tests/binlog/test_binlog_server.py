"""Runs our SQL on real servers."""

import random

import pytest
from server import ServerError

import binsearch as bs

ODD = "`odd`` name; --`"
COLUMNS = {
    "i8 TINYINT": lambda rng: rng.randint(-128, 127),
    "u24 MEDIUMINT UNSIGNED": lambda rng: rng.getrandbits(24),
    "u64 BIGINT UNSIGNED": lambda rng: rng.getrandbits(64),
    "d DECIMAL(45,20)": lambda rng: f"{rng.randint(-(10**24), 10**24)}.{rng.getrandbits(60)}",
    "f FLOAT": lambda rng: rng.uniform(-9, 9) * 10 ** rng.randint(-20, 20),
    "g DOUBLE": lambda rng: (
        f"{rng.choice([rng.uniform(-9, 9), 1.25])}e{rng.choice([0, rng.randint(-300, 300)])}"
    ),
    "b BIT(64)": lambda rng: rng.getrandbits(64),
    "y YEAR": lambda rng: rng.choice([0, 1901, 2155]),
    "day DATE": lambda rng: rng.choice(
        ["'0000-00-00'", "'2020-05-00'", f"'{rng.randint(1000, 9999)}-03-01'"]
    ),
    "t TIME(3)": lambda rng: (
        f"'{rng.choice('- ')}{rng.randrange(838)}:00:59.{rng.randrange(1000)}'"
    ),
    "dt DATETIME(6)": lambda rng: f"FROM_UNIXTIME({rng.uniform(1, 2**31 - 9):.6f})",
    "ts TIMESTAMP(1) NULL": lambda rng: rng.choice(
        [0, f"FROM_UNIXTIME({rng.uniform(1, 2**31 - 9):.1f})"]
    ),
    "e ENUM('2','it''s','é')": lambda rng: rng.randrange(4),
    "s SET('a','b','c')": lambda rng: rng.randrange(8),
    f"{ODD} VARCHAR(40)": lambda rng: text(rng, "aA '\"\\;\0\n\x1aé😀%"),
    "l CHAR(9) CHARACTER SET latin1": lambda rng: text(rng, "aA'é€\x81"),
    "w TEXT CHARACTER SET utf16": lambda rng: text(rng, "aA'😀"),
    "bin BINARY(4)": lambda rng: f"X'{rng.randbytes(rng.randrange(5)).hex()}'",
    "j JSON": lambda rng: (
        f"JSON_OBJECT('a', {text(rng, 'x' + chr(92) + chr(34))}, "
        f"'b', JSON_ARRAY(1.10, {rng.random()}e-9, NULL, DATE'2020-01-02', REPEAT('z', 99)))"
    ),
    "p POINT": lambda rng: f"POINT({rng.random()}, 1)",
}
NAMES = [ODD if column.startswith("`") else column.split()[0] for column in COLUMNS]


def text(rng, letters):
    return f"_utf8mb4 X'{''.join(rng.choices(letters, k=rng.randrange(6))).encode().hex()}'"


def workload(rng, count):
    def value(draw):
        return "NULL" if rng.random() < 0.15 else draw(rng)

    for _ in range(count):
        table, key = rng.choice(["keyed", "keyless"]), rng.randrange(30)
        name, draw = rng.choice(list(zip(NAMES, COLUMNS.values())))
        row = ", ".join(str(value(draw)) for draw in COLUMNS.values())
        insert = f"INSERT IGNORE INTO {table} (id, {', '.join(NAMES)}) "
        insert += f"VALUES ({key}, {row}), ({key}, {row});"
        yield rng.choice(
            [
                insert,
                insert,
                f"UPDATE {table} SET {name} = {value(draw)} WHERE id % 7 = {key % 7} LIMIT 3;",
                f"UPDATE IGNORE {table} SET id = {rng.randrange(30)} WHERE id = {key};",
                f"UPDATE {table} SET j = JSON_REMOVE(JSON_SET(j, '$.a', 1), '$.b[2]') "
                f"WHERE id = {key};",
                f"DELETE FROM {table} WHERE id = {key} LIMIT 1;",
                f"BEGIN; {insert} ROLLBACK;",
                f"BEGIN; {insert} SAVEPOINT s; DELETE FROM keyed; "
                f"INSERT INTO plain VALUES ({key}); ROLLBACK TO s; COMMIT;",
                f"XA START 'x'; {insert} XA END 'x'; XA PREPARE 'x'; "
                f"XA {rng.choice(['COMMIT', 'ROLLBACK'])} 'x';",
            ]
        )


RICH_LOGGING = {
    "mariadb": "binlog_row_metadata=FULL log_bin_compress=ON log_bin_compress_min_len=10",
    "mysql": "binlog_row_metadata=FULL binlog_transaction_compression=ON "
    "binlog_row_value_options=PARTIAL_JSON",
}


def check_stops(server, script, reason, *tables):
    before = server.rows(*tables)
    with pytest.raises(ServerError, match=f"ERROR .*({reason})"):
        server.run(script)
    assert server.rows(*tables) == before


@pytest.mark.parametrize("is_rich", [False, True])
def test_redo_reproduces_and_undo_restores(server, is_rich):
    data, run = server.data, server.run
    for setting in RICH_LOGGING[server.kind].split() if is_rich else ():
        run(f"SET GLOBAL {setting}")
    rng, columns = random.Random(is_rich), ", ".join(COLUMNS)
    session = "SET sql_mode = ''; SET time_zone = '+02:00'; USE app;"
    exact = [
        f"{name} + 0e0"
        if name in "fg"
        else f"HEX({name})"
        if name in ("b", "p")
        else f"HEX(CAST({name} AS BINARY))"
        for name in NAMES
    ]

    def contents():
        tables = [
            run(f"{session} SELECT id, {', '.join(exact)} FROM {table}")
            for table in ("keyed", "keyless")
        ]
        return [
            sorted(rows.splitlines())
            for rows in [*tables, run("SELECT * FROM app.plain; SELECT * FROM app.child")]
        ]

    run(f"""{session}
        CREATE TABLE keyed (id INT PRIMARY KEY, twice INT AS (2 * id) STORED, {columns});
        CREATE TABLE keyless (id INT, {columns}, INDEX (id));
        CREATE TABLE plain (n INT) ENGINE = MyISAM;
        INSERT INTO plain VALUES (-1); TRUNCATE plain;
        SET foreign_key_checks = 0, sql_mode = 'ANSI_QUOTES';
        CREATE TABLE "child" (id INT, FOREIGN KEY (id) REFERENCES keyed (id) ON DELETE CASCADE);
        INSERT INTO child VALUES (99);
        ALTER TABLE child ADD at DATETIME DEFAULT CURRENT_TIMESTAMP;
        SET foreign_key_checks = 1, sql_mode = '';
        INSERT INTO keyed (id) VALUES (99);
        {" ".join(workload(rng, 150))}
        ALTER TABLE keyed ADD COLUMN extra INT UNSIGNED DEFAULT 4000000000 AFTER id;""")
    earlier, middle = contents(), bs.binlog.open(data).end
    replace = "DELETE FROM keyed WHERE id = 99; INSERT INTO keyed (id, i8) VALUES (99, 1);"
    run(f"{session} SET foreign_key_checks = 0; {replace}")
    run(session + " ".join(workload(rng, 400)))
    later, log = contents(), bs.binlog.open(data)
    assert earlier != later and all(later)

    undo = log.sql(start=middle, undo=True, ignore_cascades=True)
    run("\n".join(["SET sql_mode = 'NO_BACKSLASH_ESCAPES';", *undo]))
    assert contents() == earlier
    run("\n".join(["DROP DATABASE app;", *log.sql()]))
    assert contents() == later


def test_a_script_stops_where_it_would_leave_other_rows(server):
    run = server.run
    parent = "app.`it's é\\`"

    def script_for(change, undo=True, **options):
        return server.script(**server.record(change), undo=undo, **options)

    def refused(script, reason):
        before = run(f"SELECT * FROM {parent}; SELECT * FROM app.audit")
        with pytest.raises(ServerError, match=f"ERROR .*{reason}"):
            run(script)
        assert run(f"SELECT * FROM {parent}; SELECT * FROM app.audit") == before

    run(f"""CREATE TABLE app.audit (id INT);
        CREATE TABLE {parent} (id INT PRIMARY KEY);
        CREATE TABLE app.child (id INT, CONSTRAINT owned FOREIGN KEY (id)
            REFERENCES {parent} (id) ON DELETE CASCADE ON UPDATE CASCADE);
        INSERT INTO {parent} VALUES (1), (2), (3); INSERT INTO app.child VALUES (1), (2);""")
    run(script_for(f"UPDATE {parent} SET id = 5 WHERE id = 1"))
    run(script_for(f"SET foreign_key_checks = 0; DELETE FROM {parent}"))
    run(script_for("DELETE FROM app.child"))
    assert run("SELECT * FROM app.child ORDER BY id").split() == ["1", "2"]
    refused(
        script_for(f"DELETE FROM {parent} WHERE id = 1"),
        "app.child may be lost through the key owned",
    )
    run(script_for(f"DELETE FROM {parent}", ignore_cascades=True))
    assert run(f"SELECT * FROM {parent}").split() == ["2", "3"]

    name = "app.it's é\\"
    refused(script_for(f"INSERT INTO {parent} VALUES (4)", table=name), "the key owned")
    script = script_for(f"DELETE FROM {parent} WHERE id = 4")
    run("ALTER TABLE app.child DROP FOREIGN KEY owned")
    refused(script, "gone or hidden from this user")
    run(f"""USE app; CREATE TABLE p (id INT PRIMARY KEY, code INT UNIQUE);
        CREATE TABLE c (code INT, FOREIGN KEY (code) REFERENCES p (code) ON UPDATE CASCADE);
        CREATE TABLE m (id INT KEY,
            FOREIGN KEY (id) REFERENCES {parent} (id) ON UPDATE CASCADE);
        CREATE TABLE g (id INT, FOREIGN KEY (id) REFERENCES m (id) ON UPDATE SET NULL);
        INSERT INTO p VALUES (1, 7); INSERT INTO c VALUES (7)""")
    refused(script_for("UPDATE app.p SET code = NULL"), "app.c may be lost")
    refused(script_for(f"UPDATE {parent} SET id = 6 WHERE id = 2"), "app.m may be lost")

    run(f"""USE app; CREATE TRIGGER noting AFTER INSERT ON {parent}
        FOR EACH ROW INSERT INTO audit VALUES (NEW.id)""")
    run(script_for(f"INSERT INTO {parent} VALUES (7)"))
    assert run("SELECT * FROM app.audit") == ""
    refused(script_for(f"INSERT INTO {parent} VALUES (8)", False), "fire again: noting")
    refused(script_for(f"DELETE FROM {parent}", ignore_cascades=True), "fire again: noting")


def test_a_conflict_stops_a_script_with_nothing_changed(server):
    fill = """USE app; DELETE FROM keyed; DELETE FROM keyless;
        INSERT INTO keyed VALUES ('a', 10, 'x'), ('b', 20, 'x'), ('c', 30, 'x');
        INSERT INTO keyless SELECT * FROM keyed;"""
    server.run("""USE app; CREATE TABLE keyless (id VARCHAR(9), n INT, note VARCHAR(9));
        CREATE TABLE keyed (id VARCHAR(9) PRIMARY KEY, n INT, note VARCHAR(9));""")
    server.run(fill)
    tables, original = ("keyed", "keyless"), server.rows("keyed", "keyless")
    change = """USE app; DELETE FROM keyless WHERE id = 'c'; UPDATE keyed SET n = 0;
        UPDATE keyless SET n = 0; INSERT INTO keyed VALUES ('d', 0, '');
        DELETE FROM keyed WHERE id = 'c';"""
    mistake, changed = server.record(change), server.rows(*tables)
    undo, redo = server.script(**mistake, undo=True), server.script(**mistake)
    for later, reason in [
        ("UPDATE keyed SET note = 'X' WHERE id = 'a'", "conflict: a row of app.keyed"),
        ("UPDATE keyed SET note = 'x ' WHERE id = 'b'", "conflict: a row of app.keyed"),
        ("UPDATE keyed SET id = 'A' WHERE id = 'a'", "conflict: a row of app.keyed"),
        ("UPDATE keyless SET note = NULL WHERE id = 'b'", "conflict: a row of app.keyless"),
        ("DELETE FROM keyless WHERE id = 'a'", "conflict: a row of app.keyless"),
        ("REPLACE INTO keyed VALUES ('c', 30, 'x'), ('d', 0, '')", "Duplicate entry"),
    ]:
        server.run(f"{fill} {change} {later}")
        check_stops(server, undo, reason, *tables)
        server.run(f"{fill} {later}")
        check_stops(server, redo, reason, *tables)
    server.run(f"{fill} {redo}")
    assert server.rows(*tables) == changed
    server.run(undo)
    assert server.rows(*tables) == original
    check_stops(server, undo, "Duplicate entry", *tables)


def test_updates_that_change_nothing_and_minimal_images(server):
    fill = "USE app; DELETE FROM t; INSERT INTO t VALUES (1, 1, 'a'), (2, 2, 'b');"
    server.run(f"""CREATE TABLE app.t (id INT PRIMARY KEY, n INT NOT NULL, s TEXT) ENGINE = MyISAM;
        {fill}""")
    change = server.record("""USE app; REPLACE INTO t VALUES (1, 1, 'a');
        SET binlog_row_image = MINIMAL, sql_mode = ''; REPLACE INTO t VALUES (1, 1, 'a');
        UPDATE t SET s = 'c' WHERE id = 2; INSERT INTO t (id) VALUES (3)""")
    final, redo = server.rows("t"), server.script(**change)
    server.run(fill + redo)
    assert server.rows("t") == final
    server.run("DELETE FROM app.t WHERE id <> 1")
    check_stops(server, redo, "conflict", "t")


def test_undo_finds_its_row_after_the_key_is_lost(server):
    server.run("CREATE TABLE app.t (id INT PRIMARY KEY, n INT); INSERT INTO app.t VALUES (1, 100)")
    server.run("SET sql_log_bin = 0; ALTER TABLE app.t DROP PRIMARY KEY")
    server.run(server.script(**server.record("INSERT INTO app.t VALUES (1, 999)"), undo=True))
    assert server.rows("t") == ["t\t1\t100"]


def test_undo_after_columns_have_changed(server):
    server.run("""USE app; CREATE TABLE t (id INT PRIMARY KEY, e ENUM('', 'open', 'paid'), s TEXT);
        INSERT INTO t VALUES (1, 'open', 'long text'), (2, 'paid', ''), (3, '', '')""")
    original = server.rows("t")
    mistake = server.record("USE app; UPDATE t SET e = 'open'; DELETE FROM t")
    server.run("ALTER TABLE app.t MODIFY e ENUM('paid', 'draft', '', 'open')")
    undo = server.script(**mistake, undo=True)
    server.run(undo)
    assert server.rows("t") == original

    files = sorted(server.data.glob("binlog.0*"))[1:]
    dump = "USE app; " + server.run("SHOW CREATE TABLE app.t").split("\t")[1].replace("\\n", "\n")
    with pytest.raises(bs.FormatError, match=r"labels of app\.t\.e are unknown"):
        bs.binlog.open(files, schema=dump).sql(**mistake, undo=True)
    for narrowing in ["e ENUM('', 'open')", "e ENUM('', 'open', 'paid'), MODIFY s VARCHAR(4)"]:
        server.run(f"DELETE FROM app.t; ALTER TABLE app.t MODIFY {narrowing}")
        check_stops(server, undo, "Data truncated|Data too long", "t")


def test_undo_stops_where_a_column_would_round(server):
    types = "MODIFY d DECIMAL(9, 3), MODIFY g DOUBLE, MODIFY moment DATETIME(3)"
    server.run(f"""USE app; CREATE TABLE t ({types.replace("MODIFY ", "")});
        INSERT INTO t VALUES (1.125, 0.123456789012, '2020-01-01 10:00:00.125')""")
    undo = server.script(**server.record("DELETE FROM app.t"), undo=True)
    for column in ["d DECIMAL(9, 2)", "d INT", "g FLOAT", "moment DATETIME", "moment DATE"]:
        server.run(f"ALTER TABLE app.t {types}; ALTER TABLE app.t MODIFY {column}")
        check_stops(server, undo, f"type or digits .* t.{column.split()[0]}", "t")
    server.run(f"ALTER TABLE app.t {types.replace('3', '4')}; {undo}")
    assert server.rows("t") == ["t\t1.1250\t0.123456789012\t2020-01-01 10:00:00.1250"]


def test_undo_leaves_out_the_hidden_column_of_a_long_unique_key(server):
    if server.kind == "mysql":
        pytest.skip("only MariaDB has such keys")
    server.run("""SET GLOBAL binlog_row_metadata = FULL; USE app;
        CREATE TABLE t (s TEXT UNIQUE); INSERT INTO t VALUES ('a')""")
    mistake = server.record("USE app; UPDATE t SET s = 'b'; DELETE FROM t; INSERT t VALUES ('c')")
    server.run(server.script(**mistake, undo=True))
    assert server.rows("t") == ["t\ta"]


def test_redo_of_two_phase_alters(server):
    if server.kind == "mysql":
        pytest.skip("only MariaDB has them")
    session = "USE app; SET binlog_alter_two_phase = 1;"
    server.run(f"{session} CREATE TABLE t (n INT); INSERT INTO t VALUES (1), (1)")
    with pytest.raises(ServerError, match="Duplicate"):
        server.run(f"{session} ALTER TABLE t ADD failed INT FIRST, ADD UNIQUE (n)")
    server.run(f"{session} ALTER TABLE t ADD m INT FIRST; INSERT INTO t VALUES (2, 3)")
    server.run("DROP DATABASE app;" + server.script())
    assert server.rows("t") == ["t\t2\t3", "t\tNULL\t1", "t\tNULL\t1"]


@pytest.mark.parametrize("rule", ["CASCADE", "SET NULL", "RESTRICT"])
def test_undoing_an_insert_spares_rows_that_refer_to_it(server, rule):
    tables = "parent", "`the ``child```"
    server.run(f"""USE app; CREATE TABLE parent (a INT, b INT, PRIMARY KEY (a, b));
        CREATE TABLE {tables[1]} (x INT, y INT,
            FOREIGN KEY (x, y) REFERENCES parent (a, b) ON DELETE {rule});
        SET foreign_key_checks = 0; INSERT INTO {tables[1]} VALUES (7, 7)""")
    original = server.rows(*tables)
    mistake = server.record(f"""USE app; INSERT INTO parent VALUES (1, 2), (3, 4);
        INSERT INTO {tables[1]} VALUES (1, 2)""")
    undo = server.script(**mistake, undo=True)
    server.run(f"INSERT INTO app.{tables[1]} VALUES (3, 4)")
    check_stops(server, undo, "a later row refers|constraint fails", *tables)
    server.run(f"UPDATE app.{tables[1]} SET y = NULL WHERE x = 3; {undo}")
    assert server.rows(*tables) == sorted([*original, f"{tables[1]}\t3\tNULL"])


def test_redo_of_one_table_leaves_other_tables_alone(server):
    backup = """DROP DATABASE app; CREATE DATABASE app; USE app;
        CREATE TABLE t (id INT PRIMARY KEY); CREATE TABLE other (id INT);
        INSERT INTO t VALUES (1); INSERT INTO other VALUES (5);"""
    server.run(backup)
    change = server.record("""USE app; ALTER TABLE other ADD t INT; CREATE TABLE copy LIKE t;
        CREATE INDEX t ON other (id); DROP TABLE t, other; CREATE TABLE t (id INT, n INT);
        INSERT INTO t VALUES (2, 2); TRUNCATE t; CREATE UNIQUE INDEX i ON t (id);
        ALTER TABLE t RENAME COLUMN n TO other; INSERT INTO t VALUES (3, 3)""")
    server.run(backup + server.script("app.t", **change))
    assert server.rows("t", "other") == ["other\t5", "t\t3\t3"]
    assert server.run("SHOW TABLES FROM app").split() == ["other", "t"]
    server.run(backup + server.script("app.t", **server.record(backup)))
    assert server.rows("t", "other") == ["other\t5", "t\t1"]

    server.run("USE app; CREATE TABLE child (id INT, FOREIGN KEY (id) REFERENCES t (id))")
    change = server.record("USE app; SET foreign_key_checks = 0; DROP TABLE t")
    server.run("CREATE TABLE app.t (id INT PRIMARY KEY);" + server.script("app.t", **change))
    assert server.run("SHOW TABLES FROM app").split() == ["child", "other"]

    for swap in [
        "RENAME TABLE t TO old, other TO t",
        "DROP TABLE t; ALTER TABLE other ADD INDEX (id), RENAME TO app.t",
        "DROP TABLE t; CREATE TABLE t LIKE other",
    ]:
        server.run(backup)
        change = server.record(f"USE app; {swap}; INSERT INTO t VALUES (9)")
        final = server.rows("t")
        with pytest.raises(bs.FormatError, match=r"involves other tables than app\.t"):
            server.script("app.t", **change)
        server.run(backup + server.script(**change))
        assert server.rows("t") == final


def test_redo_runs_ddl_as_its_session_did(server):
    own = {
        "mysql": b"SET default_collation_for_utf8mb4 = utf8mb4_general_ci;",
        "mariadb": b"""SET sql_if_exists = 1, check_constraint_checks = 0;
            RENAME TABLE absent TO gone; ALTER TABLE t ADD CHECK (name = '');
            ALTER TABLE t DROP CONSTRAINT CONSTRAINT_1; SET check_constraint_checks = 1;""",
    }
    server.run(
        b"""USE app; CREATE TABLE t (name VARCHAR(9)); INSERT INTO t VALUES ('a'), ('b'), ('c');
        SET auto_increment_increment = 10, auto_increment_offset = 3, lc_time_names = de_DE;
        ALTER TABLE t ADD id INT AUTO_INCREMENT PRIMARY KEY; DELETE FROM t WHERE name = 'b';
        ALTER TABLE t ADD bytes VARBINARY(9) DEFAULT _binary'\xfe\xff';
        ALTER TABLE t ADD slashes VARBINARY(9) DEFAULT '\\0*/\\\\;\r';
        ALTER TABLE t ADD month VARCHAR(20) DEFAULT (MONTHNAME('2020-03-01'));
        SET NAMES latin1; ALTER TABLE t ADD `\xe9` VARBINARY(9) DEFAULT '\xe9';
        SET NAMES utf8mb4, collation_connection = latin1_bin;
        ALTER TABLE t ADD converted VARBINARY(9) DEFAULT '\xc3\xa9'; SET NAMES utf8mb4;
        SET explicit_defaults_for_timestamp = 0, time_zone = '+05:00';
        ALTER TABLE t ADD stamp TIMESTAMP DEFAULT '2020-01-01 00:00:00';"""
        + own[server.kind]
        + b"CREATE TABLE words (word VARCHAR(9) PRIMARY KEY) CHARSET utf8mb4;"
    )
    state = """USE app; SHOW CREATE TABLE words; SELECT COLUMN_NAME, IS_NULLABLE FROM
        information_schema.COLUMNS WHERE TABLE_SCHEMA = 'app' ORDER BY 1; SELECT name, id, month,
        stamp, HEX(bytes), HEX(slashes), HEX(`é`), HEX(converted) FROM t"""
    final = server.run(state)
    server.run("DROP DATABASE app;" + server.script())
    assert server.run(state) == final
    if server.kind == "mariadb":  # MySQL itself refuses to log this
        change = server.record("ALTER TABLE app.t ADD token CHAR(36) DEFAULT (UUID())")
        with pytest.raises(bs.FormatError, match="values that the log lacks"):
            server.script(**change)


def test_undo_keeps_the_types_inside_json(server):
    if server.kind == "mariadb":
        pytest.skip("MariaDB stores JSON as text")
    values = ["CAST(5 AS UNSIGNED)", "5", "-5", "4294967295", "4294967296", "~0", "TRUE", "1.50"]
    values += ["CAST(4294967295 AS UNSIGNED)", "CAST(4294967296 AS UNSIGNED)", "-4294967297"]
    values += ["X'ff'", "bits", "fixed", "small", "medium", "large", "empty_blob"]
    documents = [
        form.format(value)
        for value in values
        for form in ("CAST({} AS JSON)", "JSON_ARRAY({})", "JSON_ARRAY({}, CURDATE())")
    ]
    server.run(f"""USE app; CREATE TABLE t (id SERIAL, doc JSON); CREATE TABLE source (bits BIT(9),
        fixed BINARY(3), small BLOB, medium MEDIUMBLOB, large LONGBLOB, empty_blob BLOB,
        tiny TINYBLOB); INSERT INTO source VALUES (257, X'fe', X'fd00', X'fc', X'fb', '', X'fa');
        {" ".join(f"INSERT INTO t (doc) SELECT {each} FROM source;" for each in documents)}""")
    state = "SELECT JSON_TYPE(doc->'$[0]'), CAST(doc AS CHAR) FROM app.t"
    original = sorted(server.run(state).splitlines())
    change = server.record("USE app; UPDATE t SET doc = JSON_ARRAY(doc); DELETE FROM t")
    server.run(server.script(**change, undo=True))
    assert sorted(server.run(state).splitlines()) == original
    undo = server.script(**server.record("INSERT INTO app.t VALUES (999, '[1]')"), undo=True)
    server.run("DELETE FROM app.t WHERE id = 999; INSERT INTO app.t VALUES (999, '[1.0]')")
    check_stops(server, undo, "conflict", "t")
    change = server.record("USE app; INSERT INTO t (doc) SELECT JSON_ARRAY(tiny) FROM source")
    with pytest.raises(bs.FormatError, match="TINYBLOB"):
        server.script(**change)
