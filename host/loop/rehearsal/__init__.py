"""Runs that call no model and no tool, to show what would happen."""
