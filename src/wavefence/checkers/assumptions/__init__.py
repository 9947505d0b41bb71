"""What authors state about scalar registers, and the paths that this rules out."""
