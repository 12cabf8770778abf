-- Loads readings, indexes them, and asks for joins and groups.
PRAGMA temp_store = memory;
CREATE TABLE station(id INTEGER PRIMARY KEY, name TEXT, height INTEGER);
CREATE TABLE reading(station INTEGER, day INTEGER, warmth INTEGER, rain INTEGER);

WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 199)
INSERT INTO station SELECT i, printf('post %x', i * 2654435761 % 65521), i * i % 1900 FROM n;
WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 119999)
INSERT INTO reading SELECT i * 7 % 200, i / 200, i * i % 397 - 90, max(0, i * 7919 % 101 - 60) FROM n;
CREATE INDEX by_station ON reading(station, day);

SELECT height / 300, count(*), sum(rain), min(warmth) FROM reading JOIN station ON id = station GROUP BY 1;
SELECT name, count(*) FROM reading AS today
  JOIN reading AS before ON before.station = today.station AND before.day = today.day - 1
  JOIN station ON id = today.station
  WHERE today.warmth > before.warmth + 100 GROUP BY name ORDER BY 2 DESC, 1 LIMIT 5;
UPDATE reading SET rain = rain + 1 WHERE warmth % 5 = 0;
SELECT day, count(DISTINCT warmth), sum(rain) FROM reading GROUP BY day ORDER BY 3 DESC, 1 LIMIT 5;
