-- The traces that have a turn in each session. A session's id is made from its names.
CREATE TABLE sessions (
    session {text} NOT NULL,
    until BIGINT NOT NULL, -- the time of the newest event that the trace has in the session
    trace {text} NOT NULL,
    PRIMARY KEY (session, until, trace)
) {clustered};

CREATE INDEX turns_by_session ON turns (session, began) WHERE session IS NOT NULL;

ALTER TABLE acks ADD operator {text};

-- Every trace is judged again, which fills the new tables.
DELETE FROM meta WHERE name = 'judged_under';
