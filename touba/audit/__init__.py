"""What traces tell an auditor: a summary, a page, and the lineage of a fact."""
