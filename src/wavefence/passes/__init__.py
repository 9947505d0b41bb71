"""Needs into edits: the machine passes that `wavefence llc` runs."""
