"""Backbone features, computed once and stored by content."""
