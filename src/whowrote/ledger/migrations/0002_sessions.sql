-- The log holds the evidence. Its entries are the leaves of a Merkle tree, so only a body ever
-- changes, when an erasure or a pruning takes something out of a block.
CREATE TABLE log (
    position {integer_key},
    kind {text} NOT NULL,
    digest {blob} NOT NULL,
    body {blob} NOT NULL
);

-- The pieces of records' large values, which blocks refer to by number. They belong to the log.
CREATE TABLE chunks (
    record {text} NOT NULL,
    number BIGINT NOT NULL,
    digest {text} NOT NULL,
    body {blob} NOT NULL,
    PRIMARY KEY (record, number)
);
CREATE INDEX chunks_by_digest ON chunks (record, digest);

CREATE TABLE chunk_holders (
    record {text} NOT NULL,
    trace {text} NOT NULL,
    began BIGINT NOT NULL,
    numbers {blob} NOT NULL,
    PRIMARY KEY (record, trace)
) {clustered};
CREATE INDEX chunk_holders_by_trace ON chunk_holders (trace);

-- The rows of `texts` that hold the text of those values, and the traces that hold each.
CREATE TABLE passages (
    record {text} NOT NULL,
    number BIGINT NOT NULL,
    digest {text} NOT NULL,
    text BIGINT NOT NULL,
    began BIGINT NOT NULL,
    PRIMARY KEY (record, number)
) {clustered};
CREATE INDEX passages_by_digest ON passages (record, digest);

CREATE TABLE passage_holders (
    record {text} NOT NULL,
    trace {text} NOT NULL,
    began BIGINT NOT NULL,
    numbers {blob} NOT NULL,
    PRIMARY KEY (record, trace)
) {clustered};
CREATE INDEX passage_holders_by_trace ON passage_holders (trace);

-- A trace's row now says where in the log its evidence is. `upkeep/upgrading.py` moves it there.
ALTER TABLE traces RENAME COLUMN evidence TO placement;

-- The traces that have a turn in each session. A session's id is made from its names.
CREATE TABLE sessions (
    session {text} NOT NULL,
    until BIGINT NOT NULL, -- the time of the newest event that the trace has in the session
    trace {text} NOT NULL,
    exposed SMALLINT NOT NULL DEFAULT 0, -- ranking found that it may have had untrusted text in view
    PRIMARY KEY (session, until, trace)
) {clustered};
CREATE INDEX sessions_exposed ON sessions (session) WHERE exposed = 1;

CREATE INDEX turns_by_session ON turns (session, began) WHERE session IS NOT NULL;

ALTER TABLE acks ADD operator {text};

-- The value's digest with 1 for 1.0, if that differs from its own.
ALTER TABLE revisions ADD alias {text} NOT NULL DEFAULT '';
-- 'namespace' or 'store', for a deletion of every record in one.
ALTER TABLE revisions ADD clears {text} NOT NULL DEFAULT '';

-- Findings are numbered as they appear, for a reader that follows them with a cursor.
ALTER TABLE findings ADD position BIGINT NOT NULL DEFAULT 0;
CREATE INDEX findings_by_position ON findings (position);
CREATE INDEX findings_waiting ON findings (since) WHERE wait <> 0;
ALTER TABLE findings ADD ranked SMALLINT NOT NULL DEFAULT 0; -- ranking made it, and not judging

-- The version tokens of unverified reads. A write from any later time may turn out to explain one.
CREATE TABLE awaited_versions (
    record {text} NOT NULL,
    number BIGINT NOT NULL, -- any version this high bears on the read; with -1, only its own does
    version {text} NOT NULL,
    trace {text} NOT NULL,
    PRIMARY KEY (record, number, version, trace)
) {clustered};

-- How many events of each kind that this release does not know a trace holds.
CREATE TABLE unknown_events (
    trace {text} NOT NULL,
    kind {text} NOT NULL,
    events BIGINT NOT NULL,
    PRIMARY KEY (trace, kind)
) {clustered};

-- Traces that are set aside, because they are too large for the last judge or made it fail.
CREATE TABLE unjudged (
    trace {text} PRIMARY KEY,
    size BIGINT NOT NULL, -- the bytes of all its evidence, unpacked
    time BIGINT NOT NULL, -- when it was last added to
    tried BIGINT NOT NULL, -- a capacity, in bytes, that has proved too small for it
    error {text} -- the type of the exception, if judging failed
);

-- The stored traces that some process may be too small to read whole.
CREATE TABLE large_traces (
    trace {text} PRIMARY KEY,
    size BIGINT NOT NULL,
    time BIGINT NOT NULL -- when it was last added to
);

