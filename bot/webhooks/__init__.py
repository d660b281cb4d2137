"""Tells a token's own server when its requests close."""
