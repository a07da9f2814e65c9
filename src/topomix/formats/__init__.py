"""Count tables in; graph files in and out."""
