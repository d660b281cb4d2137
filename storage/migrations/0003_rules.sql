-- A rule's client, command and condition are part of its key. They are hashed, since an index row must be short.
CREATE TABLE scoped_rules (
    name    TEXT NOT NULL,
    channel TEXT NOT NULL,
    tool    TEXT NOT NULL,
    rest    TEXT NOT NULL, -- empty for a rule with none of those three
    body    TEXT NOT NULL,
    PRIMARY KEY (name, channel, tool, rest)
);
INSERT INTO scoped_rules (name, channel, tool, rest, body) SELECT name, channel, tool, '', body FROM rules;
DROP TABLE rules;
ALTER TABLE scoped_rules RENAME TO rules;

-- A grant is stored in the request whose yes gave it.
ALTER TABLE requests ADD COLUMN grant_until BIGINT;
CREATE INDEX requests_grant_until ON requests (grant_until) WHERE grant_until IS NOT NULL;

-- Requests without cards can be many, and finding a named thread must not read them.
DROP INDEX requests_thread_name;
CREATE INDEX requests_thread_name ON requests (channel, thread_name, id)
    WHERE thread_name IS NOT NULL AND card IS NOT NULL;

-- The running summaries of what rules and grants have decided. `body` is the tally as JSON.
CREATE TABLE summaries (
    id      TEXT PRIMARY KEY,
    channel TEXT NOT NULL,
    at      BIGINT NOT NULL, -- when the tally last changed
    counted BIGINT NOT NULL, -- the `seq` of the last event in the tally
    body    TEXT NOT NULL,
    shown   BIGINT NOT NULL, -- the `counted` that Slack shows
    due_at  BIGINT NOT NULL, -- it is not posted or edited before this
    thread  TEXT,            -- the named thread that it is in, or starts
    message TEXT,
    sent_at BIGINT           -- set while a post may or may not have landed
);
CREATE INDEX summaries_due ON summaries (channel, due_at) WHERE shown < counted;
CREATE INDEX summaries_thread ON summaries (thread) WHERE thread IS NOT NULL;

-- Each person's latest `/sayso away`.
CREATE TABLE absences (
    person   TEXT PRIMARY KEY,
    stand_in TEXT NOT NULL,
    ends_at  BIGINT NOT NULL
);

-- The text of a request's attachments, compressed with zlib and cut into parts. The request lists their digests.
CREATE TABLE attachments (
    request TEXT NOT NULL,
    digest  TEXT NOT NULL,
    part    INTEGER NOT NULL,
    at      BIGINT NOT NULL,
    data    BYTEA NOT NULL,
    PRIMARY KEY (request, digest, part)
);

-- The webhooks that are still owed. A row is written in the transaction that closes its request.
CREATE TABLE webhooks (
    request  TEXT NOT NULL,
    version  INTEGER NOT NULL,
    client   TEXT NOT NULL,
    kind     TEXT NOT NULL,
    at       BIGINT NOT NULL,
    attempts INTEGER NOT NULL,
    due_at   BIGINT NOT NULL,
    PRIMARY KEY (request, version)
);
CREATE INDEX webhooks_due ON webhooks (client, due_at, at);
