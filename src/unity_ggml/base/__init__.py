"""What every part may import: errors, threads and safe writing. It imports none of them."""
