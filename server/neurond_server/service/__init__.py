"""The RPCs of NetworkService, a module to each subject, and the rules on who may call them."""
