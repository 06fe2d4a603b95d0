"""Model directories: manifests, atomic writes, verified reads and versions."""
