"""What one sidecar leaves for the next: the record, what goes into it, and the Secret that holds them all."""
