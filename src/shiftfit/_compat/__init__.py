"""Every use of another library's private names. Each has a test in tests/compat."""
