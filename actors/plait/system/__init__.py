"""What a host embeds. It wires the cores, the runtime, the workspace and the model client together."""
