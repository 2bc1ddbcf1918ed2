"""The deterministic interpreter, and the effects through which it reaches tools."""
