"""Programs worth starting from."""
