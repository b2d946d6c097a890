"""Runs attempts in a supervised child process, and uploads their objects and receipts."""
