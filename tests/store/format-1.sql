BEGIN TRANSACTION;
CREATE TABLE files (
	id INTEGER NOT NULL,
	location BLOB NOT NULL,
	scan_id INTEGER NOT NULL,
	stamp TEXT NOT NULL,
	examined_with TEXT,
	kind TEXT,
	header TEXT,
	reading TEXT,
	error TEXT,
	study_instance_uid TEXT,
	sop_instance_uid TEXT,
	CONSTRAINT pk_files PRIMARY KEY (id),
	CONSTRAINT uq_files_location UNIQUE (location),
	CONSTRAINT fk_files_scan_id FOREIGN KEY(scan_id) REFERENCES scans (id)
);
INSERT INTO "files" VALUES(1,X'2F6578706F72742F616E6E6F7461746564',1,'1','by hand','dicom','{"study_instance_uid":"1.1","series_instance_uid":"2.1.0.1","sop_instance_uid":"3.1","sop_class_uid":"","modality":"","station":"ROOM1","study_date":"","accession_number":"","for_processing":false,"out_of_scope":null,"body_part":"HAND","paired":true,"recorded":[],"described":[]}','{"markers":[],"anatomy":{"body_part":"hand","limbs":"one","view":"frontal","surely_one_limb":true},"suspected":[]}',NULL,'1.1','3.1');
INSERT INTO "files" VALUES(2,X'2F6578706F72742F7374617465',1,'1','by hand','dicom','{"study_instance_uid":"1.1","series_instance_uid":"","sop_instance_uid":"","sop_class_uid":"","modality":"","station":"","study_date":"","accession_number":"","for_processing":false,"out_of_scope":"a presentation state","body_part":null,"paired":null,"recorded":[],"described":[]}',NULL,NULL,'1.1',NULL);
INSERT INTO "files" VALUES(3,X'2F6578706F72742F636F6E666C696374',1,'1','by hand','dicom','{"study_instance_uid":"1.2","series_instance_uid":"2.2.0.2","sop_instance_uid":"3.2","sop_class_uid":"","modality":"","station":"ROOM1","study_date":"2024-03-05","accession_number":"A2","for_processing":false,"out_of_scope":null,"body_part":"HAND","paired":true,"recorded":[{"field":"Image Laterality","side":"L"}],"described":[{"field":"Series Description","side":"both"}]}','{"markers":[{"side":"R","box":[265,690,310,740],"confidence":0.999,"mirrored":true,"source":"pixels","doubt":"cut_off"}],"anatomy":{"body_part":"hand","limbs":"one","view":"frontal","surely_one_limb":true},"suspected":[]}',NULL,'1.2','3.2');
INSERT INTO "files" VALUES(4,X'2F6578706F72742F64616D61676564',1,'1','by hand','dicom','{"study_instance_uid":"1.3","series_instance_uid":"2.3.0.3","sop_instance_uid":"3.3","sop_class_uid":"","modality":"","station":"ROOM1","study_date":"","accession_number":"","for_processing":false,"out_of_scope":null,"body_part":"HAND","paired":true,"recorded":[{"field":"Image Laterality","side":"unpaired"}],"described":[]}',NULL,'the pixel data is cut short','1.3','3.3');
INSERT INTO "files" VALUES(5,X'2F6578706F72742F68656C64',1,'1','by hand','dicom','{"study_instance_uid":"1.4","series_instance_uid":"2.4.0.4","sop_instance_uid":"3.4","sop_class_uid":"","modality":"","station":"ROOM2","study_date":"","accession_number":"","for_processing":false,"out_of_scope":null,"body_part":"HAND","paired":true,"recorded":[],"described":[]}','{"markers":[{"side":"L","box":[265,690,310,740],"confidence":0.999,"mirrored":false,"source":"pixels","doubt":null}],"anatomy":{"body_part":"hand","limbs":"one","view":"frontal","surely_one_limb":true},"suspected":[]}',NULL,'1.4','3.4');
INSERT INTO "files" VALUES(6,X'2F6578706F72742F7374726179',1,'1','by hand','stray',NULL,NULL,NULL,NULL,NULL);
CREATE TABLE findings (
	file_id INTEGER NOT NULL,
	verdict TEXT NOT NULL,
	reason TEXT NOT NULL,
	markers TEXT NOT NULL,
	study_date TEXT NOT NULL,
	accession_number TEXT NOT NULL,
	proposal TEXT,
	recorded TEXT,
	described TEXT,
	marker TEXT,
	study_side TEXT,
	body_part TEXT,
	limbs TEXT,
	automatic BOOLEAN NOT NULL,
	mirrored BOOLEAN NOT NULL,
	confidence FLOAT NOT NULL,
	station TEXT NOT NULL,
	CONSTRAINT pk_findings PRIMARY KEY (file_id),
	CONSTRAINT fk_findings_file_id FOREIGN KEY(file_id) REFERENCES files (id) ON DELETE CASCADE
);
INSERT INTO "findings" VALUES(1,'missing','No side is recorded and the annotation saved with the image reads right; it is safe to fill in automatically.','[{"side":"R","box":[265,690,310,740],"confidence":0.999,"mirrored":false,"source":"presentation_state","doubt":null}]','','','R',NULL,NULL,'R','R','HAND','one',1,0,0.999,'ROOM1');
INSERT INTO "findings" VALUES(2,'not_applicable','This is a presentation state, which the audit does not cover.','[]','','',NULL,NULL,NULL,NULL,'R',NULL,NULL,0,0,0.0,'');
INSERT INTO "findings" VALUES(3,'conflict','Image Laterality says left but the marker reads right; a person must decide which is correct.','[{"side":"R","box":[265,690,310,740],"confidence":0.999,"mirrored":true,"source":"pixels","doubt":"cut_off"}]','2024-03-05','A2','R','L','both','R','R','HAND','one',0,1,0.999,'ROOM1');
INSERT INTO "findings" VALUES(4,'unreadable','The image cannot be checked, because the pixel data is cut short.','[]','','',NULL,'unpaired',NULL,NULL,NULL,'HAND',NULL,0,0,0.0,'ROOM1');
INSERT INTO "findings" VALUES(5,'missing','No side is recorded and the marker reads left; a person must confirm it, because its station is on hold until someone has checked its markers.','[{"side":"L","box":[265,690,310,740],"confidence":0.999,"mirrored":false,"source":"pixels","doubt":null}]','','','L',NULL,NULL,'L','L','HAND','one',0,0,0.999,'ROOM2');
CREATE TABLE scans (
	id INTEGER NOT NULL,
	root BLOB NOT NULL,
	given BLOB NOT NULL,
	started_at DATETIME NOT NULL,
	finished_at DATETIME,
	CONSTRAINT pk_scans PRIMARY KEY (id)
);
INSERT INTO "scans" VALUES(1,X'2F6578706F7274',X'2F6578706F7274','2026-12-31 22:37:25.202875','2026-12-31 22:37:25.298921');
CREATE TABLE sidemark_version (
	version_num VARCHAR(32) NOT NULL,
	CONSTRAINT sidemark_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "sidemark_version" VALUES('1');
CREATE TABLE state_markers (
	id INTEGER NOT NULL,
	file_id INTEGER NOT NULL,
	sop_instance_uid TEXT NOT NULL,
	marker TEXT NOT NULL,
	CONSTRAINT pk_state_markers PRIMARY KEY (id),
	CONSTRAINT fk_state_markers_file_id FOREIGN KEY(file_id) REFERENCES files (id) ON DELETE CASCADE
);
INSERT INTO "state_markers" VALUES(1,2,'3.1','{"side":"R","box":[265,690,310,740],"confidence":0.999,"mirrored":false,"source":"presentation_state","doubt":null}');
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
INSERT INTO "station_events" VALUES(1,'ROOM2',1,NULL,'QA','new cassettes','2026-12-31 22:37:25.510386');
CREATE TABLE stations (
	name TEXT NOT NULL,
	left_studies INTEGER NOT NULL,
	right_studies INTEGER NOT NULL,
	CONSTRAINT pk_stations PRIMARY KEY (name)
);
INSERT INTO "stations" VALUES('ROOM1',0,2);
INSERT INTO "stations" VALUES('ROOM2',1,0);
CREATE INDEX ix_files_sop_instance_uid ON files (sop_instance_uid);
CREATE INDEX ix_files_scan_id ON files (scan_id);
CREATE INDEX ix_files_study_instance_uid ON files (study_instance_uid);
CREATE INDEX ix_state_markers_sop_instance_uid ON state_markers (sop_instance_uid);
CREATE INDEX ix_state_markers_file_id ON state_markers (file_id);
CREATE INDEX ix_findings_station ON findings (station);
CREATE INDEX ix_findings_verdict ON findings (verdict, automatic);
CREATE INDEX ix_station_events_station ON station_events (station);
COMMIT;
