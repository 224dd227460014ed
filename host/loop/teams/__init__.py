"""Several agents and several runs: who holds the conversation, children, and lanes."""
