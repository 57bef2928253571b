"""How work is kept: whole files, tables, the cache and the workspace."""
