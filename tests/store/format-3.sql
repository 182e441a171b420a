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
INSERT INTO "access_log" VALUES(1,'2027-01-01 05:43:37.993802','qa','127.0.0.1','signed_in',NULL,NULL);
INSERT INTO "access_log" VALUES(2,'2027-01-01 05:43:38.279571','qa','127.0.0.1','viewed_case',2,'d01b8e70644709319023bb3943f31e3e');
CREATE TABLE accounts (
	name TEXT NOT NULL,
	role TEXT NOT NULL,
	password_hash TEXT,
	created_at DATETIME NOT NULL,
	CONSTRAINT pk_accounts PRIMARY KEY (name)
);
INSERT INTO "accounts" VALUES('qa','approver','$argon2id$v=19$m=65536,t=3,p=4$VeJhQNoC6iiT9vRVdEUs5Q$rNB3yK755pVePLUnSLPuneEmFTY3BfoYp3ZxmaVGBQE','2027-01-01 05:43:36.818096');
CREATE TABLE alerts (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
	study TEXT NOT NULL,
	cause TEXT NOT NULL,
	station TEXT NOT NULL,
	body_part TEXT NOT NULL,
	reason TEXT NOT NULL,
	file_id INTEGER,
	seen_at DATETIME NOT NULL,
	raised_at DATETIME,
	closed_as TEXT,
	closed_by TEXT,
	closed_at DATETIME,
	CONSTRAINT uq_alerts_study UNIQUE (study, cause),
	CONSTRAINT fk_alerts_file_id FOREIGN KEY(file_id) REFERENCES files (id) ON DELETE SET NULL
);
INSERT INTO "alerts" VALUES(1,'1.2.826.0.1.3680043.8.498.10652570898479968176081010528079297090','conflict','ROOM 1','LEG','Laterality says right but the marker reads left; a person must decide which is correct.',2,'2027-01-01 05:43:34.772094','2027-01-01 05:43:34.772094','annotated','qa','2027-01-01 05:43:43.671833');
INSERT INTO "alerts" VALUES(2,'1.2.826.0.1.3680043.8.498.57458057454738100004421119636191950480','conflict','ROOM 1','LEG','Laterality says left but the marker reads right; a person must decide which is correct.',3,'2027-01-01 05:43:35.211630','2027-01-01 05:43:35.211630',NULL,NULL,NULL);
CREATE TABLE arrivals (
	file_id INTEGER NOT NULL,
	received_at DATETIME NOT NULL,
	CONSTRAINT pk_arrivals PRIMARY KEY (file_id),
	CONSTRAINT fk_arrivals_file_id FOREIGN KEY(file_id) REFERENCES files (id) ON DELETE CASCADE
);
INSERT INTO "arrivals" VALUES(1,'2027-01-01 05:43:33.896711');
INSERT INTO "arrivals" VALUES(2,'2027-01-01 05:43:34.660070');
INSERT INTO "arrivals" VALUES(3,'2027-01-01 05:43:35.101914');
CREATE TABLE decision_grounds (
	decision_id INTEGER NOT NULL,
	grounds TEXT NOT NULL,
	CONSTRAINT pk_decision_grounds PRIMARY KEY (decision_id),
	CONSTRAINT fk_decision_grounds_decision_id FOREIGN KEY(decision_id) REFERENCES decisions (id) ON DELETE CASCADE
);
INSERT INTO "decision_grounds" VALUES(1,'conflict L L one R  100 ');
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
INSERT INTO "decisions" VALUES(1,X'2F72656365697665642F6F626A656374732F36382F363836323562653162303936643963633330323239666334663035626566333733623138343563372E64636D','1.2.826.0.1.3680043.8.498.10652570898479968176081010528079297090','1.2.826.0.1.3680043.8.498.66373779647434460792248109983351126483','3942:1798782214651090670:1798782214655090670','d18d7fd3ad61bee1c4d28920e1eb64c5','approve','qa','seen','L','2027-01-01 05:43:43.574244');
CREATE TABLE deliveries (
	alert_id INTEGER NOT NULL,
	destination TEXT NOT NULL,
	due_at DATETIME NOT NULL,
	in_digest BOOLEAN NOT NULL,
	delivered_at DATETIME,
	CONSTRAINT pk_deliveries PRIMARY KEY (alert_id, destination),
	CONSTRAINT fk_deliveries_alert_id FOREIGN KEY(alert_id) REFERENCES alerts (id) ON DELETE CASCADE
);
INSERT INTO "deliveries" VALUES(1,'70a3b7968ce6196e','2027-01-01 05:43:34.772094',0,NULL);
INSERT INTO "deliveries" VALUES(2,'70a3b7968ce6196e','2027-01-01 05:43:35.211630',0,NULL);
CREATE TABLE "files" (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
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
	CONSTRAINT fk_files_scan_id FOREIGN KEY(scan_id) REFERENCES scans (id),
	CONSTRAINT uq_files_location UNIQUE (location)
);
INSERT INTO "files" VALUES(1,X'2F72656365697665642F6F626A656374732F63342F633431383066393636323338643461356462396636633931323039303066646264666139313530302E64636D',0,'4068:1798782214299928950:1798782214327090678',NULL,'dicom','{"study_instance_uid":"1.2.826.0.1.3680043.8.498.68160928787018129277453772321020863710","series_instance_uid":"1.2.826.0.1.3680043.8.498.73621002596578650085002858767854206769","sop_instance_uid":"1.2.826.0.1.3680043.8.498.94111057106262802266760248282487648324","sop_class_uid":"1.2.840.10008.5.1.4.1.1.1","modality":"CR","station":"ROOM 1","study_date":"2024-03-05","study_time":"10:15","accession_number":"FILLED","for_processing":false,"out_of_scope":null,"body_part":"LEG","paired":true,"recorded":[{"field":"Image Laterality","side":"L"}],"described":[]}','{"markers":[{"side":"L","box":[265,690,310,740],"confidence":0.999,"mirrored":false,"source":"pixels","doubt":null}],"anatomy":{"body_part":"hand","limbs":"one","view":"frontal","surely_one_limb":true},"suspected":[]}',NULL,'1.2.826.0.1.3680043.8.498.68160928787018129277453772321020863710','1.2.826.0.1.3680043.8.498.94111057106262802266760248282487648324');
INSERT INTO "files" VALUES(2,X'2F72656365697665642F6F626A656374732F36382F363836323562653162303936643963633330323239666334663035626566333733623138343563372E64636D',0,'3942:1798782214651090670:1798782214655090670','0.1.0 c73df38106624a89 L/R','dicom','{"study_instance_uid":"1.2.826.0.1.3680043.8.498.10652570898479968176081010528079297090","series_instance_uid":"1.2.826.0.1.3680043.8.498.12841365221645006411895230155624967862","sop_instance_uid":"1.2.826.0.1.3680043.8.498.66373779647434460792248109983351126483","sop_class_uid":"1.2.840.10008.5.1.4.1.1.1","modality":"CR","station":"ROOM 1","study_date":"2024-03-05","study_time":"10:15","accession_number":"APPROVED","for_processing":false,"out_of_scope":null,"body_part":"LEG","paired":true,"recorded":[{"field":"Laterality","side":"R"}],"described":[]}','{"markers":[{"side":"L","box":[265,690,310,740],"confidence":0.999,"mirrored":false,"source":"pixels","doubt":null}],"anatomy":{"body_part":"hand","limbs":"one","view":"frontal","surely_one_limb":true},"suspected":[]}',NULL,'1.2.826.0.1.3680043.8.498.10652570898479968176081010528079297090','1.2.826.0.1.3680043.8.498.66373779647434460792248109983351126483');
INSERT INTO "files" VALUES(3,X'2F72656365697665642F6F626A656374732F36612F366165396438373732366432613066633137306138636239383363323566613931373634663932332E64636D',0,'3938:1798782215095090661:1798782215099090661','0.1.0 c73df38106624a89 L/R','dicom','{"study_instance_uid":"1.2.826.0.1.3680043.8.498.57458057454738100004421119636191950480","series_instance_uid":"1.2.826.0.1.3680043.8.498.83736858736225223578069130382050240020","sop_instance_uid":"1.2.826.0.1.3680043.8.498.41951498095267539050182082967076813059","sop_class_uid":"1.2.840.10008.5.1.4.1.1.1","modality":"CR","station":"ROOM 1","study_date":"2024-03-05","study_time":"10:15","accession_number":"OPEN","for_processing":false,"out_of_scope":null,"body_part":"LEG","paired":true,"recorded":[{"field":"Laterality","side":"L"}],"described":[]}','{"markers":[{"side":"R","box":[265,690,310,740],"confidence":0.999,"mirrored":false,"source":"pixels","doubt":null}],"anatomy":{"body_part":"hand","limbs":"one","view":"frontal","surely_one_limb":true},"suspected":[]}',NULL,'1.2.826.0.1.3680043.8.498.57458057454738100004421119636191950480','1.2.826.0.1.3680043.8.498.41951498095267539050182082967076813059');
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
INSERT INTO "findings" VALUES(1,'ok','Image Laterality says left and the marker reads left.','[{"side":"L","box":[265,690,310,740],"confidence":0.999,"mirrored":false,"source":"pixels","doubt":null}]','2024-03-05','FILLED',NULL,'L',NULL,'L','L','LEG','one',0,0,0.999,'ROOM 1');
INSERT INTO "findings" VALUES(2,'conflict','Laterality says right but the marker reads left; a person must decide which is correct.','[{"side":"L","box":[265,690,310,740],"confidence":0.999,"mirrored":false,"source":"pixels","doubt":null}]','2024-03-05','APPROVED','L','R',NULL,'L','L','LEG','one',0,0,0.999,'ROOM 1');
INSERT INTO "findings" VALUES(3,'conflict','Laterality says left but the marker reads right; a person must decide which is correct.','[{"side":"R","box":[265,690,310,740],"confidence":0.999,"mirrored":false,"source":"pixels","doubt":null}]','2024-03-05','OPEN','R','L',NULL,'R','R','LEG','one',0,0,0.999,'ROOM 1');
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
INSERT INTO "journal" VALUES(1,1,'b0726d80d64548d7b97af3947f3d2c66','written','1.2.826.0.1.3680043.8.498.68160928787018129277453772321020863710',X'2F72656365697665642F6F626A656374732F63342F633431383066393636323338643461356462396636633931323039303066646264666139313530302E64636D',X'2F72656365697665642F6F626A656374732F63342F633431383066393636323338643461356462396636633931323039303066646264666139313530302E64636D',X'2F72656365697665642F6F626A656374732F63342F633431383066393636323338643461356462396636633931323039303066646264666139313530302E64636D','3930:1798782213891090687:1798782213891090687','4068:1798782214299928950:1798782214327090678','1.2.826.0.1.3680043.8.498.73621002596578650085002858767854206769','1.2.826.0.1.3680043.8.498.94111057106262802266760248282487648324','{"laterality": null, "image_laterality": null}','{"laterality": null, "image_laterality": "L"}','[[746, "", "20006200435302004c20"], [846, "", "000461055351000074000000feff00e06c000000000450055351000010000000feff00e00800000020006200435300000004620544541a0032303237303130313035343333342e3235323430352b30303030000463054c4f0e00536964656d61726b20302e312e30000464054c4f00000004650543530800434f525245435420"]]','7130f225d7fe83d69b98d20078185e193ed9711b970595ebf9d0a1db04bacc10','9478f9bff9704b5047a92895fe60590951b3796a5da6bdfca22dbf5b6a4af96a',0,'L',NULL,NULL);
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
INSERT INTO "passes" VALUES(1,'550717bed53807a32b0d7146716ef8ea392da26848658100857695f7f804f810','qa','session','2027-01-01 05:43:37.992759','2027-01-01 05:43:37.992768','2027-01-01 17:43:37.978110');
INSERT INTO "passes" VALUES(2,'7694515818e8e260b0914fbeb3fcf3c31c311fb1eefad7b2fd16f5c12a818f00','qa','token','2027-01-01 05:43:38.184840','2027-01-01 05:43:38.184849','2028-01-01 05:43:38.124808');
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
INSERT INTO "runs" VALUES(1,'fill','{}','{"archive": "dicom://PACS@127.0.0.1:104", "kind": "forwarded", "new_uid": false}',NULL,'2027-01-01 05:43:34.237859','2027-01-01 05:43:34.237871');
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
CREATE TABLE samples (
	id INTEGER NOT NULL,
	population INTEGER NOT NULL,
	drawn_at DATETIME NOT NULL,
	checked_by TEXT,
	checked_at DATETIME,
	CONSTRAINT pk_samples PRIMARY KEY (id)
);
CREATE TABLE scans (
	id INTEGER NOT NULL,
	root BLOB NOT NULL,
	given BLOB NOT NULL,
	started_at DATETIME NOT NULL,
	finished_at DATETIME,
	CONSTRAINT pk_scans PRIMARY KEY (id)
);
INSERT INTO "scans" VALUES(0,X'2F7265636569766564',X'2F7265636569766564','2027-01-01 05:43:33.519574','2027-01-01 05:43:33.519589');
CREATE TABLE sidemark_version (
	version_num VARCHAR(32) NOT NULL,
	CONSTRAINT sidemark_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "sidemark_version" VALUES('3');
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
INSERT INTO "stations" VALUES('ROOM 1',2,1);
CREATE TABLE study_patients (
	study_instance_uid TEXT NOT NULL,
	digest TEXT NOT NULL,
	CONSTRAINT pk_study_patients PRIMARY KEY (study_instance_uid, digest)
);
INSERT INTO "study_patients" VALUES('1.2.826.0.1.3680043.8.498.68160928787018129277453772321020863710','4ef53bf13ecdcc148effc187a27ea7c8');
INSERT INTO "study_patients" VALUES('1.2.826.0.1.3680043.8.498.10652570898479968176081010528079297090','e1eb8fe3d8c0ccd9a9d8988f16908844');
INSERT INTO "study_patients" VALUES('1.2.826.0.1.3680043.8.498.57458057454738100004421119636191950480','fb53ab2c8caab2d4b2c603a3c83fdcf7');
CREATE INDEX ix_state_markers_file_id ON state_markers (file_id);
CREATE INDEX ix_state_markers_sop_instance_uid ON state_markers (sop_instance_uid);
CREATE INDEX ix_findings_station ON findings (station);
CREATE INDEX ix_findings_verdict ON findings (verdict, automatic);
CREATE INDEX ix_station_events_station ON station_events (station);
CREATE INDEX ix_decisions_study_instance_uid ON decisions (study_instance_uid);
CREATE INDEX ix_decisions_location ON decisions (location);
CREATE INDEX ix_journal_batch ON journal (batch);
CREATE INDEX ix_journal_study_instance_uid ON journal (study_instance_uid);
CREATE INDEX ix_journal_state ON journal (state);
CREATE INDEX ix_journal_source ON journal (source);
CREATE INDEX ix_journal_run_id ON journal (run_id, state);
CREATE INDEX ix_files_study_instance_uid ON files (study_instance_uid);
CREATE INDEX ix_files_scan_id ON files (scan_id);
CREATE INDEX ix_files_sop_instance_uid ON files (sop_instance_uid);
CREATE INDEX ix_arrivals_received_at ON arrivals (received_at);
CREATE INDEX ix_journal_decision_id ON journal (decision_id);
CREATE INDEX ix_alerts_file_id ON alerts (file_id);
CREATE INDEX ix_alerts_raised_at ON alerts (raised_at);
CREATE INDEX ix_deliveries_pending ON deliveries (delivered_at, destination, due_at);
CREATE INDEX ix_findings_worklist ON findings (verdict, automatic, study_date, file_id, station, body_part);
CREATE INDEX ix_findings_accession_number ON findings (accession_number, verdict, automatic, study_date, file_id);
CREATE INDEX ix_findings_body_part ON findings (body_part);
CREATE INDEX ix_findings_rates ON findings (substr(study_date, 1, 7), station, body_part, verdict, marker, mirrored, study_date);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('files',3);
INSERT INTO "sqlite_sequence" VALUES('alerts',2);
COMMIT;
