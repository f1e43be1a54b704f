"""The client classes, and the handles that their methods return."""
