"""What every part may import: errors, threads and lazy imports. It imports none of them."""
