-- Every statement here runs unchanged on SQLite and PostgreSQL. Times are microseconds since 1970, UTC.

-- `body` is the whole request as JSON; the other columns are copies to search by.
CREATE TABLE requests (
    id          TEXT PRIMARY KEY,
    version     INTEGER NOT NULL,
    status      TEXT NOT NULL CHECK (status IN ('pending', 'approved', 'denied', 'answered')),
    run         TEXT CHECK (run IS NULL OR status = 'approved'),
    unfinished  INTEGER NOT NULL,
    code        TEXT NOT NULL,
    channel     TEXT,
    thread      TEXT,
    thread_name TEXT,
    card        TEXT,
    meeting     TEXT,
    requester   TEXT,
    client      TEXT,
    claim       TEXT, -- the client and its idempotency key, until the key is freed
    created_at  BIGINT NOT NULL,
    expires_at  BIGINT,
    closed_at   BIGINT CHECK ((closed_at IS NULL) = (status = 'pending')),
    body        TEXT NOT NULL
);
-- These three forbid reusing a code within a thread or a meeting, and two requests for one key.
CREATE UNIQUE INDEX requests_thread_code ON requests (thread, COALESCE(channel, ''), code) WHERE thread IS NOT NULL;
CREATE UNIQUE INDEX requests_meeting_code ON requests (meeting, code) WHERE meeting IS NOT NULL;
CREATE UNIQUE INDEX requests_claim ON requests (claim) WHERE claim IS NOT NULL;
CREATE INDEX requests_meeting ON requests (meeting, id) WHERE meeting IS NOT NULL;
CREATE INDEX requests_unfinished ON requests (id) WHERE unfinished = 1;
CREATE INDEX requests_card ON requests (channel, card) WHERE card IS NOT NULL;
CREATE INDEX requests_thread_closed ON requests (channel, thread, closed_at) WHERE card IS NOT NULL;
CREATE INDEX requests_channel_closed ON requests (channel, closed_at) WHERE card IS NOT NULL;
CREATE INDEX requests_thread_name ON requests (channel, thread_name, id) WHERE thread_name IS NOT NULL;
CREATE INDEX requests_requester ON requests (requester, id) WHERE requester IS NOT NULL;
CREATE INDEX requests_client ON requests (client, id) WHERE client IS NOT NULL;

-- `body` is the whole event as JSON.
CREATE TABLE events (
    seq     BIGINT PRIMARY KEY,
    at      BIGINT NOT NULL,
    kind    TEXT NOT NULL,
    request TEXT,
    person  TEXT,
    tool    TEXT,
    channel TEXT,
    unsent  INTEGER NOT NULL,
    body    TEXT NOT NULL
);
CREATE INDEX events_unsent ON events (seq) WHERE unsent = 1;
CREATE INDEX events_at ON events (at, seq);
CREATE INDEX events_request ON events (request, seq) WHERE request IS NOT NULL;
CREATE INDEX events_person ON events (person, seq, tool, channel) WHERE person IS NOT NULL;
CREATE INDEX events_votes ON events (person, seq) WHERE kind IN ('voted', 'approved', 'denied', 'answered');
CREATE INDEX events_tool ON events (tool, seq) WHERE tool IS NOT NULL;
CREATE INDEX events_tool_channel ON events (tool, channel, seq) WHERE tool IS NOT NULL AND channel IS NOT NULL;
CREATE INDEX events_channel ON events (channel, seq) WHERE channel IS NOT NULL;

-- One row, by which a restored backup is told from the database that it was taken of.
CREATE TABLE origin (
    fingerprint TEXT NOT NULL
);
INSERT INTO origin (fingerprint) VALUES ('');

CREATE TABLE rules (
    name    TEXT NOT NULL,
    channel TEXT NOT NULL,
    tool    TEXT NOT NULL,
    body    TEXT NOT NULL,
    PRIMARY KEY (name, channel, tool)
);

-- A row is open while it has a body. Closed, it only remembers that the message was seen.
CREATE TABLE inbox (
    key  TEXT PRIMARY KEY,
    at   BIGINT NOT NULL,
    body TEXT
);
CREATE INDEX inbox_open ON inbox (at) WHERE body IS NOT NULL;
CREATE INDEX inbox_at ON inbox (at);

CREATE TABLE marks (
    channel TEXT NOT NULL,
    thread  TEXT NOT NULL,
    kind    TEXT NOT NULL,
    at      BIGINT NOT NULL,
    person  TEXT NOT NULL,
    about   TEXT NOT NULL,
    PRIMARY KEY (channel, thread, kind, at, person, about)
);
CREATE INDEX marks_channel ON marks (channel, at);

-- Turns that are running. One that is found here at start-up was cut off.
CREATE TABLE turns (
    channel TEXT NOT NULL,
    thread  TEXT NOT NULL,
    person  TEXT NOT NULL,
    PRIMARY KEY (channel, thread)
);

-- What an agent keeps between the turns of a thread.
CREATE TABLE memories (
    channel TEXT NOT NULL,
    thread  TEXT NOT NULL,
    at      BIGINT NOT NULL,
    body    TEXT NOT NULL,
    PRIMARY KEY (channel, thread)
);
