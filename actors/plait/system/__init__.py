"""What a host embeds. It wires the cores, the runtime, the adapters and the sockets together."""
