"""What ordinary Python expects of a machine: files, sockets, TLS and an event loop."""
