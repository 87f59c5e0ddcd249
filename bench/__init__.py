"""angarium beside the fastest alternative, in one run. docs/speed.md describes the method."""
