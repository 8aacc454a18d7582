"""Making runs on executors, and keeping them in a study folder."""
