"""Tests between people."""
