"""Typed settings: config/config.yaml holds the defaults, and a user's values lie over them."""
