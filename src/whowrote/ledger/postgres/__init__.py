"""The engine that many collectors share, alone or sharded by Citus."""
