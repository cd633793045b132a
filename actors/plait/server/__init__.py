"""The ZeroMQ sockets through which other programs follow and steer a project."""
