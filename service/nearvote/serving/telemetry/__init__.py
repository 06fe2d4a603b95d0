"""What a server says about itself: logs, the audit record, metrics and the shadow's agreement."""
