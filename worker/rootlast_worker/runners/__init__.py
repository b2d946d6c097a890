"""Entry points that distribute a batch's work IDs over supervisors."""
