"""Cards, repositories and downloads."""
