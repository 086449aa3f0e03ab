-- The source has binlog_checksum=NONE, and the replica max_relay_log_size=4096.
-- With SOURCE_AUTO_POSITION=1, the replica stopped at row 5, which exceeded its
-- replica_max_allowed_packet. After a restart, it got that transaction again.
CREATE DATABASE app;
USE app;
CREATE TABLE notes (id INT PRIMARY KEY, body TEXT) CHARSET utf8mb4;
INSERT INTO notes VALUES (1, REPEAT('b', 500));
INSERT INTO notes VALUES (2, REPEAT('c', 500));
BEGIN;
INSERT INTO notes VALUES (3, REPEAT('d', 500));
INSERT INTO notes VALUES (4, REPEAT('e', 500));
INSERT INTO notes VALUES (5, REPEAT('f', 20000));
COMMIT;
INSERT INTO notes VALUES (20, REPEAT('u', 500));
INSERT INTO notes VALUES (21, REPEAT('v', 500));
SET GLOBAL binlog_checksum = CRC32;
BEGIN;
INSERT INTO notes VALUES (22, REPEAT('w', 500));
INSERT INTO notes VALUES (23, REPEAT('x', 500));
DELETE FROM notes WHERE id = 2;
COMMIT;
INSERT INTO notes VALUES (30, REPEAT('e', 500));
