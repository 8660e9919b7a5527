"""The service's stated limits."""

SINGLE_BYTES = 2**20
BATCH_BYTES = 16 * 2**20
BATCH_ROWS = 10_000
PAGE_ROWS = 1_000
# A body up to this size is handled at once, and holds up nobody noticeably.
SMALL_BYTES = 16 * 2**10
HEADER_BYTES = 64 * 2**10
IDEMPOTENCY_KEY_BYTES = 255
PIPELINED_REQUESTS = 128

# Per worker. Beyond these, a request gets a 503 instead of a place in a queue.
WAITING_REQUESTS = 512
HELD_BYTES = 64 * 2**20

# For a request to arrive, or a response to be taken.
STALL_SECONDS = 10
# Longer than the 60 s of common load balancers, so that they close first.
IDLE_SECONDS = 75
# After SIGTERM, answers first ask callers to close their connections, so that none is cut off in
# the middle of sending. Then requests in flight are finished.
NOTICE_SECONDS, SHUTDOWN_SECONDS = 1, 20
# Then the outbox has this long to empty. What is left waits for the next start.
DRAIN_SECONDS = 4
# A process that shows no sign of life for this long is killed, and replaced.
FROZEN_SECONDS = 5
# How long a start waits for history to be rebuilt before it answers, degraded, all the same.
REBUILD_SECONDS = 30
