"""The files of corpus work: glossaries, parallel texts and embeddings."""
