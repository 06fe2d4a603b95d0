"""Features, search and vote. Arrays in, arrays out: nothing here knows of files or gRPC."""
