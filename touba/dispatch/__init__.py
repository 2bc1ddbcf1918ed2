"""One governed call: its budget, journal, approval, locks, handler and reply."""
