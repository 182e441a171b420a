BEGIN TRANSACTION;
CREATE TABLE access_log (
	id INTEGER NOT NULL,
	at DATETIME NOT NULL,
	account TEXT NOT NULL,
	address TEXT NOT NULL,
	event TEXT NOT NULL,
	case_id INTEGER,
	study_digest TEXT,
	CONSTRAINT pk_access_log PRIMARY KEY (id)
);
CREATE TABLE accounts (
	name TEXT NOT NULL,
	role TEXT NOT NULL,
	password_hash TEXT,
	created_at DATETIME NOT NULL,
	CONSTRAINT pk_accounts PRIMARY KEY (name)
);
CREATE TABLE alerts (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
	study TEXT NOT NULL,
	cause TEXT NOT NULL,
	file_id INTEGER,
	station TEXT NOT NULL,
	body_part TEXT NOT NULL,
	reason TEXT NOT NULL,
	seen_at DATETIME NOT NULL,
	raised_at DATETIME,
	closed_as TEXT,
	closed_by TEXT,
	closed_at DATETIME,
	CONSTRAINT uq_alerts_study UNIQUE (study, cause),
	CONSTRAINT fk_alerts_file_id FOREIGN KEY(file_id) REFERENCES files (id) ON DELETE SET NULL
);
CREATE TABLE arrivals (
	file_id INTEGER NOT NULL,
	received_at DATETIME NOT NULL,
	CONSTRAINT pk_arrivals PRIMARY KEY (file_id),
	CONSTRAINT fk_arrivals_file_id FOREIGN KEY(file_id) REFERENCES files (id) ON DELETE CASCADE
);
CREATE TABLE changes (
	id INTEGER NOT NULL,
	file_id INTEGER,
	study_instance_uid TEXT,
	sop_instance_uid TEXT,
	CONSTRAINT pk_changes PRIMARY KEY (id)
);
CREATE TABLE decisions (
	id INTEGER NOT NULL,
	location BLOB NOT NULL,
	study_instance_uid TEXT NOT NULL,
	sop_instance_uid TEXT NOT NULL,
	stamp TEXT NOT NULL,
	evidence TEXT NOT NULL,
	action TEXT NOT NULL,
	side TEXT,
	person TEXT NOT NULL,
	reason TEXT NOT NULL,
	at DATETIME NOT NULL,
	CONSTRAINT pk_decisions PRIMARY KEY (id)
);
INSERT INTO "decisions" VALUES(1,X'2F6578706F72742F7665746F6564','1.1','3.1','1','6b73c3bf60c7b895e327c0038c733225','reject',NULL,'QA','vetoed in sample 1','2027-01-02 09:43:05.980485');
CREATE TABLE deliveries (
	alert_id INTEGER NOT NULL,
	destination TEXT NOT NULL,
	due_at DATETIME NOT NULL,
	in_digest BOOLEAN NOT NULL,
	delivered_at DATETIME,
	CONSTRAINT pk_deliveries PRIMARY KEY (alert_id, destination),
	CONSTRAINT fk_deliveries_alert_id FOREIGN KEY(alert_id) REFERENCES alerts (id) ON DELETE CASCADE
);
CREATE TABLE facts (
	name TEXT NOT NULL,
	value BLOB NOT NULL,
	CONSTRAINT pk_facts PRIMARY KEY (name)
);
INSERT INTO "facts" VALUES('rules',X'2642A52A17F41CB2B82D020970188CE6935B4B8FEC7250CD51F52AB6777A6257');
CREATE TABLE files (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
	location BLOB NOT NULL,
	scan_id INTEGER NOT NULL,
	stamp TEXT NOT NULL,
	examined_with TEXT,
	kind TEXT,
	study_instance_uid TEXT,
	sop_instance_uid TEXT,
	header TEXT,
	reading TEXT,
	error TEXT,
	CONSTRAINT uq_files_location UNIQUE (location),
	CONSTRAINT fk_files_scan_id FOREIGN KEY(scan_id) REFERENCES scans (id)
);
INSERT INTO "files" VALUES(1,X'2F6578706F72742F7665746F6564',1,'1','by hand','dicom','1.1','3.1','{"study_instance_uid":"1.1","series_instance_uid":"2.1.0.1","sop_instance_uid":"3.1","sop_class_uid":"","modality":"","station":"ROOM1","study_date":"","study_time":"","accession_number":"","for_processing":false,"out_of_scope":null,"body_part":"HAND","paired":true,"recorded":[],"described":[]}','{"markers":[{"side":"L","box":[265,690,310,740],"confidence":0.999,"mirrored":false,"source":"pixels","doubt":null}],"anatomy":{"body_part":"hand","limbs":"one","view":"frontal","surely_one_limb":true,"side":null,"side_confidence":0.0},"suspected":[]}',NULL);
INSERT INTO "files" VALUES(2,X'2F6578706F72742F7769746868656C64',1,'1','by hand','dicom','1.2','3.2','{"study_instance_uid":"1.2","series_instance_uid":"2.2.0.2","sop_instance_uid":"3.2","sop_class_uid":"","modality":"","station":"ROOM1","study_date":"","study_time":"","accession_number":"","for_processing":false,"out_of_scope":null,"body_part":"HAND","paired":true,"recorded":[],"described":[]}','{"markers":[{"side":"R","box":[265,690,310,740],"confidence":0.999,"mirrored":false,"source":"pixels","doubt":null}],"anatomy":{"body_part":"hand","limbs":"one","view":"frontal","surely_one_limb":true,"side":null,"side_confidence":0.0},"suspected":[]}',NULL);
INSERT INTO "files" VALUES(3,X'2F6578706F72742F6175746F6D61746963',1,'1','by hand','dicom','1.3','3.3','{"study_instance_uid":"1.3","series_instance_uid":"2.3.0.3","sop_instance_uid":"3.3","sop_class_uid":"","modality":"","station":"ROOM2","study_date":"","study_time":"","accession_number":"","for_processing":false,"out_of_scope":null,"body_part":"HAND","paired":true,"recorded":[],"described":[]}','{"markers":[{"side":"L","box":[265,690,310,740],"confidence":0.999,"mirrored":false,"source":"pixels","doubt":null}],"anatomy":{"body_part":"hand","limbs":"one","view":"frontal","surely_one_limb":true,"side":null,"side_confidence":0.0},"suspected":[]}',NULL);
CREATE TABLE findings (
	file_id INTEGER NOT NULL,
	verdict TEXT NOT NULL,
	proposal TEXT,
	automatic BOOLEAN NOT NULL,
	reason TEXT NOT NULL,
	recorded TEXT,
	described TEXT,
	marker TEXT,
	confidence FLOAT NOT NULL,
	markers TEXT NOT NULL,
	mirrored BOOLEAN NOT NULL,
	study_side TEXT,
	body_part TEXT,
	limbs TEXT,
	station TEXT NOT NULL,
	study_date TEXT NOT NULL,
	accession_number TEXT NOT NULL,
	status TEXT,
	failed_sample INTEGER,
	CONSTRAINT pk_findings PRIMARY KEY (file_id),
	CONSTRAINT fk_findings_file_id FOREIGN KEY(file_id) REFERENCES files (id) ON DELETE CASCADE
);
INSERT INTO "findings" VALUES(1,'missing','L',0,'No side is recorded and the marker reads left; a person must approve it, because sample 1 failed its check.',NULL,NULL,'L',0.999,'[{"side":"L","box":[265,690,310,740],"confidence":0.999,"mirrored":false,"source":"pixels","doubt":null}]',0,'L','HAND','one','ROOM1','','','rejected',1);
INSERT INTO "findings" VALUES(2,'missing','R',0,'No side is recorded and the marker reads right; a person must approve it, because sample 1 failed its check.',NULL,NULL,'R',0.999,'[{"side":"R","box":[265,690,310,740],"confidence":0.999,"mirrored":false,"source":"pixels","doubt":null}]',0,'R','HAND','one','ROOM1','','',NULL,1);
INSERT INTO "findings" VALUES(3,'missing','L',1,'No side is recorded and the marker reads left; it is safe to fill in automatically.',NULL,NULL,'L',0.999,'[{"side":"L","box":[265,690,310,740],"confidence":0.999,"mirrored":false,"source":"pixels","doubt":null}]',0,'L','HAND','one','ROOM2','','',NULL,NULL);
CREATE TABLE journal (
	id INTEGER NOT NULL,
	run_id INTEGER NOT NULL,
	batch TEXT NOT NULL,
	state TEXT NOT NULL,
	path BLOB NOT NULL,
	source BLOB NOT NULL,
	source_stamp TEXT NOT NULL,
	location BLOB NOT NULL,
	stamp TEXT NOT NULL,
	created BOOLEAN NOT NULL,
	study_instance_uid TEXT NOT NULL,
	series_instance_uid TEXT NOT NULL,
	sop_instance_uid TEXT NOT NULL,
	side TEXT,
	decision_id INTEGER,
	"before" TEXT NOT NULL,
	"after" TEXT NOT NULL,
	patch TEXT NOT NULL,
	old_digest TEXT NOT NULL,
	new_digest TEXT NOT NULL,
	undone_by INTEGER,
	CONSTRAINT pk_journal PRIMARY KEY (id),
	CONSTRAINT fk_journal_run_id FOREIGN KEY(run_id) REFERENCES runs (id),
	CONSTRAINT fk_journal_decision_id FOREIGN KEY(decision_id) REFERENCES decisions (id),
	CONSTRAINT fk_journal_undone_by FOREIGN KEY(undone_by) REFERENCES runs (id)
);
CREATE TABLE monthly_counts (
	month TEXT NOT NULL,
	station TEXT NOT NULL,
	body_part TEXT NOT NULL,
	conflicts INTEGER NOT NULL,
	to_confirm INTEGER NOT NULL,
	automatic INTEGER NOT NULL,
	unmarked INTEGER NOT NULL,
	ok INTEGER NOT NULL,
	unreadable INTEGER NOT NULL,
	not_applicable INTEGER NOT NULL,
	mirrored INTEGER NOT NULL,
	no_marker INTEGER NOT NULL,
	CONSTRAINT pk_monthly_counts PRIMARY KEY (month, station, body_part)
);
INSERT INTO "monthly_counts" VALUES('','ROOM1','HAND',0,2,0,0,0,0,0,0,0);
INSERT INTO "monthly_counts" VALUES('','ROOM2','HAND',0,0,1,0,0,0,0,0,0);
CREATE TABLE passes (
	id INTEGER NOT NULL,
	digest TEXT NOT NULL,
	account TEXT NOT NULL,
	kind TEXT NOT NULL,
	created_at DATETIME NOT NULL,
	used_at DATETIME NOT NULL,
	expires_at DATETIME NOT NULL,
	CONSTRAINT pk_passes PRIMARY KEY (id),
	CONSTRAINT uq_passes_digest UNIQUE (digest),
	CONSTRAINT fk_passes_account FOREIGN KEY(account) REFERENCES accounts (name) ON DELETE CASCADE
);
CREATE TABLE runs (
	id INTEGER NOT NULL,
	action TEXT NOT NULL,
	request TEXT NOT NULL,
	destination TEXT,
	undoes INTEGER,
	started_at DATETIME NOT NULL,
	finished_at DATETIME,
	CONSTRAINT pk_runs PRIMARY KEY (id)
);
CREATE TABLE sample_events (
	id INTEGER NOT NULL,
	sample_id INTEGER NOT NULL,
	state TEXT NOT NULL,
	person TEXT NOT NULL,
	note TEXT NOT NULL,
	at DATETIME NOT NULL,
	CONSTRAINT pk_sample_events PRIMARY KEY (id),
	CONSTRAINT fk_sample_events_sample_id FOREIGN KEY(sample_id) REFERENCES samples (id)
);
INSERT INTO "sample_events" VALUES(1,1,'failed','QA','','2027-01-02 09:43:05.988882');
INSERT INTO "sample_events" VALUES(2,1,'explained','QA','marker replaced','2027-01-02 09:43:06.071671');
CREATE TABLE sampled (
	sample_id INTEGER NOT NULL,
	number INTEGER NOT NULL,
	location BLOB NOT NULL,
	study_instance_uid TEXT NOT NULL,
	sop_instance_uid TEXT NOT NULL,
	side TEXT NOT NULL,
	wrong BOOLEAN DEFAULT 0 NOT NULL,
	CONSTRAINT pk_sampled PRIMARY KEY (sample_id, number),
	CONSTRAINT fk_sampled_sample_id FOREIGN KEY(sample_id) REFERENCES samples (id)
);
INSERT INTO "sampled" VALUES(1,1,X'2F6578706F72742F7665746F6564','1.1','3.1','L',1);
CREATE TABLE samples (
	id INTEGER NOT NULL,
	population INTEGER NOT NULL,
	drawn_at DATETIME NOT NULL,
	checked_by TEXT,
	checked_at DATETIME,
	filters TEXT,
	CONSTRAINT pk_samples PRIMARY KEY (id)
);
INSERT INTO "samples" VALUES(1,2,'2027-01-02 09:43:05.680037','QA','2027-01-02 09:43:06.006242','{"station": "ROOM1", "body_part": null, "since": null, "until": null, "accession_number": null}');
CREATE TABLE scans (
	id INTEGER NOT NULL,
	root BLOB NOT NULL,
	given BLOB NOT NULL,
	started_at DATETIME NOT NULL,
	finished_at DATETIME,
	CONSTRAINT pk_scans PRIMARY KEY (id)
);
INSERT INTO "scans" VALUES(1,X'2F6578706F7274',X'2F6578706F7274','2027-01-02 09:43:05.506597','2027-01-02 09:43:05.520894');
CREATE TABLE sidemark_version (
	version_num VARCHAR(32) NOT NULL,
	PRIMARY KEY (version_num)
);
INSERT INTO "sidemark_version" VALUES('6');
CREATE TABLE stale (
	file_id INTEGER NOT NULL,
	CONSTRAINT pk_stale PRIMARY KEY (file_id),
	CONSTRAINT fk_stale_file_id FOREIGN KEY(file_id) REFERENCES files (id) ON DELETE CASCADE
);
CREATE TABLE state_markers (
	id INTEGER NOT NULL,
	file_id INTEGER NOT NULL,
	sop_instance_uid TEXT NOT NULL,
	marker TEXT NOT NULL,
	CONSTRAINT pk_state_markers PRIMARY KEY (id),
	CONSTRAINT fk_state_markers_file_id FOREIGN KEY(file_id) REFERENCES files (id) ON DELETE CASCADE
);
CREATE TABLE station_events (
	id INTEGER NOT NULL,
	station TEXT NOT NULL,
	held BOOLEAN NOT NULL,
	side TEXT,
	person TEXT,
	note TEXT NOT NULL,
	at DATETIME NOT NULL,
	CONSTRAINT pk_station_events PRIMARY KEY (id)
);
CREATE TABLE stations (
	name TEXT NOT NULL,
	left_studies INTEGER NOT NULL,
	right_studies INTEGER NOT NULL,
	CONSTRAINT pk_stations PRIMARY KEY (name)
);
INSERT INTO "stations" VALUES('ROOM1',1,1);
INSERT INTO "stations" VALUES('ROOM2',1,0);
CREATE TABLE study_patients (
	study_instance_uid TEXT NOT NULL,
	digest TEXT NOT NULL,
	CONSTRAINT pk_study_patients PRIMARY KEY (study_instance_uid, digest)
);
CREATE TABLE votes (
	file_id INTEGER NOT NULL,
	station TEXT NOT NULL,
	side TEXT,
	CONSTRAINT pk_votes PRIMARY KEY (file_id),
	CONSTRAINT fk_votes_file_id FOREIGN KEY(file_id) REFERENCES files (id) ON DELETE CASCADE
);
INSERT INTO "votes" VALUES(1,'ROOM1','L');
INSERT INTO "votes" VALUES(2,'ROOM1','R');
INSERT INTO "votes" VALUES(3,'ROOM2','L');
CREATE INDEX ix_station_events_station ON station_events (station);
CREATE INDEX ix_decisions_location ON decisions (location);
CREATE INDEX ix_decisions_study_instance_uid ON decisions (study_instance_uid);
CREATE INDEX ix_decisions_sop_instance_uid ON decisions (sop_instance_uid);
CREATE INDEX ix_files_study_instance_uid ON files (study_instance_uid);
CREATE INDEX ix_files_sop_instance_uid ON files (sop_instance_uid);
CREATE INDEX ix_files_scan_id ON files (scan_id);
CREATE INDEX ix_journal_batch ON journal (batch);
CREATE INDEX ix_journal_decision_id ON journal (decision_id);
CREATE INDEX ix_journal_state ON journal (state);
CREATE INDEX ix_journal_run_id ON journal (run_id, state);
CREATE INDEX ix_journal_source ON journal (source);
CREATE INDEX ix_journal_study_instance_uid ON journal (study_instance_uid);
CREATE INDEX ix_arrivals_received_at ON arrivals (received_at);
CREATE INDEX ix_state_markers_file_id ON state_markers (file_id);
CREATE INDEX ix_state_markers_sop_instance_uid ON state_markers (sop_instance_uid);
CREATE INDEX ix_findings_worklist ON findings (verdict, automatic, study_date, file_id, station, body_part, status);
CREATE INDEX ix_findings_station ON findings (station);
CREATE INDEX ix_findings_rates ON findings (substr(study_date, 1, 7), station, body_part, study_date, verdict, automatic, marker, mirrored);
CREATE INDEX ix_findings_body_part ON findings (body_part);
CREATE INDEX ix_findings_status ON findings (status, study_date, file_id);
CREATE INDEX ix_findings_accession_number ON findings (accession_number, verdict, automatic, study_date, file_id);
CREATE INDEX ix_votes_station ON votes (station, side);
CREATE INDEX ix_alerts_file_id ON alerts (file_id);
CREATE INDEX ix_alerts_raised_at ON alerts (raised_at);
CREATE INDEX ix_alerts_open ON alerts (closed_as, id, raised_at);
CREATE INDEX ix_deliveries_pending ON deliveries (delivered_at, destination, due_at);
CREATE TRIGGER files_insert AFTER INSERT ON files BEGIN INSERT INTO changes (file_id, study_instance_uid, sop_instance_uid) SELECT NEW.id, NEW.study_instance_uid, NEW.sop_instance_uid WHERE coalesce(NEW.study_instance_uid, NEW.header) IS NOT NULL; END;
CREATE TRIGGER files_delete AFTER DELETE ON files BEGIN INSERT INTO changes (file_id, study_instance_uid, sop_instance_uid) SELECT OLD.id, OLD.study_instance_uid, OLD.sop_instance_uid WHERE coalesce(OLD.study_instance_uid, OLD.header) IS NOT NULL; END;
CREATE TRIGGER files_update AFTER UPDATE ON files BEGIN INSERT INTO changes (file_id, study_instance_uid, sop_instance_uid) SELECT OLD.id, OLD.study_instance_uid, OLD.sop_instance_uid WHERE coalesce(OLD.study_instance_uid, OLD.header) IS NOT NULL AND (OLD.stamp IS NOT NEW.stamp OR OLD.kind IS NOT NEW.kind OR OLD.study_instance_uid IS NOT NEW.study_instance_uid OR OLD.sop_instance_uid IS NOT NEW.sop_instance_uid OR OLD.header IS NOT NEW.header OR OLD.reading IS NOT NEW.reading OR OLD.error IS NOT NEW.error); INSERT INTO changes (file_id, study_instance_uid, sop_instance_uid) SELECT NEW.id, NEW.study_instance_uid, NEW.sop_instance_uid WHERE coalesce(NEW.study_instance_uid, NEW.header) IS NOT NULL AND ((OLD.stamp IS NOT NEW.stamp OR OLD.kind IS NOT NEW.kind OR OLD.study_instance_uid IS NOT NEW.study_instance_uid OR OLD.sop_instance_uid IS NOT NEW.sop_instance_uid OR OLD.header IS NOT NEW.header OR OLD.reading IS NOT NEW.reading OR OLD.error IS NOT NEW.error) OR OLD.scan_id != NEW.scan_id AND NOT EXISTS (
    SELECT 1 FROM scans earlier, scans later WHERE earlier.id = OLD.scan_id
    AND later.id = NEW.scan_id AND earlier.root = later.root AND earlier.finished_at IS NOT NULL)); END;
