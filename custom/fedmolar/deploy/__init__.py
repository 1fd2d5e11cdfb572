"""Setting up and steering a real federation: kits, keys, the admin session, and the loopback rehearsal."""
