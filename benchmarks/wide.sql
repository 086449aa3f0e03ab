-- Few large transactions on wide rows of numbers and long text, with no names in the table maps.
SET time_zone='+00:00';
RESET BINARY LOGS AND GTIDS;
SET GLOBAL binlog_row_metadata=MINIMAL;
CREATE DATABASE lab CHARACTER SET utf8mb4;
USE lab;
CREATE TABLE samples (id INT PRIMARY KEY, a INT, b BIGINT, c SMALLINT, d TINYINT, e INT UNSIGNED, f MEDIUMINT, g DOUBLE, h DECIMAL(30,10), flags SET('x','y','z'), at TIMESTAMP(3) NULL, took TIME(2), place VARCHAR(30) CHARACTER SET latin1, note TEXT);
SET cte_max_recursion_depth=5000;
DELIMITER //
CREATE PROCEDURE work()
BEGIN
  DECLARE i INT DEFAULT 0;
  WHILE i<200 DO
    INSERT INTO samples WITH RECURSIVE s(n) AS (SELECT i*2000 UNION ALL SELECT n+1 FROM s WHERE n<i*2000+1999)
      SELECT n,n*7,-CRC32(n)*1000,n%30000,n%100,CRC32(n+1),n%8000000,RAND(n),CRC32(n+2)/7,n%8,FROM_UNIXTIME(1.7e9+n/8),SEC_TO_TIME(n/100),IF(n%50,CONCAT('site ',n%900),'Zürich'),IF(n%3,NULL,REPEAT(MD5(n),n%20)) FROM s;
    UPDATE samples SET a=a+1, g=g*2 WHERE id BETWEEN i*2000 AND i*2000+899;
    SET i=i+1;
  END WHILE;
END//
DELIMITER ;
CALL work();
FLUSH BINARY LOGS;
