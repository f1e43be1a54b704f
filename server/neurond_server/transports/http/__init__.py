"""The service as JSON over HTTP, under /v1, and its description at /openapi.json."""
