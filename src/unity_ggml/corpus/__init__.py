"""Corpus work: reading its lines and glossaries, batching them, and writing embeddings."""
