"""Formats results for people. Every front end shares these."""
