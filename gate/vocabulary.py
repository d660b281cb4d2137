"""The reactions that decide a request. Typed phrases are in `replies/languages/`."""

REACTIONS = {"white_check_mark": "yes", "x": "no", "-1": "no", "thumbsdown": "no"}
