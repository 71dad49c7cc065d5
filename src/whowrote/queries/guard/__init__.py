"""Catching a poison early, and stopping it: ranking, suspects and suspensions."""
