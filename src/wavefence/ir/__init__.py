"""Instructions, blocks and functions, whatever format they came from."""
