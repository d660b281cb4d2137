"""Who may answer a request, how their answers count, and the admins' rules."""
