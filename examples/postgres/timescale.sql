-- Makes `readings` a TimescaleDB hypertable, whose unique indexes must all hold its time.
CREATE EXTENSION IF NOT EXISTS timescaledb;
ALTER TABLE readings DROP CONSTRAINT readings_pkey, ADD PRIMARY KEY (_event_id, _time);
SELECT create_hypertable('readings', '_time', migrate_data => true);
