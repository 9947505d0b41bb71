"""`-verify-machineinstrs`."""
