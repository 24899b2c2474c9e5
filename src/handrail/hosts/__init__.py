"""One file a host: launch settings and hook format. No I/O."""