CREATE TRIGGER markers_insert AFTER INSERT ON state_markers BEGIN INSERT INTO changes (file_id, study_instance_uid, sop_instance_uid) SELECT NULL, NULL, NEW.sop_instance_uid; END;
CREATE TRIGGER markers_delete AFTER DELETE ON state_markers BEGIN INSERT INTO changes (file_id, study_instance_uid, sop_instance_uid) SELECT NULL, NULL, OLD.sop_instance_uid; END;
CREATE TRIGGER findings_insert AFTER INSERT ON findings BEGIN INSERT INTO monthly_counts (month, station, body_part, conflicts, to_confirm, automatic, unmarked, ok, unreadable, not_applicable, mirrored, no_marker) SELECT substr(study_date, 1, 7), station, coalesce(body_part, ''), +count(*) FILTER (WHERE verdict = 'conflict'), +count(*) FILTER (WHERE verdict = 'missing' AND NOT automatic), +count(*) FILTER (WHERE automatic), +count(*) FILTER (WHERE verdict = 'unmarked'), +count(*) FILTER (WHERE verdict = 'ok'), +count(*) FILTER (WHERE verdict = 'unreadable'), +count(*) FILTER (WHERE verdict = 'not_applicable'), +count(*) FILTER (WHERE mirrored AND verdict NOT IN ('unreadable', 'not_applicable')), +count(*) FILTER (WHERE marker IS NULL AND verdict NOT IN ('unreadable', 'not_applicable')) FROM (SELECT NEW.study_date AS study_date, NEW.station AS station, NEW.body_part AS body_part, NEW.verdict AS verdict, NEW.automatic AS automatic, NEW.mirrored AS mirrored, NEW.marker AS marker) WHERE true GROUP BY 1, 2, 3 ON CONFLICT (month, station, body_part) DO UPDATE SET conflicts = monthly_counts.conflicts + excluded.conflicts, to_confirm = monthly_counts.to_confirm + excluded.to_confirm, automatic = monthly_counts.automatic + excluded.automatic, unmarked = monthly_counts.unmarked + excluded.unmarked, ok = monthly_counts.ok + excluded.ok, unreadable = monthly_counts.unreadable + excluded.unreadable, not_applicable = monthly_counts.not_applicable + excluded.not_applicable, mirrored = monthly_counts.mirrored + excluded.mirrored, no_marker = monthly_counts.no_marker + excluded.no_marker; END;
CREATE TRIGGER findings_delete AFTER DELETE ON findings BEGIN INSERT INTO monthly_counts (month, station, body_part, conflicts, to_confirm, automatic, unmarked, ok, unreadable, not_applicable, mirrored, no_marker) SELECT substr(study_date, 1, 7), station, coalesce(body_part, ''), -count(*) FILTER (WHERE verdict = 'conflict'), -count(*) FILTER (WHERE verdict = 'missing' AND NOT automatic), -count(*) FILTER (WHERE automatic), -count(*) FILTER (WHERE verdict = 'unmarked'), -count(*) FILTER (WHERE verdict = 'ok'), -count(*) FILTER (WHERE verdict = 'unreadable'), -count(*) FILTER (WHERE verdict = 'not_applicable'), -count(*) FILTER (WHERE mirrored AND verdict NOT IN ('unreadable', 'not_applicable')), -count(*) FILTER (WHERE marker IS NULL AND verdict NOT IN ('unreadable', 'not_applicable')) FROM (SELECT OLD.study_date AS study_date, OLD.station AS station, OLD.body_part AS body_part, OLD.verdict AS verdict, OLD.automatic AS automatic, OLD.mirrored AS mirrored, OLD.marker AS marker) WHERE true GROUP BY 1, 2, 3 ON CONFLICT (month, station, body_part) DO UPDATE SET conflicts = monthly_counts.conflicts + excluded.conflicts, to_confirm = monthly_counts.to_confirm + excluded.to_confirm, automatic = monthly_counts.automatic + excluded.automatic, unmarked = monthly_counts.unmarked + excluded.unmarked, ok = monthly_counts.ok + excluded.ok, unreadable = monthly_counts.unreadable + excluded.unreadable, not_applicable = monthly_counts.not_applicable + excluded.not_applicable, mirrored = monthly_counts.mirrored + excluded.mirrored, no_marker = monthly_counts.no_marker + excluded.no_marker; END;
CREATE TRIGGER findings_update AFTER UPDATE OF study_date, station, body_part, verdict, automatic, mirrored, marker ON findings BEGIN INSERT INTO monthly_counts (month, station, body_part, conflicts, to_confirm, automatic, unmarked, ok, unreadable, not_applicable, mirrored, no_marker) SELECT substr(study_date, 1, 7), station, coalesce(body_part, ''), -count(*) FILTER (WHERE verdict = 'conflict'), -count(*) FILTER (WHERE verdict = 'missing' AND NOT automatic), -count(*) FILTER (WHERE automatic), -count(*) FILTER (WHERE verdict = 'unmarked'), -count(*) FILTER (WHERE verdict = 'ok'), -count(*) FILTER (WHERE verdict = 'unreadable'), -count(*) FILTER (WHERE verdict = 'not_applicable'), -count(*) FILTER (WHERE mirrored AND verdict NOT IN ('unreadable', 'not_applicable')), -count(*) FILTER (WHERE marker IS NULL AND verdict NOT IN ('unreadable', 'not_applicable')) FROM (SELECT OLD.study_date AS study_date, OLD.station AS station, OLD.body_part AS body_part, OLD.verdict AS verdict, OLD.automatic AS automatic, OLD.mirrored AS mirrored, OLD.marker AS marker) WHERE true GROUP BY 1, 2, 3 ON CONFLICT (month, station, body_part) DO UPDATE SET conflicts = monthly_counts.conflicts + excluded.conflicts, to_confirm = monthly_counts.to_confirm + excluded.to_confirm, automatic = monthly_counts.automatic + excluded.automatic, unmarked = monthly_counts.unmarked + excluded.unmarked, ok = monthly_counts.ok + excluded.ok, unreadable = monthly_counts.unreadable + excluded.unreadable, not_applicable = monthly_counts.not_applicable + excluded.not_applicable, mirrored = monthly_counts.mirrored + excluded.mirrored, no_marker = monthly_counts.no_marker + excluded.no_marker; INSERT INTO monthly_counts (month, station, body_part, conflicts, to_confirm, automatic, unmarked, ok, unreadable, not_applicable, mirrored, no_marker) SELECT substr(study_date, 1, 7), station, coalesce(body_part, ''), +count(*) FILTER (WHERE verdict = 'conflict'), +count(*) FILTER (WHERE verdict = 'missing' AND NOT automatic), +count(*) FILTER (WHERE automatic), +count(*) FILTER (WHERE verdict = 'unmarked'), +count(*) FILTER (WHERE verdict = 'ok'), +count(*) FILTER (WHERE verdict = 'unreadable'), +count(*) FILTER (WHERE verdict = 'not_applicable'), +count(*) FILTER (WHERE mirrored AND verdict NOT IN ('unreadable', 'not_applicable')), +count(*) FILTER (WHERE marker IS NULL AND verdict NOT IN ('unreadable', 'not_applicable')) FROM (SELECT NEW.study_date AS study_date, NEW.station AS station, NEW.body_part AS body_part, NEW.verdict AS verdict, NEW.automatic AS automatic, NEW.mirrored AS mirrored, NEW.marker AS marker) WHERE true GROUP BY 1, 2, 3 ON CONFLICT (month, station, body_part) DO UPDATE SET conflicts = monthly_counts.conflicts + excluded.conflicts, to_confirm = monthly_counts.to_confirm + excluded.to_confirm, automatic = monthly_counts.automatic + excluded.automatic, unmarked = monthly_counts.unmarked + excluded.unmarked, ok = monthly_counts.ok + excluded.ok, unreadable = monthly_counts.unreadable + excluded.unreadable, not_applicable = monthly_counts.not_applicable + excluded.not_applicable, mirrored = monthly_counts.mirrored + excluded.mirrored, no_marker = monthly_counts.no_marker + excluded.no_marker; END;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('files',3);
COMMIT;
