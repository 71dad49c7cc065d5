-- One schema for SQLite and PostgreSQL. The words in braces are each dialect's own types.
-- Tables about turns are keyed first by trace, and tables about records first by record.
-- `inbox`, `traces.evidence`, `producers`, `rejected`, `tombstones` and `acks` are the truth. The
-- rest is computed from them.

CREATE TABLE meta (
    name {text} PRIMARY KEY,
    value {text} NOT NULL
);

-- Batches that are acknowledged and not yet filed under their traces.
CREATE TABLE inbox (
    id {serial},
    size BIGINT NOT NULL,
    body {blob} NOT NULL
);

CREATE TABLE traces (
    trace {text} PRIMARY KEY,
    judgement {blob} NOT NULL,
    evidence {blob} NOT NULL
);

-- A turn whose opening has not arrived has a row too, with registered = 0.
CREATE TABLE turns (
    trace {text} NOT NULL,
    turn {text} NOT NULL,
    registered SMALLINT NOT NULL,
    began BIGINT NOT NULL,
    since BIGINT NOT NULL, -- the grace period runs from here
    tenant {text},
    user_id {text},
    session {text},
    credential {text},
    generation BIGINT,
    status {text} NOT NULL,
    overdue_status {text} NOT NULL,
    whole SMALLINT NOT NULL, -- every read and write of it has provably arrived
    breached SMALLINT NOT NULL, -- its identity is broken, so it counts under no tenant
    verified BIGINT NOT NULL,
    unverified BIGINT NOT NULL,
    diverging BIGINT NOT NULL, -- unverified, and quarantined once overdue
    quarantined BIGINT NOT NULL,
    spans BIGINT NOT NULL,
    lost_spans BIGINT NOT NULL,
    held BIGINT NOT NULL,
    PRIMARY KEY (trace, turn, registered)
) {clustered};
CREATE INDEX turns_by_time ON turns (began);
CREATE INDEX turns_by_user ON turns (user_id, began) WHERE user_id IS NOT NULL;
CREATE INDEX turns_by_tenant ON turns (tenant, began) WHERE tenant IS NOT NULL;
CREATE INDEX turns_not_complete ON turns (began) WHERE status <> 'complete';
CREATE INDEX turns_with_deadline ON turns (since) WHERE status <> overdue_status OR diverging > 0;
CREATE INDEX turns_unfinished ON turns (since) WHERE whole = 0;
CREATE INDEX turns_by_credential ON turns (credential, since, generation) WHERE credential IS NOT NULL;

-- Sums of the turns that began in each period of `grain` seconds, as they stand once overdue.
CREATE TABLE rollups (
    grain BIGINT NOT NULL,
    period BIGINT NOT NULL,
    status {text} NOT NULL,
    turns BIGINT NOT NULL,
    verified BIGINT NOT NULL,
    unverified BIGINT NOT NULL,
    quarantined BIGINT NOT NULL,
    spans BIGINT NOT NULL,
    lost_spans BIGINT NOT NULL,
    held BIGINT NOT NULL,
    PRIMARY KEY (grain, period, status)
) {clustered};

CREATE TABLE writes (
    trace {text} NOT NULL,
    revision {text} NOT NULL,
    turn {text} NOT NULL,
    registered SMALLINT NOT NULL DEFAULT 1 CHECK (registered = 1),
    store {text} NOT NULL,
    PRIMARY KEY (trace, turn, revision),
    FOREIGN KEY (trace, turn, registered) REFERENCES turns (trace, turn, registered)
) {clustered};

CREATE TABLE findings (
    trace {text} NOT NULL,
    finding {text} NOT NULL,
    turn {text},
    rule {text} NOT NULL,
    message {text} NOT NULL,
    subject {text} NOT NULL,
    tenant {text},
    user_id {text},
    time BIGINT NOT NULL,
    wait SMALLINT NOT NULL,
    since BIGINT NOT NULL,
    PRIMARY KEY (trace, finding)
) {clustered};
CREATE INDEX findings_by_rule ON findings (rule, time);

CREATE TABLE revisions (
    host {text} NOT NULL,
    began BIGINT NOT NULL,
    ended BIGINT NOT NULL,
    after {text} NOT NULL,
    record {text} NOT NULL,
    revision {text} NOT NULL,
    trace {text} NOT NULL,
    write {text} NOT NULL,
    digest {text} NOT NULL,
    version {text},
    wide SMALLINT NOT NULL,
    tenant {text},
    PRIMARY KEY (record, ended, revision)
) {clustered};

-- The traces that may have read a revision, and what tells if a new write could change that.
CREATE TABLE reads (
    record {text} NOT NULL,
    until BIGINT NOT NULL,
    trace {text} NOT NULL,
    revision {text} NOT NULL,
    digest {text}, -- set only if every such read was verified by its digest
    host {text}, -- set only if the read and the revision share a clock
    written BIGINT NOT NULL,
    verified BIGINT NOT NULL,
    answers BIGINT NOT NULL,
    quoting BIGINT NOT NULL,
    PRIMARY KEY (record, until, trace, revision)
) {clustered};

CREATE TABLE namespaces (
    id {text} PRIMARY KEY,
    store {text} NOT NULL,
    namespace {text} NOT NULL
) {clustered};

-- From the id of a turn or revision to its trace.
CREATE TABLE names (
    name {text} PRIMARY KEY,
    trace {text} NOT NULL
) {clustered};

-- Case-folded text, one row for what each batch added to a trace.
CREATE TABLE texts (
    id {integer_key},
    trace {text} NOT NULL,
    began BIGINT NOT NULL,
    body {text} NOT NULL
);

CREATE TABLE rotations (
    trace {text} NOT NULL,
    position BIGINT NOT NULL,
    name {text} NOT NULL,
    renamed {text},
    rekeys SMALLINT NOT NULL, -- it links two tenants
    body {blob} NOT NULL,
    PRIMARY KEY (trace, position)
);
CREATE INDEX rotations_by_name ON rotations (name);
CREATE INDEX rotations_by_new_name ON rotations (renamed);
CREATE INDEX rotations_of_tenants ON rotations (rekeys) WHERE rekeys = 1;

CREATE TABLE producers (
    producer {text} PRIMARY KEY,
    finished SMALLINT NOT NULL, -- it gave its final count, and nothing is missing
    emitted BIGINT NOT NULL,
    stream {blob} NOT NULL
);
CREATE INDEX producers_unfinished ON producers (finished) WHERE finished = 0;

CREATE TABLE stores (
    store {text} NOT NULL,
    copy {text} NOT NULL,
    PRIMARY KEY (store, copy)
);

CREATE TABLE rejected (
    id {text} PRIMARY KEY,
    time BIGINT NOT NULL,
    producer {text},
    reason {text} NOT NULL,
    payload {blob} NOT NULL
);

-- What was erased or pruned, by id alone. Arrivals are checked against it.
CREATE TABLE tombstones (
    name {text} NOT NULL,
    kind {text} NOT NULL,
    subject {text} NOT NULL, -- the id of the person or record that it was erased for
    time BIGINT NOT NULL,
    PRIMARY KEY (name, kind, subject, time)
) {clustered};

CREATE TABLE acks (
    finding {text} PRIMARY KEY,
    time BIGINT NOT NULL,
    reason {text} NOT NULL
);
