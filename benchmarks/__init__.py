"""Timings of fast paths beside plain ones, and small experiments."""
