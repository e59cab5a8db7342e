"""Generated from proto/ by bin/generate-stubs."""