-- The evidence of those traces that is not in `traces` yet. Like `inbox`, it is the truth.
CREATE TABLE unjudged_parts (
    trace {text} NOT NULL,
    part {text} NOT NULL, -- a digest of its body, so that a resend is kept once
    size BIGINT NOT NULL,
    body {blob} NOT NULL,
    PRIMARY KEY (trace, part)
);

-- Reads of values that no recorded write precedes. The first tells what a record began with.
CREATE TABLE older_reads (
    record {text} NOT NULL,
    ended BIGINT NOT NULL,
    trace {text} NOT NULL,
    digest {text} NOT NULL,
    host {text} NOT NULL,
    PRIMARY KEY (record, ended, trace, digest)
) {clustered};

-- When `adopt` finished listing a store or a namespace. Pruning keeps these.
CREATE TABLE baselines (
    scope {text} NOT NULL,
    time BIGINT NOT NULL,
    host {text} NOT NULL,
    PRIMARY KEY (scope, time, host)
) {clustered};

-- The service of a turn whose only fault is that its pipeline gives no count of its writes.
ALTER TABLE turns ADD uncounted {text};
CREATE INDEX turns_unfinished_and_counted ON turns (since) WHERE whole = 0 AND uncounted IS NULL;

-- The log's notes of review decisions, and of suspending and reinstating.
CREATE TABLE acts (
    position BIGINT PRIMARY KEY,
    action {text} NOT NULL,
    about {text} NOT NULL,
    subjects {text} NOT NULL, -- ids, with spaces between them
    time BIGINT NOT NULL,
    operator {text} NOT NULL,
    reason {text} NOT NULL
);
CREATE INDEX acts_by_revision ON acts (about);

-- What each suspension withholds. The log keeps no digests of it, so that an erasure can drop
-- them. Reindexing and pruning leave it as it is.
CREATE TABLE suspensions (
    root {text} NOT NULL, -- the revision that a person named
    revision {text} NOT NULL,
    since BIGINT NOT NULL,
    record {text} NOT NULL,
    digest {text} NOT NULL,
    marks {blob} NOT NULL, -- the digests that agents get
    operator {text} NOT NULL,
    reason {text} NOT NULL,
    likely SMALLINT NOT NULL,
    until BIGINT, -- when it was reinstated
    PRIMARY KEY (root, revision, since)
);
CREATE INDEX suspensions_by_record ON suspensions (record);

-- The sessions that hold a suspended revision. What their later turns write may repeat it.
CREATE TABLE suspended_sessions (
    session {text} NOT NULL,
    root {text} NOT NULL,
    PRIMARY KEY (session, root)
);

-- The days on which a store was read in a way that a suspension cannot filter.
CREATE TABLE unfiltered_stores (
    store {text} NOT NULL,
    way {text} NOT NULL,
    day BIGINT NOT NULL, -- since 1970
    PRIMARY KEY (store, way, day)
);

-- Traces that are judged and not yet ranked, with spaces between their ids.
CREATE TABLE unranked (
    id {serial},
    size BIGINT NOT NULL,
    since BIGINT NOT NULL, -- when the earliest of their turns began
    traces {text} NOT NULL
);

-- The revisions that ranking has found a reason to suspect. It holds no content and no names.
CREATE TABLE risks (
    revision {text} PRIMARY KEY,
    record {text} NOT NULL,
    trace {text} NOT NULL,
    time BIGINT NOT NULL,
    origin {text} NOT NULL,
    store {text} NOT NULL,
    tenant {text},
    user_id {text},
    session {text},
    live SMALLINT NOT NULL,
    score BIGINT NOT NULL,
    position BIGINT NOT NULL,
    body {blob} NOT NULL
);
CREATE INDEX risks_by_score ON risks (score, time, revision) WHERE live = 1;
CREATE INDEX risks_by_user ON risks (user_id, score, time, revision) WHERE live = 1;
CREATE INDEX risks_by_tenant ON risks (tenant, score, time, revision) WHERE live = 1 AND tenant IS NOT NULL;
CREATE INDEX risks_by_session ON risks (session, score, time, revision) WHERE live = 1 AND session IS NOT NULL;
CREATE INDEX risks_by_store ON risks (store, score, time, revision) WHERE live = 1;
CREATE INDEX risks_by_record ON risks (record);
CREATE INDEX risks_by_trace ON risks (trace);
CREATE INDEX risks_by_origin ON risks (origin, time) WHERE origin <> record;
CREATE INDEX risks_by_position ON risks (position) WHERE position > 0;

CREATE INDEX namespaces_by_store ON namespaces (substr(store, 1, 200));
CREATE INDEX namespaces_by_name ON namespaces (substr(namespace, 1, 200), substr(store, 1, 200));

-- Every trace is judged again, which fills the new tables.
DELETE FROM meta WHERE name = 'judged_under';
