"""Instructions, blocks and functions, whatever format they came from, and their control flow."""
