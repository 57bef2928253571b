"""How work runs: on this machine's cores, in batches, as jobs in their own process, or on a cluster."""
