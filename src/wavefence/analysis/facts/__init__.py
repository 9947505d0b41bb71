"""What registers hold on each path: enough to rule paths out and to tell LDS addresses apart."""
