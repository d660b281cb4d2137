"""The bounds on what one caller can take."""

BODY_BYTES = 1024 * 1024
BODY_S = 30.0  # for a body to arrive
PAGE_CHARACTERS = 1024 * 1024  # of arguments; a page ends early once it holds this much
AUDIT_BATCH = 100  # events whose requests are read together

# For each token, so that one cannot shut out the others.
PENDING = 10_000
POLLS = 20_000
STREAMS = 32

HEARTBEAT_S = 15.0
SLOW_READER_S = 30.0  # for an event stream's reader to take one batch
