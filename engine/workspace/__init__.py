"""What the app keeps for a user: datasets, what was decided about them, and their results."""
