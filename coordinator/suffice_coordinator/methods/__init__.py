"""Training methods: generators that yield queries and receive releases. They do no I/O."""
