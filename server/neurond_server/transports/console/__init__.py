"""The console: the service as pages for a browser, rendered from its RPCs with the report's templates."""
