"""The server: one core that knows no transport, with gRPC and HTTP in front of it."""
