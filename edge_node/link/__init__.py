"""Messages, the outbox, and ZeroMQ in both directions."""
