"""Reads each way of saving a tokenizer as a `Vocabulary`."""
