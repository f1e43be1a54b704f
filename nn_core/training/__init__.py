"""Training one network: its settings, its rows and the loop's driver."""
