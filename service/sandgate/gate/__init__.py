"""Policy and approvals: whether a call may be sent."""
