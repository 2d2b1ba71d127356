"""Exports, and their verification."""
