"""HTTP and JSON, on aiohttp. It runs on a thread of its own, beside the loop of gRPC."""
