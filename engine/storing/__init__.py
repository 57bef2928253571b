"""How work is kept: whole files, records, tables, the results of commands and the cache."""
