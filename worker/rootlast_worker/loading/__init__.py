"""Loads the plan, the staged code, and plugins with their settings."""
