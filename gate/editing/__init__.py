"""An approver's change to a request's arguments."""
