"""The customers and products of a fictitious shop."""
