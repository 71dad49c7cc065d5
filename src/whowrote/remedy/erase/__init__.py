"""`erase`: finds all of the content of a user, a tenant or a record, and removes it for good."""
