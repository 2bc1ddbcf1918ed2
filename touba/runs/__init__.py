"""Starting, keeping and resuming runs, behind one service."""
