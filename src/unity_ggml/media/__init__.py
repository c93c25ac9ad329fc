"""Documents, subtitles, tables and recordings, each through its library."""
