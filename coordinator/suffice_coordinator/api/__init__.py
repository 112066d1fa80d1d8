"""The REST API: a thin layer over `service.Service`."""
