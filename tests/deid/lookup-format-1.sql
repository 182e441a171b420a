BEGIN TRANSACTION;
CREATE TABLE accessions (
    pseudonym TEXT PRIMARY KEY, number TEXT NOT NULL COLLATE NOCASE, patient TEXT NOT NULL);
INSERT INTO "accessions" VALUES('ASSHOFO3R7YY6RJY','acc1','PPVHUFC7TC37SZJO');
INSERT INTO "accessions" VALUES('AJN2BBVOG4HRLD6E','acc1','P5YUKS32TR25QGZE');
CREATE TABLE identifiers (
    patient TEXT, kind TEXT, text TEXT, PRIMARY KEY (patient, kind, text)) WITHOUT ROWID;
INSERT INTO "identifiers" VALUES('PPVHUFC7TC37SZJO','birth_date','birth_date1');
INSERT INTO "identifiers" VALUES('PPVHUFC7TC37SZJO','name','name1');
INSERT INTO "identifiers" VALUES('PPVHUFC7TC37SZJO','number','number1');
INSERT INTO "identifiers" VALUES('PPVHUFC7TC37SZJO','person','person1');
INSERT INTO "identifiers" VALUES('PPVHUFC7TC37SZJO','place','place1');
CREATE TABLE key (fingerprint TEXT NOT NULL);
INSERT INTO "key" VALUES('c453a2a3ef5e62a6');
CREATE TABLE patients (
    pseudonym TEXT PRIMARY KEY, patient_id TEXT NOT NULL, issuer TEXT NOT NULL,
    name TEXT NOT NULL, birth_date TEXT NOT NULL);
INSERT INTO "patients" VALUES('PPVHUFC7TC37SZJO','7712','','QUIXLEY^ORSOLYA','19610417');
INSERT INTO "patients" VALUES('P5YUKS32TR25QGZE','7712','','VANTERPOOL^IGNATZ','19800101');
INSERT INTO "patients" VALUES('PESUGOGPFUSLZ2DM','7713','WENDREDA','','');
INSERT INTO "patients" VALUES('P2374KH3XMOLEAQN','','','Quixley^Baby^^','20210304');
INSERT INTO "patients" VALUES('P7OLBK2RDKH33677','','','','');
CREATE TABLE studies (
    patient TEXT, accession TEXT, pseudonym TEXT, day TEXT,
    PRIMARY KEY (patient, accession, pseudonym, day)) WITHOUT ROWID;
INSERT INTO "studies" VALUES('PPVHUFC7TC37SZJO','ASSHOFO3R7YY6RJY','SKYGX3SYJNRJW4HL','2021-03-04');
CREATE INDEX patients_by_id ON patients (patient_id COLLATE NOCASE);
CREATE INDEX accessions_by_number ON accessions (number);
CREATE INDEX accessions_by_patient ON accessions (patient);
COMMIT;
PRAGMA user_version = 1;
