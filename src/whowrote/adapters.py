"""What another package needs to write an adapter. docs/integrations/adapters.md is the guide."""

from whowrote.integrations.common.attempts import together
from whowrote.integrations.common.proxy import Call, Proxy, operation
from whowrote.integrations.common.requirements import require_hooks, require_version
from whowrote.integrations.common.steps import Steps
from whowrote.sdk.access import Access

__all__ = [
    "Access",
    "Call",
    "Proxy",
    "Steps",
    "operation",
    "require_hooks",
    "require_version",
    "together",
]
