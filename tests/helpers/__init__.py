"""What several test files share. A test file imports these, and never another test file."""
