"""The `tf-graft` command."""
