"""A local Slack on loopback that real slack-bolt talks to. `Sandbox` lists its calls; docs/sandbox.md has an example.

It follows Slack's documentation, its SDKs and published reports, and has never been compared with real Slack. It checks
the structure and size of blocks, views, text and metadata, and keeps Slack's awkward habits:

- An unknown `thread_ts` posts at channel level, and plain text over 4,000 characters is split.
- A mention comes as both `message` and `app_mention`, in either order, and again when edited.
- The app hears its own posts and edits, and a reply causes `message_changed` on its root.
- A thread's root has `reply_count` and `latest_reply`, which show no edit of a reply and no reaction to one.
- With several sockets open, each payload goes to one of them.
- An unacked event is retried three times. Clicks and commands are never retried.
- A socket URL works once, a `trigger_id` once within 3 s, and a `response_url` five times within 30 minutes.
- A response overwrites the clicked message unless it says `replace_original: false`.
- A `markdown` block counts as one block for each heading, paragraph, list, table and so on, toward a message's 50.
- An ephemeral sent to a thread with no replies succeeds, but nobody sees it.
- `files.completeUploadExternal` reports no `shares`; `files.info` does, and needs `files:read`.
- A file may have 16 MiB, or 1 MB if it has a `snippet_type`. Without one, its name gives its type.

Where Slack publishes no rule, it guesses: metadata may have 8,000 bytes, rich text or markdown 11,000 characters, and
an ack counts only on the socket that carried its payload. The bursts in `limits.RATES` are guesses too.

Its Web API methods are listed in `web_api.py`, and any other gives `unknown_method`. It stores nothing on disk. It does
not model OAuth, org-wide installs, attachments, unfurls, shortcuts, streaming, `view_closed`, a huddle's members and
audio, or pickers of people, channels or dates outside a modal's inputs.
"""

from .faults import Hold
from .limits import RateLimits
from .models import Call, Delivery, File, Message, View
from .server import Sandbox

__all__ = ["Call", "Delivery", "File", "Hold", "Message", "RateLimits", "Sandbox", "View"]
