-- Format 1 told these two facts only in a request's sentences. Text that callers gave is stored with its quotes
-- escaped, so the patterns, which hold bare quotes, match only Sayso's own fields.

UPDATE requests SET body = '{"restored":true,' || SUBSTR(body, 2)
WHERE body LIKE '%"cause":"cancelled","reason":"Sayso was restored from a backup.%'
   OR (run IN ('unused', 'interrupted') AND body LIKE '%"detail":"Sayso was restored from a backup.%');

UPDATE requests SET body = '{"expired_unread":true,' || SUBSTR(body, 2)
WHERE body LIKE '%"cause":"expired","reason":"Expired: %Slack could not be read for a last check%';
