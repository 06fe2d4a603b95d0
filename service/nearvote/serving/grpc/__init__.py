"""The gRPC transport, and the services on it."""
