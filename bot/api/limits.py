"""The bounds on what one caller can take."""

BODY_BYTES = 1024 * 1024
ASK_PATH = "/v1/requests"
ASK_BYTES = 32 * 1024 * 1024  # with attachments, as JSON, which can be three times as long as their text
BETWEEN_PASSES_S = 0.02  # over such a body: time for an answer to get all the way through
BODY_S = 30.0  # for a body to arrive
PAGE_CHARACTERS = 1024 * 1024  # of arguments; a page ends early once it holds this much
AUDIT_BATCH = 100  # events whose requests are read together

# For each token, so that one cannot shut out the others.
PENDING = 10_000
POLLS = 20_000
STREAMS = 32

HEARTBEAT_S = 15.0
SLOW_READER_S = 30.0  # for an event stream's reader to take one batch

# For applying, replaying and suggesting rules.
RULE_FILE_PATH = "/v1/rules/apply"
RULE_FILE_BYTES = 16 * 1024 * 1024  # as JSON, which is longer than the file
RULE_JOBS = 4  # at once, for each token
BAD_LINES_CHARACTERS = 50_000
CAVEATS = 100
CAVEATS_S = 10.0
HISTORY = 500_000  # requests
HISTORY_S = 60.0
HISTORY_BATCH = 100
REFUSALS = 1000
SUGGESTIONS = 100


def body_bytes(path: str) -> int:
    return {RULE_FILE_PATH: RULE_FILE_BYTES, ASK_PATH: ASK_BYTES}.get(path, BODY_BYTES)
