"""A local Slack on loopback that real slack-bolt talks to. See docs/sandbox.md."""

from .faults import Hold
from .limits import RateLimits
from .models import Call, Delivery, File, Message, View
from .server import Sandbox

__all__ = ["Call", "Delivery", "File", "Hold", "Message", "RateLimits", "Sandbox", "View"]
