BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0002');
CREATE TABLE asks (
	id TEXT NOT NULL, 
	run_id TEXT NOT NULL, 
	call INTEGER NOT NULL, 
	tenant TEXT NOT NULL, 
	caller TEXT NOT NULL, 
	user TEXT NOT NULL, 
	kind VARCHAR(32) NOT NULL, 
	tool TEXT NOT NULL, 
	created_at DOUBLE NOT NULL, 
	expires_at DOUBLE NOT NULL, 
	state VARCHAR(32) NOT NULL, 
	planned BOOLEAN NOT NULL, 
	oldest_read_at DOUBLE, 
	decided_by TEXT NOT NULL, 
	decided_at DOUBLE, 
	allow_next INTEGER NOT NULL, 
	description TEXT NOT NULL, 
	message TEXT NOT NULL, 
	subject TEXT NOT NULL, 
	answer BLOB NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(run_id) REFERENCES runs (id) ON DELETE CASCADE
);
INSERT INTO "asks" VALUES('6648f9e4bd6023d0810a3b77e','6648f9e4b644ccfb66470b170',1,'default','tester','','approval','bank.pay',1.79941785913497686384e+09,4.95301785913497734066e+09,'pending',0,NULL,'',NULL,0,'Pays.','default: the tool is not marked read-only','{"reference":"upgraded 2027-01-08 1799417859.1140482 2027-01-08 14:17:39.114091"}',X'');
INSERT INTO "asks" VALUES('6648f9e4e27767189a580dde3','6648f9e4c1da1de5068663f8c',2,'default','tester','','approval','bank.pay',1.79941785928690052035e+09,4.95301785928690052043e+09,'pending',0,1.79941785928451156617e+09,'',NULL,0,'Pays.','default: the tool is not marked read-only','{"reference":"upgraded 1"}',X'');
INSERT INTO "asks" VALUES('6648f9e55af9cb1a7f6631c69','6648f9e4e5171d84979f7146f',1,'default','tester','','approval','bank.pay',1.79941785978050637247e+09,4.95301785978050613384e+09,'pending',0,NULL,'',NULL,0,'Pays.','default: the tool is not marked read-only','{"reference":"upgraded ([57, 93, 85], UUID(''c25f6518-1a42-43d8-843d-93e410defc05''), ''6a702276'', 0.6042307730653457) [''d'', ''n'', ''s'', ''g'', ''t'', ''a'', ''e'']"}',X'');
INSERT INTO "asks" VALUES('6648f9e55c84cd0861b75045e','6648f9e55bdeb1cad1dd50167',1,'default','tester','','approval','bank.pay',1.79941785978682565689e+09,4.95301785978682518026e+09,'pending',0,NULL,'',NULL,0,'Pays.','default: the tool is not marked read-only','{"reference":"upgraded 0.9999999999999999"}',X'');
INSERT INTO "asks" VALUES('6648f9e55fc76abd2711417dd','6648f9e55dab59c7404e6a03f',1,'default','tester','','approval','bank.pay',1.7994178598001801968e+09,4953017859.80018,'pending',0,NULL,'',NULL,0,'Pays.','default: the tool is not marked read-only','{"reference":"upgraded image"}',X'');
CREATE TABLE calls (
	run_id TEXT NOT NULL, 
	number INTEGER NOT NULL, 
	tool TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	occurrence INTEGER NOT NULL, 
	write BOOLEAN NOT NULL, 
	started_at DOUBLE NOT NULL, 
	state VARCHAR(32) NOT NULL, 
	decision TEXT NOT NULL, 
	decided_by TEXT NOT NULL, 
	turn INTEGER NOT NULL, 
	planned BOOLEAN NOT NULL, 
	stale BOOLEAN NOT NULL, 
	granted BOOLEAN NOT NULL, 
	skipped BOOLEAN NOT NULL, 
	ended_at DOUBLE, 
	outcome VARCHAR(32), 
	extra INTEGER NOT NULL, 
	clock TEXT NOT NULL, 
	arguments TEXT NOT NULL, 
	body BLOB NOT NULL, bytes_in_pieces BIGINT DEFAULT '0' NOT NULL, 
	PRIMARY KEY (run_id, number), 
	FOREIGN KEY(run_id) REFERENCES runs (id) ON DELETE CASCADE
);
INSERT INTO "calls" VALUES('6648f9e4b644ccfb66470b170',1,'bank.pay','139c467f12cf3cc5f0c81c9eb5b1b0dc',0,1,1.79941785913471674921e+09,'pending','asked: default: the tool is not marked read-only','',0,0,0,0,0,NULL,NULL,0,'[1799417859113936688,1799417859114048177,1799417859114091207]','{"reference":"upgraded 2027-01-08 1799417859.1140482 2027-01-08 14:17:39.114091"}',X'',0);
INSERT INTO "calls" VALUES('6648f9e4c1da1de5068663f8c',1,'bank.tick','d56d09c07bf8cc19b6834f2d695189ea',0,0,1.79941785926887249944e+09,'succeeded','allowed: default: the tool is read-only','',1,0,0,0,0,1.79941785928451156617e+09,'result',0,'[]','{}',X'31',0);
INSERT INTO "calls" VALUES('6648f9e4c1da1de5068663f8c',2,'bank.pay','b0f8fc1da9b41c3b370bb19b93ea63e4',0,1,1.79941785928680396075e+09,'pending','asked: default: the tool is not marked read-only','',0,0,0,0,0,NULL,NULL,0,'[]','{"reference":"upgraded 1"}',X'',0);
INSERT INTO "calls" VALUES('6648f9e4e5171d84979f7146f',1,'bank.pay','4518ab33774a6f4652f9112f311ce630',0,1,1.79941785978033256532e+09,'pending','asked: default: the tool is not marked read-only','',0,0,0,0,0,NULL,NULL,0,'[]','{"reference":"upgraded ([57, 93, 85], UUID(''c25f6518-1a42-43d8-843d-93e410defc05''), ''6a702276'', 0.6042307730653457) [''d'', ''n'', ''s'', ''g'', ''t'', ''a'', ''e'']"}',X'',0);
INSERT INTO "calls" VALUES('6648f9e55bdeb1cad1dd50167',1,'bank.pay','8ce16697f79a34e6e3153c763adf64db',0,1,1.79941785978674125673e+09,'pending','asked: default: the tool is not marked read-only','',0,0,0,0,0,NULL,NULL,0,'[]','{"reference":"upgraded 0.9999999999999999"}',X'',0);
INSERT INTO "calls" VALUES('6648f9e55dab59c7404e6a03f',1,'bank.pay','15846ea889b4fc644fd9bcdd4a09b18a',0,1,1.79941785980006122586e+09,'pending','asked: default: the tool is not marked read-only','',0,0,0,0,0,NULL,NULL,0,'[]','{"reference":"upgraded image"}',X'',0);
CREATE TABLE files (
	run_id TEXT NOT NULL, 
	output BOOLEAN NOT NULL, 
	name TEXT NOT NULL, 
	media_type TEXT NOT NULL, 
	size BIGINT NOT NULL, 
	data BLOB NOT NULL, 
	PRIMARY KEY (run_id, output, name), 
	FOREIGN KEY(run_id) REFERENCES runs (id) ON DELETE CASCADE
);
CREATE TABLE pieces (
	run_id TEXT NOT NULL, 
	call INTEGER NOT NULL, 
	start BIGINT NOT NULL, 
	data BLOB NOT NULL, 
	PRIMARY KEY (run_id, call, start), 
	FOREIGN KEY(run_id) REFERENCES runs (id) ON DELETE CASCADE
);
CREATE TABLE replicas (
	id TEXT NOT NULL, 
	beat BIGINT NOT NULL, 
	machine TEXT NOT NULL, 
	pid INTEGER NOT NULL, 
	address TEXT NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE runs (
	id TEXT NOT NULL, 
	tenant TEXT NOT NULL, 
	caller TEXT NOT NULL, 
	user TEXT NOT NULL, 
	request_id TEXT, 
	session_id TEXT NOT NULL, 
	retry_of TEXT NOT NULL, 
	created_at DOUBLE NOT NULL, 
	state VARCHAR(32) NOT NULL, 
	owner TEXT, 
	waiting_on INTEGER NOT NULL, 
	cancel_requested BOOLEAN NOT NULL, 
	"plan" VARCHAR(32) NOT NULL, 
	session_lost BOOLEAN NOT NULL, 
	output_cut BOOLEAN NOT NULL, 
	call_count INTEGER NOT NULL, 
	result_bytes BIGINT NOT NULL, 
	size BIGINT NOT NULL, 
	ended_at DOUBLE, 
	spec TEXT NOT NULL, 
	error TEXT NOT NULL, 
	stdout BLOB NOT NULL, 
	stderr BLOB NOT NULL, 
	code BLOB NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "runs" VALUES('6648f9e4b644ccfb66470b170','default','tester','','clock','','',1.79941785910588145256e+09,'awaiting_approval','*',1,0,'none',0,0,1,0,1214,NULL,'{"limits":{"timeout_seconds":300,"cpu_seconds":30,"memory_mb":512,"calls":10000,"output_kb":64},"seed":"b8c5757c42e906af7048eab4cd3d83c24efa7c872842c7fdc41e589e222d0b94"}','',X'',X'',X'696D706F72742074696D650A66726F6D206461746574696D6520696D706F727420646174652C206461746574696D650A617761697420706179287265666572656E63653D66277570677261646564207B646174652E746F64617928297D207B74696D652E74696D6528297D207B6461746574696D652E7574636E6F7728297D27290A7072696E74282763617272696564206F75742729');
INSERT INTO "runs" VALUES('6648f9e4c1da1de5068663f8c','default','tester','','event loop','','',1.79941785915332460405e+09,'awaiting_approval','*',1,0,'none',0,0,2,1,1399,NULL,'{"limits":{"timeout_seconds":300,"cpu_seconds":30,"memory_mb":512,"calls":10000,"output_kb":64},"seed":"6cb074d5e6b220863bd9a66848cfc4f56eda9d35e59de53326073d1972ac5bbd"}','',X'',X'',X'6173796E6320646566206D61696E28293A0A20202020617761697420706179287265666572656E63653D66277570677261646564207B6177616974207469636B28297D27290A6173796E63696F2E6765745F6576656E745F6C6F6F7028292E72756E5F756E74696C5F636F6D706C657465286D61696E2829290A7072696E74282763617272696564206F75742729');
INSERT INTO "runs" VALUES('6648f9e4e5171d84979f7146f','default','tester','','randomness','','',1.79941785929765915869e+09,'awaiting_approval','*',1,0,'none',0,0,1,0,1431,NULL,'{"limits":{"timeout_seconds":300,"cpu_seconds":30,"memory_mb":512,"calls":10000,"output_kb":64},"seed":"d60500bf740391f11a418d2d84fe0ad5e6b0140d2c53b9a68e19403e829a5a77"}','',X'',X'',X'696D706F72742072616E646F6D2C20736563726574732C20757569640A696D706F7274206E756D7079206173206E700A6472617773203D2072616E646F6D2E73616D706C652872616E6765283939292C2033292C20757569642E757569643428292C20736563726574732E746F6B656E5F6865782834292C206E702E72616E646F6D2E72616E6428290A617761697420706179287265666572656E63653D66277570677261646564207B64726177737D207B6C69737428736574282273616E64676174652229297D27290A7072696E74282763617272696564206F75742729');
INSERT INTO "runs" VALUES('6648f9e55bdeb1cad1dd50167','default','tester','','float sum','','',1.79941785978418087961e+09,'awaiting_approval','*',1,0,'none',0,0,1,0,1038,NULL,'{"limits":{"timeout_seconds":300,"cpu_seconds":30,"memory_mb":512,"calls":10000,"output_kb":64},"seed":"05add1624862fb162dc9c937be330b395afe4720905c97df8ab8c5acf434a651"}','',X'',X'',X'617761697420706179287265666572656E63653D66277570677261646564207B73756D285B302E315D202A203130297D2729');
INSERT INTO "runs" VALUES('6648f9e55dab59c7404e6a03f','default','tester','','removed module','','',1799417859.79155,'awaiting_approval','*',1,0,'none',0,0,1,0,1122,NULL,'{"limits":{"timeout_seconds":300,"cpu_seconds":30,"memory_mb":512,"calls":10000,"output_kb":64},"seed":"1d5cff9f7caf731b4786f10d89184c1999a6c2a1628d9b0e5a5792e94680e3cd"}','',X'',X'3C7363726970743E3A313A204465707265636174696F6E5761726E696E673A2027696D6768647227206973206465707265636174656420616E6420736C6174656420666F722072656D6F76616C20696E20507974686F6E20332E31330A2020696D706F727420696D676864720A',X'696D706F727420696D676864720A617761697420706179287265666572656E63653D27757067726164656420696D6167652729');
CREATE TABLE scripts (
	tenant TEXT NOT NULL, 
	name TEXT NOT NULL, 
	saved_at DOUBLE NOT NULL, 
	description TEXT NOT NULL, 
	input_schema TEXT NOT NULL, 
	code BLOB NOT NULL, 
	PRIMARY KEY (tenant, name)
);
CREATE TABLE secrets (
	id INTEGER NOT NULL, 
	"key" BLOB NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "secrets" VALUES(1,X'D8073FE7C69FB4A7AD3757D5807C7A9DF54FF27CE135179E7FEFD0BB2FEB579A');
CREATE INDEX runs_by_owner ON runs (owner) WHERE owner IS NOT NULL;
CREATE UNIQUE INDEX runs_by_request ON runs (tenant, request_id);
CREATE INDEX runs_by_tenant ON runs (tenant, id);
CREATE INDEX scripts_by_time ON scripts (saved_at);
CREATE INDEX asks_by_run ON asks (run_id, state);
CREATE INDEX asks_expiring ON asks (expires_at) WHERE decided_at IS NULL;
CREATE INDEX asks_pending ON asks (tenant, id) WHERE decided_at IS NULL;
CREATE INDEX calls_by_tool ON calls (tool, run_id);
COMMIT;
