"""The JSON and protobuf forms of a plan, and its content hash."""
