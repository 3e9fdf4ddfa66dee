"""The quoting service: a supervisor that watches the plans, and workers that answer over gRPC and HTTP."""
