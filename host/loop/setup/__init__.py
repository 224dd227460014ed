"""A run's start and end: its session, its model, its prompt, and how it went."""
