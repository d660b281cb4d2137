"""What admins are told about their rules: how each reads, the list of them, and where one cannot work."""
