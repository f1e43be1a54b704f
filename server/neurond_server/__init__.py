"""The neurond server: gRPC handlers, table reading, the store and training jobs."""
