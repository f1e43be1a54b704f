"""What everything that speaks HTTP shares: the listener, the guard, requests, calls and errors."""
