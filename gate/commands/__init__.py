"""Says what a shell line would run, for rules and grants. It runs nothing and reads no file.

Start at `line` and `patterns`. Nothing is imported here, because each hook call loads `runners` and needs no more.
"""
