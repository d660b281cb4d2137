-- Format 1 told these two facts only in a request's sentences. Text that callers gave is stored with its quotes
-- escaped, so the patterns, which hold bare quotes, match only Sayso's own fields.

UPDATE requests SET body = '{"restored":true,' || SUBSTR(body, 2)
WHERE body LIKE '%"cause":"cancelled","reason":"Sayso was restored from a backup.%'
   OR (run IN ('unused', 'interrupted') AND body LIKE '%"detail":"Sayso was restored from a backup.%');

UPDATE requests SET body = '{"expired_unread":true,' || SUBSTR(body, 2)
WHERE body LIKE '%"cause":"expired","reason":"Expired: %Slack could not be read for a last check%';

-- The people and channels that Slack has listed. Names are case-folded.
CREATE TABLE directory (
    id        TEXT PRIMARY KEY,
    kind      TEXT NOT NULL CHECK (kind IN ('person', 'channel')),
    name      TEXT NOT NULL, -- a channel's name, or a person's account name
    shown     TEXT,          -- the name that people see for a person
    global_id TEXT,          -- their id in an Enterprise Grid organisation
    eligible  INTEGER NOT NULL,
    admin     INTEGER NOT NULL,
    seen_at   BIGINT NOT NULL
);
CREATE INDEX directory_name ON directory (name);
CREATE INDEX directory_shown ON directory (shown) WHERE shown IS NOT NULL;
CREATE INDEX directory_global_id ON directory (global_id) WHERE global_id IS NOT NULL;
CREATE INDEX directory_admins ON directory (id) WHERE admin = 1;

-- How far the reading of each of Slack's lists has got, as JSON.
CREATE TABLE listings (
    method TEXT PRIMARY KEY,
    body   TEXT NOT NULL
);
