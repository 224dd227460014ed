"""The life of loaded plugins: their start and end, and hot reload."""
