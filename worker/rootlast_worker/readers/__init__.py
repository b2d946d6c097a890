"""Readers of input files and of published datasets."""
