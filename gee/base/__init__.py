"""What every layer uses: errors, options, array types and sums over parts."""
