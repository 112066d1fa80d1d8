"""All that depends on the kind of supervision. The rest of a method sees `labels.Labels`."""
