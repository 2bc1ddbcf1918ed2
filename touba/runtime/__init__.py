"""The deterministic interpreter, and the gateway through which it reaches tools."""
