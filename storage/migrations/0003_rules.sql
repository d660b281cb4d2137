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
