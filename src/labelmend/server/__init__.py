"""The web server of `labelmend review`."""
