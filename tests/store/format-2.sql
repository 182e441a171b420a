BEGIN TRANSACTION;
CREATE TABLE decisions (
	id INTEGER NOT NULL,
	location BLOB NOT NULL,
	study_instance_uid TEXT NOT NULL,
	sop_instance_uid TEXT NOT NULL,
	stamp TEXT NOT NULL,
	evidence TEXT NOT NULL,
	action TEXT NOT NULL,
	person TEXT NOT NULL,
	reason TEXT NOT NULL,
	side TEXT,
	at DATETIME NOT NULL,
	CONSTRAINT pk_decisions PRIMARY KEY (id)
);
INSERT INTO "decisions" VALUES(1,X'2F6578706F72742F7665746F6564','1.2.826.0.1.3680043.8.498.20758796200189044915242709545661153827','1.2.826.0.1.3680043.8.498.75128643008347028963919369047916832832','1378:1798768772371389126:1798768772375389126','6b73c3bf60c7b895e327c0038c733225','reject','QA','vetoed in sample 1',NULL,'2027-01-01 01:59:46.081998');
INSERT INTO "decisions" VALUES(2,X'2F6578706F72742F6669786564','1.2.826.0.1.3680043.8.498.49154316163999074851868427653956053195','1.2.826.0.1.3680043.8.498.84842416837026424442806527496585180030','1518:1798768787895926780:1798768787935388780','aec91029828fe5a44d60c0cbe4ee236b','approve','QA','as requested','R','2027-01-01 01:59:46.331998');
INSERT INTO "decisions" VALUES(3,X'2F6578706F72742F617070726F766564','1.2.826.0.1.3680043.8.498.10652570898479968176081010528079297090','1.2.826.0.1.3680043.8.498.66373779647434460792248109983351126483','1376:1798768772407389125:1798768772419389125','aa01bf796064bb3612de0d5e0e16c463','approve','QA','','L','2027-01-01 01:59:48.259392');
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
INSERT INTO "files" VALUES(1,X'2F6578706F72742F617070726F766564',1,'1376:1798768772407389125:1798768772419389125','by hand','dicom','{"study_instance_uid":"1.2.826.0.1.3680043.8.498.10652570898479968176081010528079297090","series_instance_uid":"1.2.826.0.1.3680043.8.498.79672732005231824656903793636742510163","sop_instance_uid":"1.2.826.0.1.3680043.8.498.66373779647434460792248109983351126483","sop_class_uid":"1.2.840.10008.5.1.4.1.1.1","modality":"CR","station":"ROOM 1","study_date":"","accession_number":"","for_processing":false,"out_of_scope":null,"body_part":"LEG","paired":true,"recorded":[],"described":[{"field":"Study Description","side":"L"}]}','{"markers":[],"anatomy":{"body_part":"hand","limbs":"one","view":"frontal","surely_one_limb":true},"suspected":[]}',NULL,'1.2.826.0.1.3680043.8.498.10652570898479968176081010528079297090','1.2.826.0.1.3680043.8.498.66373779647434460792248109983351126483');
INSERT INTO "files" VALUES(2,X'2F6578706F72742F6669786564',1,'1518:1798768787895926780:1798768787935388780',NULL,'dicom','{"study_instance_uid":"1.2.826.0.1.3680043.8.498.49154316163999074851868427653956053195","series_instance_uid":"1.2.826.0.1.3680043.8.498.88981491405810854104723891577641892003","sop_instance_uid":"1.2.826.0.1.3680043.8.498.84842416837026424442806527496585180030","sop_class_uid":"1.2.840.10008.5.1.4.1.1.1","modality":"CR","station":"ROOM 1","study_date":"","accession_number":"","for_processing":false,"out_of_scope":null,"body_part":"LEG","paired":true,"recorded":[{"field":"Laterality","side":"R"}],"described":[]}','{"markers":[{"side":"R","box":[4,4,20,20],"confidence":0.999,"mirrored":false,"source":"pixels","doubt":null}],"anatomy":{"body_part":"hand","limbs":"one","view":"frontal","surely_one_limb":true},"suspected":[]}',NULL,'1.2.826.0.1.3680043.8.498.49154316163999074851868427653956053195','1.2.826.0.1.3680043.8.498.84842416837026424442806527496585180030');
INSERT INTO "files" VALUES(3,X'2F6578706F72742F7665746F6564',1,'1378:1798768772371389126:1798768772375389126','by hand','dicom','{"study_instance_uid":"1.2.826.0.1.3680043.8.498.20758796200189044915242709545661153827","series_instance_uid":"1.2.826.0.1.3680043.8.498.14347801128292753852206515156791256583","sop_instance_uid":"1.2.826.0.1.3680043.8.498.75128643008347028963919369047916832832","sop_class_uid":"1.2.840.10008.5.1.4.1.1.1","modality":"CR","station":"ROOM 1","study_date":"","accession_number":"","for_processing":false,"out_of_scope":null,"body_part":"LEG","paired":true,"recorded":[],"described":[]}','{"markers":[{"side":"L","box":[4,4,20,20],"confidence":0.999,"mirrored":false,"source":"pixels","doubt":null}],"anatomy":{"body_part":"hand","limbs":"one","view":"frontal","surely_one_limb":true},"suspected":[]}',NULL,'1.2.826.0.1.3680043.8.498.20758796200189044915242709545661153827','1.2.826.0.1.3680043.8.498.75128643008347028963919369047916832832');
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
INSERT INTO "findings" VALUES(1,'missing','No side is recorded and Study Description says left; a person must confirm it, because no marker was read on this image itself.','[]','','','L',NULL,'L',NULL,NULL,'LEG','one',0,0,0.0,'ROOM 1');
INSERT INTO "findings" VALUES(2,'ok','Laterality says right and the marker reads right.','[{"side":"R","box":[4,4,20,20],"confidence":0.999,"mirrored":false,"source":"pixels","doubt":null}]','','',NULL,'R',NULL,'R','R','LEG','one',0,0,0.999,'ROOM 1');
INSERT INTO "findings" VALUES(3,'missing','No side is recorded and the marker reads left; it is safe to fill in automatically.','[{"side":"L","box":[4,4,20,20],"confidence":0.999,"mirrored":false,"source":"pixels","doubt":null}]','','','L',NULL,NULL,'L','L','LEG','one',1,0,0.999,'ROOM 1');
CREATE TABLE journal (
	id INTEGER NOT NULL,
	run_id INTEGER NOT NULL,
	batch TEXT NOT NULL,
	state TEXT NOT NULL,
	study_instance_uid TEXT NOT NULL,
	path BLOB NOT NULL,
	location BLOB NOT NULL,
	source BLOB NOT NULL,
	source_stamp TEXT NOT NULL,
	stamp TEXT NOT NULL,
	series_instance_uid TEXT NOT NULL,
	sop_instance_uid TEXT NOT NULL,
	"before" TEXT NOT NULL,
	"after" TEXT NOT NULL,
	patch TEXT NOT NULL,
	old_digest TEXT NOT NULL,
	new_digest TEXT NOT NULL,
	created BOOLEAN NOT NULL,
	side TEXT,
	decision_id INTEGER,
	undone_by INTEGER,
	CONSTRAINT pk_journal PRIMARY KEY (id),
	CONSTRAINT fk_journal_run_id FOREIGN KEY(run_id) REFERENCES runs (id),
	CONSTRAINT fk_journal_decision_id FOREIGN KEY(decision_id) REFERENCES decisions (id),
	CONSTRAINT fk_journal_undone_by FOREIGN KEY(undone_by) REFERENCES runs (id)
);
INSERT INTO "journal" VALUES(1,1,'32fe52faa4a4408898355c0dbc0439dd','written','1.2.826.0.1.3680043.8.498.49154316163999074851868427653956053195',X'2F6578706F72742F6669786564',X'2F6578706F72742F6669786564',X'2F6578706F72742F6669786564','1388:1798768772327389127:1798768772339389127','1518:1798768787895926780:1798768787935388780','1.2.826.0.1.3680043.8.498.88981491405810854104723891577641892003','1.2.826.0.1.3680043.8.498.84842416837026424442806527496585180030','{"laterality": "L", "image_laterality": null}','{"laterality": "R", "image_laterality": null}','[[690, "20006000435302004c20", "20006000435302005220"], [800, "", "000461055351000076000000feff00e06e000000000450055351000012000000feff00e00a00000020006000435302004c200004620544541a0032303237303130313031353934372e3737323936372b30303030000463054c4f0e00536964656d61726b20302e312e30000464054c4f00000004650543530800434f525245435420"]]','10f571a4c16b7554a4bc26c823664d3deee32e63aa4132a9017025ce99e69f79','6f2b347e6d1cfb0b73209d0232fb78cf0d2a07259e67ac3c7e1787183167121c',0,'R',2,NULL);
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
INSERT INTO "runs" VALUES(1,'fix','{"body_part": null, "limit": null, "since": null, "station": null, "until": null}','{"kind": "folder", "output": null}',NULL,'2027-01-01 01:59:47.527995','2027-01-01 01:59:48.047368');
CREATE TABLE sampled (
	sample_id INTEGER NOT NULL,
	number INTEGER NOT NULL,
	location BLOB NOT NULL,
	study_instance_uid TEXT NOT NULL,
	sop_instance_uid TEXT NOT NULL,
	side TEXT NOT NULL,
	CONSTRAINT pk_sampled PRIMARY KEY (sample_id, number),
	CONSTRAINT fk_sampled_sample_id FOREIGN KEY(sample_id) REFERENCES samples (id)
);
INSERT INTO "sampled" VALUES(1,1,X'2F6578706F72742F7665746F6564','1.2.826.0.1.3680043.8.498.20758796200189044915242709545661153827','1.2.826.0.1.3680043.8.498.75128643008347028963919369047916832832','L');
CREATE TABLE samples (
	id INTEGER NOT NULL,
	population INTEGER NOT NULL,
	drawn_at DATETIME NOT NULL,
	checked_by TEXT,
	checked_at DATETIME,
	CONSTRAINT pk_samples PRIMARY KEY (id)
);
INSERT INTO "samples" VALUES(1,1,'2027-01-01 01:59:45.671299','QA','2027-01-01 01:59:46.107959');
CREATE TABLE scans (
	id INTEGER NOT NULL,
	root BLOB NOT NULL,
	given BLOB NOT NULL,
	started_at DATETIME NOT NULL,
	finished_at DATETIME,
	CONSTRAINT pk_scans PRIMARY KEY (id)
);
INSERT INTO "scans" VALUES(1,X'2F6578706F7274',X'2F6578706F7274','2027-01-01 01:59:33.096311','2027-01-01 01:59:33.221579');
CREATE TABLE sidemark_version (
	version_num VARCHAR(32) NOT NULL,
	CONSTRAINT sidemark_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "sidemark_version" VALUES('2');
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
INSERT INTO "stations" VALUES('ROOM 1',1,1);
CREATE INDEX ix_files_study_instance_uid ON files (study_instance_uid);
CREATE INDEX ix_files_scan_id ON files (scan_id);
CREATE INDEX ix_files_sop_instance_uid ON files (sop_instance_uid);
CREATE INDEX ix_state_markers_file_id ON state_markers (file_id);
CREATE INDEX ix_state_markers_sop_instance_uid ON state_markers (sop_instance_uid);
CREATE INDEX ix_findings_station ON findings (station);
CREATE INDEX ix_findings_verdict ON findings (verdict, automatic);
CREATE INDEX ix_station_events_station ON station_events (station);
CREATE INDEX ix_decisions_study_instance_uid ON decisions (study_instance_uid);
CREATE INDEX ix_decisions_location ON decisions (location);
CREATE INDEX ix_journal_study_instance_uid ON journal (study_instance_uid);
CREATE INDEX ix_journal_state ON journal (state);
CREATE INDEX ix_journal_source ON journal (source);
CREATE INDEX ix_journal_batch ON journal (batch);
CREATE INDEX ix_journal_run_id ON journal (run_id, state);
COMMIT;
